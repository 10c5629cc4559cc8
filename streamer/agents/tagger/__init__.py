"""The tagger: `agent` runs the loop, `items` decodes the input, and `predictions` scores it.

`outputs` sends predictions on, to a database's topic and to labels' routes.
"""
