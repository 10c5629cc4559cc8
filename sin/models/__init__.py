"""The kinds of `sin.model.Model`, and choosing the one that a folder holds."""
