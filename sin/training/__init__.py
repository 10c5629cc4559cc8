"""Offline training: the extractor first, then the meta-learner, then the meta-threshold."""
