"""Exclusive mode: choosing one of all live labels for an item, or none."""
