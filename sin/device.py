"""Where the work runs, and how much of it at once."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from sin.errors import SinError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")

_CGROUP = Path("/sys/fs/cgroup")
_GPU_SCALE = 8


def pick_device(choice: str = "auto") -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device that exists."""
    if choice not in ("auto", "cpu", "cuda"):
        raise SinError(f"unknown device {choice!r}: use auto, cpu or cuda")
    fit_threads()
    if choice != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if choice == "cuda":
        raise SinError("device cuda was asked for, but torch finds no GPU: use auto or cpu")
    return torch.device("cpu")


def fit_threads(cgroup: Path = _CGROUP) -> None:
    """Limit torch's threads to the cores that this process may use.

    Torch counts the host's cores, and threads beyond a container's quota only get throttled.
    """
    if "OMP_NUM_THREADS" in os.environ:
        return
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else math.inf
    if (cores := min(allowed, _quota(cgroup))) < torch.get_num_threads():
        torch.set_num_threads(max(int(cores), 1))


def _quota(cgroup: Path) -> float:
    """Read the container's CPU quota in cores, under either version of cgroups."""
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        try:
            quota, period = (int(x) for name in files for x in (cgroup / name).read_text().split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return quota / period
    return math.inf


def pass_size(on_a_cpu: int, device: torch.device) -> int:
    """Scale a CPU's batch size to the device.

    A CPU is fastest while a pass fits its caches, and a GPU when it is full.
    """
    return on_a_cpu * (_GPU_SCALE if device.type == "cuda" else 1)


def in_passes(work: Callable[[Sequence[T]], R], inputs: Sequence[T], size: int) -> Iterator[R]:
    """Yield `work` of one slice after another. Slices shrink when the GPU runs out of memory."""
    start = 0
    while len(chunk := inputs[start : start + size]):
        try:
            result = work(chunk)
        except torch.OutOfMemoryError:
            if len(chunk) == 1:
                raise
        else:
            start += size
            yield result
            continue
        # Only out here has the exception let go of the tensors of the failed pass.
        torch.cuda.empty_cache()
        size = len(chunk) // 2
        log.warning("Out of GPU memory: going on with %d at a time", size)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host, through pinned memory so that it overlaps with queued work."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def mixed_precision(device: torch.device) -> torch.autocast:
    """Use bfloat16 on a GPU that has it.

    For training only: a served score must not depend on the device.
    """
    wanted = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)
