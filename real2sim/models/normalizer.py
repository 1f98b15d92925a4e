"""Running mean and variance, kept with a network's weights."""

import torch
from torch import Tensor, nn

_CLIP = 10


class Normalizer(nn.Module):
    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))

    def update(self, rows: Tensor) -> None:
        """Take in (N, size) more."""
        self.count += len(rows)
        share, mean = len(rows) / self.count, rows.mean(dim=0)
        self.variance.lerp_((rows - mean).square().mean(dim=0) + (1 - share) * (mean - self.mean) ** 2, share)
        self.mean.lerp_(mean, share)

    def scaled(self, rows: Tensor) -> Tensor:
        return (rows * (self.variance + 1e-5).rsqrt()).clamp(-_CLIP, _CLIP)

    def forward(self, rows: Tensor) -> Tensor:
        return self.scaled(rows - self.mean)
