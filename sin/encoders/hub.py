"""An encoder's files, from a local folder or the model hub."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from huggingface_hub import constants
from tokenizers import BertWordPieceTokenizer, Tokenizer

from sin.errors import SinError

_NEEDED = (("config.json",), ("tokenizer.json", "vocab.txt"), ("model.safetensors",))  # one of each
_OPTIONAL = (
    *("tokenizer_config.json", "modules.json", "sentence_bert_config.json"),
    *("config_sentence_transformers.json", "[0-9]_*/config.json", "[0-9]_*/model.safetensors"),
)


@dataclass(frozen=True)
class EncoderFiles:
    """An encoder's folder, with a `source` that names it from any working directory."""

    source: str
    folder: Path
    revision: str | None = None  # the commit on the hub

    @classmethod
    def find(cls, source: str, revision: str | None = None) -> Self:
        """Open `source` if it is a folder, or else fetch it from the hub or the hub's cache."""
        if (folder := Path(source).expanduser()).is_dir():
            files = cls(str(folder.resolve()), folder.resolve())
        else:
            folder = _from_hub(source, revision)
            files = cls(source, folder, folder.name)
        if missing := _missing(files.folder):
            raise SinError(f"the encoder {files.source} lacks {', '.join(missing)}")
        return files

    @classmethod
    def local_copies(cls, source: str, revision: str | None) -> Iterator[Self]:
        """Yield the copies that need no network, beginning with this revision."""
        if Path(source).expanduser().is_dir():
            yield cls.find(source)
            return
        name = "--".join(["models", *source.split("/")])
        folders = Path(constants.HF_HUB_CACHE, name).glob("snapshots/*")
        for folder in sorted(folders, key=lambda each: each.name != revision):
            if not _missing(folder):
                yield cls(source, folder, folder.name)

    def settings(self, name: str) -> Any:
        """Read a JSON file of the folder. A missing file has no fields."""
        path = self.folder / name
        return json.loads(path.read_bytes()) if path.is_file() else {}

    def modules(self) -> list[tuple[str, str]]:
        """List the class and the folder of each sentence-transformers module."""
        found = ((x["type"], x["path"]) for x in self.settings("modules.json"))
        return [
            (kind.rpartition(".")[2] if kind.startswith("sentence_transformers.") else kind, path)
            for kind, path in found
        ]

    def module(self, path: str) -> dict[str, Any]:
        """Read the config of the module in this subfolder."""
        if not (config := self.settings(f"{path}/config.json")):
            raise SinError(f"the encoder {self.source} lacks {path}/config.json")
        return dict(config)

    def tokenizer(self) -> Tokenizer:
        """Load the tokenizer, with padding and truncation switched off."""
        if (path := self.folder / "tokenizer.json").is_file():
            tokenizer = Tokenizer.from_file(str(path))
        else:
            lower = self.settings("tokenizer_config.json").get("do_lower_case", True)
            words = BertWordPieceTokenizer(str(self.folder / "vocab.txt"), lowercase=lower)
            tokenizer = Tokenizer.from_str(words.to_str())
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def digest(self, preprocessing: str, further: Iterable[str] = ()) -> str:
        """Hash `preprocessing`, the network, its tokenizer and these `further` files."""
        hashes = self._needed_hashes + b"".join(map(self._hash, further))
        return hashlib.sha256(preprocessing.encode() + hashes).hexdigest()

    @cached_property
    def _needed_hashes(self) -> bytes:
        names = (next(x for x in choices if (self.folder / x).is_file()) for choices in _NEEDED)
        return b"".join(map(self._hash, names))

    def _hash(self, name: str) -> bytes:
        with (self.folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()


def _missing(folder: Path) -> list[str]:
    return [names[0] for names in _NEEDED if not any((folder / x).is_file() for x in names)]


def _from_hub(source: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download  # slow to import, and a cached encoder needs none
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError

    wanted = [*(name for choices in _NEEDED for name in choices), *_OPTIONAL]
    try:
        return Path(snapshot_download(source, revision=revision, allow_patterns=wanted))
    except (HFValidationError, RepositoryNotFoundError):
        raise SinError(
            f"the text encoder {source} is neither a folder nor a model on huggingface.co: "
            "check its spelling"
        ) from None
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        at = f" at revision {revision}" if revision else ""
        raise SinError(
            f"cannot fetch the text encoder {source}{at} ({type(error).__name__}): check its name, "
            "and connect to huggingface.co once or set HF_HOME to a cache that holds it"
        ) from error
