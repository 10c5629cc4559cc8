"""MGIMN, for text with exactly one of many labels.

Start at `model.py`. It retrieves ten candidate classes and re-ranks them (`rtc.py`) with a
`Matcher`: an encoder with the network of `network.py`. `training.py` trains the matcher.
"""
