"""SIN as served, trained on the labels that a user already has: the past labels.

SIN as served: tensors in, tensors out.

An item is represented once, whatever the labels. A label is a head: one vector over that
representation, one bias, one weight for a mention of its name, and one threshold.

Start at `model.py`. `space.py` represents items, `learner.py` makes a head from a few examples
(with `mixer.py` and `steps.py`), `answering.py` refines it from answers, and `table.py` scores
items. `training/` is what `metatrain` runs.
"""
