"""SIN as published, with its ablations and the few-shot baselines that it is compared with.

Read in this order. `extractor.py` learns item features from the past labels. `episode.py` defines a
k-way task. `network.py` is the paper's network, equation by equation, and `baselines.py` has
ProtoNet, AM3 and MAML. `training.py` builds each variant and meta-trains it.

Only `evaluate` runs these networks. The SIN that is served is in `past_labels`.
"""
