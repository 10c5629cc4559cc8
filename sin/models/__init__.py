"""The kinds of `sin.model.Model`, one folder each, and opening the one that a folder holds."""
