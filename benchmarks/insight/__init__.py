"""Audits, discovery and drift, simulated from the true labels of the suite's sets."""
