"""The networks that turn one image into an action."""

from typing import Literal

import torch
from torch import Tensor, nn

from real2sim.core.scene import Scene

Network = Literal["small", "nature"]


def _small(channels: int) -> list[nn.Module]:
    return [
        *(nn.Conv2d(channels, 16, 4, 4), nn.ReLU(inplace=True)),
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


class Actor(nn.Module):
    """It sees the image and nothing else, because a real robot knows nothing else of the target."""

    def __init__(self, scene: Scene, network: Network) -> None:
        super().__init__()
        image = scene.image
        layers, self.feature_size = (_small, 128) if network == "small" else (_nature, 512)
        convolutions = nn.Sequential(*layers(image.channels), nn.Flatten())
        flat_size = convolutions(torch.zeros(1, image.channels, image.height, image.width)).shape[1]
        self.encoder = nn.Sequential(*convolutions, nn.Linear(flat_size, self.feature_size), nn.ReLU())
        for parameter in self.encoder.parameters():
            if parameter.ndim > 1:
                nn.init.kaiming_normal_(parameter, nonlinearity="relu")
        self.head = nn.Linear(self.feature_size, scene.skill.action_size)
        nn.init.zeros_(self.head.weight)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        """(N, action_size), not yet clipped to [-1, 1]."""
        return self.head(self.encoder(pixels))
