"""Methods that are meta-trained on the paper's k-way tasks, over one frozen extractor.

They are SIN as published, its ablations, and the few-shot baselines that it is compared with.
"""
