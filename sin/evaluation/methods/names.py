"""The methods' names. Importing this costs nothing, so the command line can check them early."""

from sin.models.kinds import KINDS

ABLATIONS = ("no-feature", "no-label", "no-attention", "no-inference", "no-threshold", "no-l2")
PAPER = ("sin-paper", *(f"sin-paper-{ablation}" for ablation in ABLATIONS))
FEW_SHOT = ("protonet", "am3", "maml", "maml-names")
CHOOSING = ("name-only", "centroid", "name-centroid", "logistic")  # the plain ones that can
PLAIN = ("always-yes", "rate-only", *CHOOSING, "script")
TUNED = (*CHOOSING, *FEW_SHOT)  # their thresholds come from the validation labels

# For single-label text.
MGIMN = ("mgimn", *(f"mgimn-no-{x}" for x in ("episode", "class", "instance", "alignment")))
RTC = ("rtc-bm25", "rtc-encoder", "rtc-mgimn")
MATCHERS = (*MGIMN, "proto", "matching", *RTC, "mgimn-frozen")

METHODS = ("sin", *PAPER, *FEW_SHOT, *MATCHERS, *PLAIN)
GROUPS = {"ablations": PAPER, "few-shot": FEW_SHOT, "mgimn-ablations": MGIMN, "rtc": RTC}

# What `metatrain` trains, and the method as which each is served.
SERVED_AS = {name: kind.scored_as or name for name, kind in KINDS.items()}
# The others' scores only rank.
GIVE_PROBABILITIES = ("sin", *PAPER, *FEW_SHOT, *MATCHERS, "logistic", "script")
