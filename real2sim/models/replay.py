"""CUDA graphs. The networks are so small that launching their kernels one by one takes longer than running them."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

Tensors = dict[str, Tensor]
_PLAIN_CALLS = 2  # In these, cuDNN picks its kernels and optimizers make their state.


class Replayed:
    """A function whose work on a GPU is recorded once for each shape of input, and from then on replayed.

    It must not wait for the GPU, and all that differs between calls must be in tensors. A result lasts until the next
    call. On the CPU the function is simply called.
    """

    def __init__(self, function: Callable[[Tensors], Tensors]) -> None:
        self._function, self._calls = function, Counter[tuple[torch.Size, ...]]()
        self._recordings: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Tensors, Tensors]] = {}

    def __call__(self, inputs: Tensors) -> Tensors:
        shapes = tuple(tensor.shape for tensor in inputs.values())
        self._calls[shapes] += 1
        if self._calls[shapes] <= _PLAIN_CALLS or not all(tensor.is_cuda for tensor in inputs.values()):
            return self._function(inputs)
        if shapes not in self._recordings:
            graph, kept = torch.cuda.CUDAGraph(), {key: tensor.clone() for key, tensor in inputs.items()}
            with torch.cuda.graph(graph):
                self._recordings[shapes] = graph, kept, self._function(kept)
        graph, kept, results = self._recordings[shapes]
        for key, tensor in inputs.items():
            kept[key].copy_(tensor)
        graph.replay()
        return results
