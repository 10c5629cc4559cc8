"""The methods' names. Importing this costs nothing, so the command line can check them early."""

ABLATIONS = ("no-feature", "no-label", "no-attention", "no-inference", "no-threshold", "no-l2")
PAPER = ("sin-paper", *(f"sin-paper-{ablation}" for ablation in ABLATIONS))
FEW_SHOT = ("protonet", "am3", "maml", "maml-names")
PLAIN = ("always-yes", "rate-only", "name-only", "centroid", "logistic")
METHODS = ("sin", *PAPER, *FEW_SHOT, *PLAIN)
GROUPS = {"ablations": PAPER, "few-shot": FEW_SHOT}

# The others' scores only rank.
GIVE_PROBABILITIES = ("sin", *PAPER, *FEW_SHOT, "logistic")
