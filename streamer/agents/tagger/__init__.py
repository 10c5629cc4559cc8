"""The tagger: `agent` runs the loop, `items` decodes the input, and `predictions` scores it."""
