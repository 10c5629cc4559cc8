"""The methods' names, and what to evaluate. It imports nothing heavy, so mistakes show early."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from sin.errors import SinError
from sin.labels import MAX_POSITIVES
from sin.models.kinds import KINDS

if TYPE_CHECKING:
    from sin.data.dataset import Dataset

ABLATIONS = ("no-feature", "no-label", "no-attention", "no-inference", "no-threshold", "no-l2")
PAPER = ("sin-paper", *(f"sin-paper-{ablation}" for ablation in ABLATIONS))
FEW_SHOT = ("protonet", "am3", "maml", "maml-names")
CHOOSING = ("name-only", "centroid", "name-centroid", "logistic")  # baselines that can pick one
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
# The scores of the other methods only rank the items.
GIVE_PROBABILITIES = ("sin", *PAPER, *FEW_SHOT, *MATCHERS, "logistic", "script")


PROTOCOLS = ("taught", "reviewed", "episodes", "gfsl", "answers")
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Request:
    """The options of `evaluate`. Whatever is left empty takes the protocol's default."""

    protocol: str = "taught"
    methods: Sequence[str] = ()
    shots: Sequence[int] = ()
    ways: Sequence[int] = ()
    seeds: Sequence[int] = ()
    studies: bool = False
    validation: bool = False
    label_vectors: Path | None = None
    encoder: str | None = None
    calibrate: bool = False
    single: bool = False  # whether each item gets one label; `fitted` sets it

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise SinError(f"unknown protocol {self.protocol!r}: use {', '.join(PROTOCOLS)}")
        for name in self.methods:
            if name not in (*METHODS, *GROUPS, *KINDS):
                raise SinError(f"unknown method {name!r}: use {', '.join([*METHODS, *GROUPS])}")
        if not all(1 <= shots <= MAX_POSITIVES for shots in self.shots):
            raise SinError(f"--shots must be from 1 to {MAX_POSITIVES}")
        if not all(ways >= 2 for ways in self.ways):
            raise SinError("--ways must be at least 2")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise SinError(f"--seed must be from 0 to {2**32 - 1}")
        if self.ways and self.protocol != "episodes":
            raise SinError("--ways is the size of an episode: add --protocol episodes")
        if self.studies and self.protocol in ("episodes", "gfsl"):
            raise SinError("--studies needs a stream: use --protocol taught or reviewed")
        if self.studies and self.protocol == "answers":
            raise SinError("--studies changes the evidence itself: use --protocol taught")
        if "rate-only" in self.methods and self.protocol in ("taught", "answers"):
            raise SinError("rate-only needs the rates that reviews reveal: use --protocol reviewed")
        if self.label_vectors and not set(self.rows) & {*PAPER, *FEW_SHOT}:
            raise SinError("--label-vectors is for the paper's methods: add --method sin-paper")

    def fitted(self, name: str, data: "Dataset") -> "Request":
        """Check the request against the data, and decide whether each item gets one label."""
        single = self.protocol in ("episodes", "gfsl") and data.single_label
        if self.protocol == "gfsl" and not single:
            raise SinError(
                f"gfsl and exclusive mode are scored on one label an item, and items of {name} "
                "have more: use --protocol taught, without exclusive mode"
            )
        for method in self._asked:
            if single and method not in (*KINDS, *MATCHERS, *CHOOSING):
                raise SinError(f"{method} does not choose one label: use --protocol taught")
            if method in MATCHERS and not (single and data.width is None):
                raise SinError(
                    f"{method} chooses one label for a text: use --protocol gfsl or episodes, on "
                    "text with one label an item"
                )
        return replace(self, single=single)

    @property
    def _asked(self) -> list[str]:
        return [name for x in self.methods or ["sin"] for name in GROUPS.get(x, [x])]

    @property
    def rows(self) -> list[str]:
        """The methods asked for, and then the plain baselines."""
        plain = [name for name in PLAIN if name != "rate-only" or self.protocol == "reviewed"]
        return list(dict.fromkeys([*self._asked, *(CHOOSING if self.single else plain)]))
