"""What takes seconds to work out from an encoder, kept in Hugging Face's cache."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress

from huggingface_hub import cached_assets_path
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

log = logging.getLogger(__name__)


def computed_once(digest: str, what: str, compute: Callable[[], Tensor]) -> Tensor:
    """`digest` is of all that the result depends on."""
    path = cached_assets_path("sin-streamer", "static") / f"{digest}.safetensors"
    with suppress(OSError, SafetensorError):
        return load_file(path)["rows"]
    log.info("Computing %s. This is done once", what)
    rows = compute()
    with suppress(OSError, SafetensorError):  # which only costs time
        save_file({"rows": rows}, partial := path.with_suffix(f".{os.getpid()}"))
        partial.replace(path)
    return rows
