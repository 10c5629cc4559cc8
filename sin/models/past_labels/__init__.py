"""SIN as served: tensors in, tensors out.

An item is represented once, whatever the labels. A label is a head: one vector over that
representation, one bias, one weight for a mention of its name, and one threshold.
"""
