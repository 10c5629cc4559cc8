"""A model on disk: `config.json` and `weights.safetensors`. Nothing in it is executed."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from sin.data.splits import LabelSplit
from sin.defaults import BUILTIN_ENCODERS
from sin.errors import SinError

FORMAT = 3  # of a model that every release can read
NEWEST_FORMAT = 4  # of one that learns from answers
_CONFIG, _WEIGHTS = "config.json", "weights.safetensors"


class Config(BaseModel, frozen=True):
    """`format` covers the files' layout, the network's shape and the preprocessing."""

    format: int = FORMAT
    method: str = "sin"  # its kind, from `sin.models.kinds`
    encoder: str
    encoder_digest: str
    encoder_revision: str | None = None  # its commit on the model hub
    features: int | None
    past_labels: list[str]
    past_threshold: float = 0.5
    split: LabelSplit | None = None
    trained_on: list[str] = []  # the benchmarks behind a model for any domain


def stored(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Weights as a folder holds them."""
    return {name: value.detach().cpu().half().contiguous() for name, value in state.items()}


def fingerprint(
    config: Config, tensors: dict[str, Tensor], encoder_digest: str, exclusive: bool
) -> str:
    """Changes with anything that can change a score, including the encoder as it is now."""
    facts = [config.format, config.features, config.past_labels, config.past_threshold]
    digest = hashlib.sha256(json.dumps([*facts, encoder_digest, exclusive]).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()[:8]


def check_writable(folder: Path) -> None:
    """Fail before a long training rather than after it."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (folder / _CONFIG).exists() and not (folder / _WEIGHTS).exists():
            raise SinError(f"{folder} holds a {_CONFIG} that is not a model's: choose another")
        tempfile.TemporaryFile(dir=folder if folder.exists() else folder.parent).close()
    except OSError as error:
        raise SinError(f"cannot write a model to {folder}: {error.strerror}") from None


def write_folder(folder: Path, config: Config, tensors: dict[str, Tensor]) -> None:
    check_writable(folder)
    folder.mkdir(exist_ok=True)
    files = {_WEIGHTS: save(tensors), _CONFIG: config.model_dump_json(indent=1).encode() + b"\n"}
    for name, data in files.items():
        (folder / f"{name}.part").write_bytes(data)
    for name in files:
        (folder / f"{name}.part").replace(folder / name)


def read_folder(source: str | Path) -> tuple[Config, dict[str, Tensor]]:
    folder = Path(source)
    if source in BUILTIN_ENCODERS:
        folder = Path(__file__).with_name(str(source))
    if not (folder / _CONFIG).is_file():
        raise SinError(f"no model in {folder}: train one with metatrain, or use builtin for text")
    try:
        fields = json.loads((folder / _CONFIG).read_bytes())
        if (found := dict(fields).get("format")) not in (FORMAT, NEWEST_FORMAT):
            raise SinError(
                f"the model in {folder} has format {found}, and this release reads {FORMAT} "
                f"and {NEWEST_FORMAT}: "
                + ("train the model again" if found in range(FORMAT) else "upgrade sin-streamer")
            )
        config, tensors = Config.model_validate(fields), load_file(folder / _WEIGHTS)
    except SinError:
        raise
    except (OSError, ValueError, TypeError, SafetensorError) as error:
        raise damaged(source, str(error).splitlines()[0]) from error
    if not all(value.isfinite().all() for value in tensors.values()):
        raise damaged(source, "a weight is not finite")
    return config, tensors


def damaged(source: str | Path, cause: str) -> SinError:
    return SinError(f"the model in {source} is damaged ({cause}): copy or train it again")
