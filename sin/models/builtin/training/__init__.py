"""Meta-training the model for any domain."""
