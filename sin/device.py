"""Choosing where tensors live."""

import torch

from sin.errors import SinError


def pick_device(choice: str = "auto") -> torch.device:
    """Turn `auto`, `cpu` or `cuda` into a device that exists."""
    if choice not in ("auto", "cpu", "cuda"):
        raise SinError(f"unknown device {choice!r}: use auto, cpu or cuda")
    if choice != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if choice == "cuda":
        raise SinError("device cuda was asked for, but torch finds no GPU: use auto or cpu")
    return torch.device("cpu")
