"""Meta-training the built-in learner. Start at `pipeline.train_builtin`.

`recipe` holds the sizes, and `streams` simulates streams from labelled texts. `learner` trains the
weights that make heads, and `groups` those that let labels compete.
"""
