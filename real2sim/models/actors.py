"""The networks that turn one image, and what the robot senses, into an action."""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from real2sim.core.scene import Scene
from real2sim.models.normalizer import Normalizer

Network = Literal["small", "nature", "thesis"]


class _Patches(nn.Conv2d):
    """A 4x4 convolution of stride 4. cuDNN is slow on so few channels, so a GPU takes a matrix product."""

    def forward(self, pixels: Tensor) -> Tensor:
        is_whole = pixels.shape[2] % 4 == pixels.shape[3] % 4 == 0
        return self.product(pixels) if pixels.is_cuda and is_whole else super().forward(pixels)

    def product(self, pixels: Tensor) -> Tensor:
        count, channels, height, width = pixels.shape
        rows = pixels.permute(0, 2, 3, 1).reshape(count, height // 4, 4, width // 4, 4 * channels)
        patches = rows.transpose(2, 3).flatten(3)
        return functional.linear(patches, self.weight.permute(0, 2, 3, 1).flatten(1), self.bias).permute(0, 3, 1, 2)


def _small(channels: int) -> list[nn.Module]:
    return [
        *(_Patches(channels, 16, 4, 4), nn.ReLU(inplace=True)),
        *(nn.Conv2d(16, 32, 3, 2, 1), nn.GroupNorm(1, 32), nn.ReLU(inplace=True)),
        *(nn.Conv2d(32, 32, 3, 1, 1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(32, 48, 3, 2, 1), nn.ReLU(inplace=True)),
        *(nn.Conv2d(48, 64, 3, 2, 1), nn.ReLU(inplace=True)),
    ]


def _nature(channels: int) -> list[nn.Module]:
    """The convolutions of Mnih et al. (2015), as in SB3's NatureCNN. That class would tie inference to SB3."""
    return [
        *(nn.Conv2d(channels, 32, 8, 4), nn.ReLU(inplace=True)),
        *(nn.Conv2d(32, 64, 4, 2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(inplace=True)),
    ]


def _thesis(channels: int) -> list[nn.Module]:
    """Those of Kasbo's thesis."""
    return [
        *(nn.Conv2d(channels, 32, 7, 2, 3, bias=False), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
        *(nn.Conv2d(32, 32, 3, 1, 1, bias=False), nn.BatchNorm2d(32), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2)),
    ]


class _Design(NamedTuple):
    convolutions: Callable[[int], list[nn.Module]]
    image_features: int
    mixing_widths: tuple[int, ...]  # Of the layers that join the image's features with the senses, if there are any.


_DESIGNS = {
    "small": _Design(_small, 128, (128, 128)),
    "nature": _Design(_nature, 512, (128, 128)),
    "thesis": _Design(_thesis, 256, (512, 512, 256)),
}


class Actor(nn.Module):
    """It learns of the target from the image alone, as a real robot must."""

    def __init__(self, scene: Scene, network: Network) -> None:
        super().__init__()
        image, design, sense_size = scene.image, _DESIGNS[network], scene.sense_size
        convolutions = nn.Sequential(*design.convolutions(image.channels), nn.Flatten())
        blank = torch.zeros(1, image.channels, len(scene.cameras) * image.height, image.width)
        flat_size = convolutions.eval()(blank).shape[1]
        self.encoder = nn.Sequential(*convolutions, nn.Linear(flat_size, design.image_features), nn.ReLU())
        self.senses = Normalizer(sense_size) if sense_size else None
        widths = (design.image_features + sense_size, *(design.mixing_widths if sense_size else ()))
        self.mixer = nn.Sequential(*(part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())))
        for parameter in self.parameters():
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter, nonlinearity="relu")
        self.feature_size = widths[-1]
        self.head = nn.Linear(self.feature_size, scene.skill.action_size)
        nn.init.zeros_(self.head.weight)
        self.to(memory_format=torch.channels_last)

    def join(self, image_features: Tensor, senses: Tensor | None) -> Tensor:
        """(N, feature_size). `senses` is None for a skill that has none."""
        return self.mixer(torch.cat([image_features, self.senses(senses)], dim=1)) if self.senses else image_features

    def forward(self, pixels: Tensor, senses: Tensor | None = None) -> Tensor:
        """(N, action_size), not yet clipped to [-1, 1]."""
        return self.head(self.join(self.encoder(pixels), senses))
