"""Training a past-labels model. Start at `pipeline.py`.

`folds.py` trains networks with some labels held out, `tasks.py` simulates teaching those labels,
and `meta.py` trains the meta-learner on such tasks.
"""
