"""The evidence topic, folded: each label's names, settings and examples."""
