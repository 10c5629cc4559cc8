"""Meta-training the built-in learner. Start at `pipeline.train_builtin`.

`recipe` holds the sizes, and `streams` and `variants` simulate streams from labelled texts.
`learner` trains the weights that make heads, and `joint` those that let labels learn together.
"""
