"""The public data sets that models are trained and evaluated on.

Start at `catalogue.load_benchmark`. `downloads` finds or fetches the files.
"""
