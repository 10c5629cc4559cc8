"""The kinds of `sin.model.Model`, one folder each, with the code that trains them.

`builtin` is the packaged learner for any domain, `past_labels` is SIN trained on a user's own
labels, `mgimn` picks one of many labels, and `paper` is SIN as published, for comparison. They
share `feedback` (learning from answers) and `groups` (labels that compete).

Start at `kinds.py`, the table of kinds, and `loading.py`, which opens a model folder.
"""
