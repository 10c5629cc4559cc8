"""The heads topic, folded. A head is what a model has learnt of one label.

`store` keeps one model's heads, and `fit` holds a calibration's tensors. Start at `versions`, which
switches between calibrations.
"""
