"""A stand-in for a GPU, for whole commands. torch's own fake tensors have no values, so no simulator can run on them.

Tensors stay on the CPU, but those that were sent to "cuda" say so, and keep its rules: they mix with no CPU tensor
but a single number, and numpy cannot read them. It counts how often a real one would have made the CPU wait.
"""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from real2sim.models import actors, replay
from real2sim.models.tensors import fast_dtype
from real2sim.rl import drawing, grain
from real2sim.sim import depth_sensor, simulator
from real2sim.sim.render.renderer import Renderer

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_ANSWERS = {"device": GPU, "is_cuda": True, "is_cpu": False}
_READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero"}
_ACROSS = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "is_on_pretend_gpu", False)


def _put_there(values):
    for value in tree_leaves(values):
        if isinstance(value, torch.Tensor):
            value.untyped_storage().is_on_pretend_gpu = True
    return values


class PretendGpu(TorchFunctionMode):
    waits = 0
    uploaded_bytes = 0
    downloaded_bytes = 0

    def _send(self, tensor, device, non_blocking=False):
        if (device.type == "cuda") == _is_there(tensor):
            return tensor
        if device.type == "cpu" and non_blocking and not tensor.ndim:
            return tensor  # Adam sends its rate to where its parameters truly are.
        if device.type == "cpu":
            assert not non_blocking, "The values would be read before they have arrived."
            self.waits, self.downloaded_bytes = self.waits + 1, self.downloaded_bytes + tensor.nbytes
            return tensor.clone()
        self.waits, self.uploaded_bytes = self.waits + (not non_blocking), self.uploaded_bytes + tensor.nbytes
        return _put_there(tensor.clone())

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        if name == "cpu":
            return self._send(args[0], CPU)
        if name == "to":
            copy = kwargs.pop("copy", False)
            device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args[1:], **kwargs)
            sent = self._send(args[0], device, non_blocking) if device else args[0]
            result = sent.to(dtype or sent.dtype, copy=copy, memory_format=layout or torch.preserve_format)
            return _put_there(result) if _is_there(sent) else result
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type == "cuda" and name != "_parse_to":
            made = func(*args, **kwargs | {"device": CPU})
            return self._send(made, GPU) if name in ("tensor", "as_tensor") else _put_there(made)

        values = tree_leaves((args, kwargs))
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        if name in _ACROSS or not any(map(_is_there, tensors)):
            return func(*args, **kwargs)
        if name in _ANSWERS:
            return _ANSWERS[name]
        if name in ("numpy", "__array__"):
            raise TypeError("numpy cannot read a tensor on the GPU.")
        if any(isinstance(value, np.ndarray) for value in values) or any(t.ndim and not _is_there(t) for t in tensors):
            raise RuntimeError(f"{name} was given values on the GPU and on the CPU.")
        if name.endswith("_") and not name.startswith("_") and not _is_there(tensors[0]):
            raise RuntimeError(f"{name} would write from the GPU into a tensor on the CPU.")
        self.waits += name in _READS
        return _put_there(func(*args, **kwargs))


def _as_kernel(function):
    """The CPU's kernel in the place of the GPU's, which takes contiguous tensors that are there."""

    def unwrapped(value):
        if not isinstance(value, torch.Tensor):
            return value
        with torch._C.DisableTorchFunction():
            assert _is_there(value) and value.is_contiguous()
            return value.numpy()

    return lambda *arguments: function(*map(unwrapped, arguments))


@contextmanager
def pretend_gpu(*, draws=True):
    """:param draws: whether the gpu extra seems to be installed."""
    has_bfloat16, autocast = fast_dtype(CPU) == torch.bfloat16, torch.autocast
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "get_device_name": "pretend"}
    answers |= {"get_device_capability": (9, 0), "is_bf16_supported": has_bfloat16, "get_rng_state_all": []}
    answers |= {"is_current_stream_capturing": False}
    with pytest.MonkeyPatch.context() as patch, PretendGpu() as gpu:
        for name, answer in (answers | dict.fromkeys(["set_device", "init", "manual_seed_all"])).items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.accelerator, "current_accelerator", lambda *_, **__: None)
        patch.setattr(torch, "autocast", lambda _, *arguments, **keywords: autocast("cpu", *arguments, **keywords))
        patch.setattr(drawing, "find_spec", lambda _: draws or None)
        patch.setattr(replay, "_PLAIN_CALLS", np.inf)
        patch.setattr(actors._Patches, "product", torch.nn.Conv2d.forward)  # Which rounds as the CPU's does.
        patch.setattr(Renderer, "render", _as_kernel(Renderer.render))
        for module in (depth_sensor, simulator):
            patch.setattr(module, "measure", _as_kernel(depth_sensor.measure))
        try:
            yield gpu
        finally:
            for cached in (fast_dtype, drawing._has_gpu_extra, grain._patterns):
                cached.cache_clear()
