"""Copies of trained networks that are quick on one image at a time. Their own `forward` still joins the layers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import zip_longest
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
Step = Callable[[np.ndarray], np.ndarray]  # From one (H, W, channels) image to another.


def _convolution(weight: Tensor, bias: Tensor | None, stride: int, padding: int, floor: float) -> Step:
    from real2sim.models.kernels import convolve, packed  # numba takes long to import, and few commands need it.

    outputs, _, size, _ = weight.shape
    weights = packed(weight, weight.new_zeros(outputs) if bias is None else bias)
    return lambda image: convolve(image, weights, size, stride, padding, floor)[..., :outputs]


def _step(layer: nn.Module, floor: float) -> Step | None:
    """The layer, with its results raised to `floor`, if there is a kernel for it."""
    match layer:
        case nn.Conv2d(groups=1, dilation=(1, 1), padding_mode="zeros", stride=(down, across), padding=(top, left)):
            square = (down, top, layer.kernel_size[0]) == (across, left, layer.kernel_size[1])
            return _convolution(layer.weight, layer.bias, down, int(top), floor) if square else None
        case nn.Linear():
            return _convolution(layer.weight[..., None, None], layer.bias, 1, 0, floor)
        case nn.GroupNorm(num_groups=1, affine=True, eps=epsilon):
            from real2sim.models.kernels import normalize

            scale, shift = layer.weight.detach().numpy(), layer.bias.detach().numpy()
            return lambda image: normalize(image, scale, shift, epsilon, floor)
        case nn.Flatten(start_dim=1, end_dim=-1) if floor < 0:
            return lambda image: image.transpose(2, 0, 1).reshape(1, 1, -1)
    return None


class _Chain(nn.Module):
    """Layers that follow each other. Between them the image stays in numpy, where a call costs far less."""

    def __init__(self, layers: list[nn.Module], steps: list[Step]) -> None:
        super().__init__()
        self._steps, self._takes_rows = steps, isinstance(layers[0], nn.Linear)
        self._flattens = any(isinstance(layer, nn.Flatten) for layer in layers)

    def forward(self, features: Tensor) -> Tensor:
        given = features.numpy()
        image = given.reshape(1, -1, given.shape[-1]) if self._takes_rows else given.squeeze(0).transpose(1, 2, 0)
        for step in self._steps:
            image = step(np.ascontiguousarray(image))
        if self._takes_rows:
            return torch.from_numpy(image.reshape(*given.shape[:-1], -1))
        return torch.from_numpy(image[0] if self._flattens else image.reshape(1, *image.shape).transpose(0, 3, 1, 2))


def _layers(module: nn.Module) -> list[nn.Module]:
    return [layer for part in module for layer in _layers(part)] if type(module) is nn.Sequential else [module]


def _chained(module: nn.Module) -> _Chain | None:
    layers, steps = _layers(module), list[Step]()
    for layer, following in zip_longest(layers, layers[1:]):
        if isinstance(layer, nn.ReLU) and steps:  # The step before has done it.
            continue
        if (step := _step(layer, 0.0 if isinstance(following, nn.ReLU) else -np.inf)) is None:
            return None
        steps.append(step)
    return _Chain(layers, steps) if steps else None


def _freeze_parts(module: nn.Module) -> None:
    for name, part in module.named_children():
        if chain := _chained(part):
            setattr(module, name, chain)
        else:
            _freeze_parts(part)


def frozen(network: M) -> M:
    """For a batch of one in float32, without gradients. A layer that has no kernel stays torch's."""
    network = deepcopy(network)
    _freeze_parts(network)
    return network


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    if (before := torch.get_num_threads()) == count:  # As on a pool's threads, which must leave the setting alone.
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
