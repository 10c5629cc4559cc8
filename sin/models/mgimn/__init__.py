"""MGIMN, for text with exactly one of many labels: the network, its baselines, and retrieval."""
