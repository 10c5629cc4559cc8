"""The built-in learner beyond short English texts with independent labels."""
