"""What to evaluate. Checking it imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sin.errors import SinError
from sin.labels import MAX_POSITIVES
from sin.methods.names import FEW_SHOT, GROUPS, METHODS, PAPER, PLAIN

PROTOCOLS = ("taught", "reviewed", "episodes")
SEEDS = (0, 1, 2)


@dataclass(frozen=True)
class Request:
    """Whatever is left empty takes the protocol's default."""

    protocol: str = "taught"
    methods: Sequence[str] = ()
    shots: Sequence[int] = ()
    ways: Sequence[int] = ()
    seeds: Sequence[int] = ()
    studies: bool = False
    validation: bool = False
    label_vectors: Path | None = None

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise SinError(f"unknown protocol {self.protocol!r}: use {', '.join(PROTOCOLS)}")
        for name in self.methods:
            if name not in METHODS and name not in GROUPS:
                raise SinError(f"unknown method {name!r}: use {', '.join([*METHODS, *GROUPS])}")
        if not all(1 <= shots <= MAX_POSITIVES for shots in self.shots):
            raise SinError(f"--shots must be from 1 to {MAX_POSITIVES}")
        if not all(ways >= 2 for ways in self.ways):
            raise SinError("--ways must be at least 2")
        if not all(0 <= seed < 2**32 for seed in self.seeds):
            raise SinError(f"--seed must be from 0 to {2**32 - 1}")
        if self.ways and self.protocol != "episodes":
            raise SinError("--ways is the size of an episode: add --protocol episodes")
        if self.studies and self.protocol == "episodes":
            raise SinError("--studies needs a stream: use --protocol taught or reviewed")
        if "rate-only" in self.methods and self.protocol == "taught":
            raise SinError("rate-only needs the rates that reviews reveal: use --protocol reviewed")
        if self.label_vectors and not set(self.rows) & {*PAPER, *FEW_SHOT}:
            raise SinError("--label-vectors is for the paper's methods: add --method sin-paper")

    @property
    def rows(self) -> list[str]:
        """The methods asked for, and then the plain baselines."""
        asked = [name for x in self.methods or ["sin"] for name in GROUPS.get(x, [x])]
        plain = [name for name in PLAIN if name != "rate-only" or self.protocol == "reviewed"]
        return list(dict.fromkeys([*asked, *plain]))
