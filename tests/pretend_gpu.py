"""A GPU in name only. Its tensors are the CPU's, but mixing the two is refused, as CUDA does."""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU, GPU = torch.device("cpu"), torch.device("cuda")
_COPYING = {"copy_", "_has_compatible_shallow_copy_type", "__set__"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _placed(result, gpu):
    for leaf in tree_leaves(result):
        if gpu and isinstance(leaf, Tensor):
            leaf.untyped_storage().on_gpu = True
    return result


class PretendGpu(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if func == Tensor.device.__get__:
            return GPU if on_gpu(args[0]) else CPU
        if name in ("to", "cpu"):
            return self._moved(*args, *[CPU] * (name == "cpu"), **kwargs)
        if name == "pin_memory" or name == "_parse_to":
            return args[0] if name == "pin_memory" else func(*args, **kwargs)
        if wanted := kwargs.pop("device", None):
            gpu = torch.device(wanted).type == "cuda"
            return _placed(func(*args, **kwargs, device=CPU if gpu else wanted), gpu)
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        gpu = any(map(on_gpu, tensors))
        if gpu and name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become an array")
        if name in ("__getitem__", "__setitem__") and on_gpu(args[0]):  # any indices will do
            tensors = [x for x in args[2:] if isinstance(x, Tensor)]
        if gpu and name not in _COPYING and any(x.dim() and not on_gpu(x) for x in tensors):
            raise RuntimeError(f"{name} got tensors on two devices")
        return _placed(func(*args, **kwargs), gpu and name not in _COPYING)

    def _moved(self, tensor, *args, copy=False, **kwargs):
        device, kind, *_ = torch._C._nn._parse_to(*args, **kwargs)
        like = args[0] if args and isinstance(args[0], Tensor) else None if device else tensor
        gpu = device.type == "cuda" if like is None else on_gpu(like)
        return _placed(tensor.to(kind or tensor.dtype, copy=copy or gpu != on_gpu(tensor)), gpu)
