"""Labels that compete: choosing one label of a group for an item, or none.

Start at `classes.py`, which ranks the labels and decides whether the best one fits.
`shots_model.py` makes a model of that.
"""
