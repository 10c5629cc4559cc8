"""A model on disk: `config.json` and `weights.safetensors`. Nothing in it is executed."""

import hashlib
import json
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from sin.data.dataset import LabelSplit
from sin.data.files import write_whole
from sin.defaults import BUILTIN_ENCODERS
from sin.errors import SinError
from sin.formats import ABILITIES, NEWEST_FORMAT, OLDEST_FORMAT, Abilities

_CONFIG, _WEIGHTS = "config.json", "weights.safetensors"


class Config(BaseModel, frozen=True):
    """The contents of `config.json`.

    `format` covers the files' layout, the network's shape and the preprocessing.
    """

    format: int = OLDEST_FORMAT
    method: str = "sin"  # its kind, from `sin.models.kinds`
    encoder: str
    encoder_digest: str
    encoder_revision: str | None = None  # its commit on the model hub
    features: int | None
    past_labels: list[str]
    past_threshold: float = 0.5
    split: LabelSplit | None = None
    trained_on: list[str] = []  # the benchmarks behind a model for any domain
    # Of the released model that this one succeeds: as it is, and in exclusive mode.
    former_fingerprints: tuple[str, str] | None = None

    @property
    def abilities(self) -> Abilities:
        return ABILITIES[self.format]


def stored(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Convert weights to the half precision in which a folder holds them."""
    return {name: value.detach().cpu().half().contiguous() for name, value in state.items()}


def fingerprint(
    config: Config, tensors: dict[str, Tensor], encoder_digest: str, exclusive: bool
) -> str:
    """Hash all that can change a score, including the encoder as it is now."""
    facts = [config.format, config.features, config.past_labels, config.past_threshold]
    digest = hashlib.sha256(json.dumps([*facts, encoder_digest, exclusive]).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()[:8]


def check_writable(folder: Path) -> None:
    """Refuse a folder that a model cannot be saved in, before a long training and not after."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        if (folder / _CONFIG).exists() and not (folder / _WEIGHTS).exists():
            raise SinError(f"{folder} holds a {_CONFIG} that is not a model's: choose another")
        tempfile.TemporaryFile(dir=folder if folder.exists() else folder.parent).close()
    except OSError as error:
        raise SinError(f"cannot write a model to {folder}: {error.strerror}") from None


def write_folder(
    folder: Path, config: Config, tensors: dict[str, Tensor], more: Mapping[str, bytes] = {}
) -> None:
    """Write a model's files and `more`, for their owner alone, since they tell of users' texts.

    The configuration goes last, so a folder whose writing was cut short is refused.
    """
    check_writable(folder)
    folder.mkdir(exist_ok=True)
    files = {_CONFIG: config.model_dump_json(indent=1).encode() + b"\n", _WEIGHTS: save(tensors)}
    with ExitStack() as unfinished:
        for name, data in (files | dict(more)).items():
            unfinished.enter_context(write_whole(folder / name, private=True)).write(data)
        if (folder / _CONFIG).exists():
            with write_whole(folder / _CONFIG):  # emptied and not deleted, so it keeps its mode
                pass


def read_folder(source: str | Path) -> tuple[Config, dict[str, Tensor]]:
    """Read and check a model folder, or the model of this name in the package."""
    folder = Path(source)
    if source in BUILTIN_ENCODERS:
        folder = Path(__file__).with_name(str(source))
    if not (folder / _CONFIG).is_file():
        raise SinError(f"no model in {folder}: train one with metatrain, or use builtin for text")
    try:
        fields = json.loads((folder / _CONFIG).read_bytes())
        if (found := dict(fields).get("format")) not in ABILITIES:
            raise SinError(
                f"the model in {folder} has format {found}, and this release reads {OLDEST_FORMAT} "
                f"to {NEWEST_FORMAT}: "
                + (
                    "train the model again"
                    if found in range(OLDEST_FORMAT)
                    else "upgrade sin-streamer"
                )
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
    """Make the error for a model whose files cannot be used."""
    return SinError(f"the model in {source} is damaged ({cause}): copy or train it again")
