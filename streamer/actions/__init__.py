"""Everything that a person can do, as functions that the commands and the HTTP API both call.

`labels/`, `stream/` and `cluster/` act on a running cluster, and `files/` needs no broker. Start
with `session.py`, the connection that is every action's first argument, and then
`labels/lifecycle.py`. `views.py` holds the answers.
"""
