"""Offline training: the past labels' networks, then the meta-learner, then the meta-threshold."""
