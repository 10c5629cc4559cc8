"""Where the work runs, in which arithmetic, and how much of it at once."""

import logging
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import torch
from pydantic import ValidationError
from pydantic_settings import BaseSettings
from torch import Tensor
from torch.nn.functional import linear, pad

from sin.errors import SinError

log = logging.getLogger(__name__)
T = TypeVar("T")
R = TypeVar("R")
Arithmetic = Literal["int8", "float32"]

_CGROUP = Path("/sys/fs/cgroup")
_GPU_SCALE = 8
_TILE_ROWS, _TILE_COLUMNS = 256, 16


def pick_device(choice: str = "auto") -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device that exists."""
    if choice not in ("auto", "cpu", "cuda"):
        raise SinError(f"unknown device {choice!r}: use auto, cpu or cuda")
    fit_threads()
    if choice == "cpu":
        return torch.device("cpu")
    fault = "torch finds no GPU"
    if torch.cuda.is_available():
        try:
            torch.ones(1, device="cuda").add(1).item()  # fails if torch has no kernels for it
            return torch.device("cuda")
        except RuntimeError as error:
            fault = f"this build of torch cannot use the GPU ({str(error).splitlines()[0]})"
            if choice == "auto":
                log.warning("Running on the CPU, because %s", fault)
    if choice == "cuda":
        raise SinError(f"device cuda was asked for, but {fault}: use auto or cpu")
    return torch.device("cpu")


class _ArithmeticSetting(BaseSettings, env_file=".env", env_ignore_empty=True, extra="ignore"):
    sin_arithmetic: Arithmetic = "int8"


def pick_arithmetic() -> Arithmetic:
    """Read `SIN_ARITHMETIC` from the environment or `.env`, as commands and workers do."""
    try:
        return _ArithmeticSetting().sin_arithmetic
    except ValidationError as error:
        given = error.errors()[0]["input"]
        raise SinError(f"SIN_ARITHMETIC is {given!r}: use int8 or float32") from None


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


def overlapping(work: Callable[[T], R], batches: Iterable[T]) -> Iterator[R]:
    """Map `work` over batches in order. With several cores, two batches are worked on at once.

    One's Python code then runs beside the other's arithmetic. If reading a batch fails, the results
    of the earlier ones still come first.
    """
    if torch.get_num_threads() < 2:
        yield from map(work, batches)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(2) as pool:
        try:
            for batch in batches:
                pending.append(pool.submit(work, batch))
                if len(pending) > 2:
                    yield pending.popleft().result()
        except SinError:
            yield from (each.result() for each in pending)
            raise
        yield from (each.result() for each in pending)


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor from the host, through pinned memory so that it overlaps with queued work."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def product(rows: Tensor, weights: Tensor) -> Tensor:
    """Multiply (rows, inputs) by the transpose of (outputs, inputs) weights.

    On AMD's processors oneDNN does so twice as fast as torch's default. It has no gradients, and
    keeps a kernel of a megabyte for every shape, so it gets only whole tiles of inference.
    """
    whole, outputs = len(rows) // _TILE_ROWS * _TILE_ROWS, len(weights)
    has_kernel = rows.is_cpu and torch.backends.mkldnn.is_available()
    if not (whole and outputs and has_kernel and torch.is_inference_mode_enabled()):
        return linear(rows, weights)
    padded = pad(weights, (0, 0, 0, more)) if (more := -outputs % _TILE_COLUMNS) else weights
    parts = [
        torch.ops.mkldnn._linear_pointwise(tile, padded, None, "none", [], "")[:, :outputs]
        for tile in rows[:whole].split(2 * _TILE_ROWS)
    ]
    parts += [linear(rows[whole:], weights)] if whole < len(rows) else []
    return torch.cat(parts) if len(parts) > 1 else parts[0]


class _ExactProducts:
    """A context that keeps torch's products at 32 bits while any thread is inside it.

    Torch has one such setting for the whole process, so the last thread to leave restores it.
    """

    def __init__(self) -> None:
        self._lock, self._inside, self._undo = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._switch_on()
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._undo.close()

    def _switch_on(self) -> None:
        # Since 2.9 each backend has a setting too, and the general one is unreadable if they clash.
        if hasattr(torch.backends, "fp32_precision"):
            backends: Any = torch.backends
            for matmul in backends.cuda.matmul, backends.mkldnn.matmul:
                self._undo.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
                matmul.fp32_precision = "ieee"
        general = torch.get_float32_matmul_precision()
        self._undo.callback(torch.set_float32_matmul_precision, general)
        torch.set_float32_matmul_precision("highest")


_EXACT_PRODUCTS = _ExactProducts()


@contextmanager
def full_precision() -> Iterator[None]:
    """Suspend a host program's autocast and TF32, which would change scores.

    It also serves as a decorator, but not of a generator.
    """
    with (
        torch.autocast("cpu", enabled=False),
        torch.autocast("cuda", enabled=False),
        _EXACT_PRODUCTS,
    ):
        yield


def mixed_precision(device: torch.device, on_cpu: bool = False) -> torch.autocast:
    """Use bfloat16 on a GPU that has it, and with `on_cpu` on such a CPU too.

    For training only: a served score must not depend on the device.
    """
    if device.type == "cpu":
        wanted = on_cpu and torch.cpu._is_avx512_bf16_supported()
    else:
        wanted = torch.cuda.is_available() and torch.cuda.is_bf16_supported(False)
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted)
