"""The joiner pairs annotations with their items: `window` pairs, and `agent` publishes."""
