"""The joiner pairs annotations with their items: `window` pairs, and `agent` publishes.

`packed` holds the items that no annotation has named.
"""
