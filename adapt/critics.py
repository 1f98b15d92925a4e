"""The patch critics, and the pool of past fakes that they are shown."""

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from real2sim.models.generators import Preset, init_as_reference

_POOL_SIZE = 50


def make_critic(preset: Preset, channels: int) -> nn.Module:
    """Scores each patch of an image: 1 for true, 0 for fake."""
    if preset == "small":
        # A patch is 32 px: enough to judge texture, too little to care where things are.
        convolutions = nn.Conv2d(channels, 32, 4, 4), nn.Conv2d(32, 48, 4, 2), nn.Conv2d(48, 48, 3)
        layers = [layer for conv in convolutions for layer in (spectral_norm(conv), nn.LeakyReLU(0.2, inplace=True))]
        return nn.Sequential(*layers, nn.Conv2d(48, 1, 1))
    # The 70x70 PatchGAN.
    layers = [nn.Conv2d(channels, 64, 4, 2, 1), nn.LeakyReLU(0.2, inplace=True)]
    for width, stride in ((128, 2), (256, 2), (512, 1)):
        layers += [nn.Conv2d(width // 2, width, 4, stride, 1), nn.InstanceNorm2d(width), nn.LeakyReLU(0.2)]
    critic = nn.Sequential(*layers, nn.Conv2d(512, 1, 4, 1, 1))
    init_as_reference(critic)
    return critic


class ImagePool(nn.Module):
    """Swaps half of the new fakes for old ones, so that a critic does not forget them. A module, to be resumable."""

    images: Tensor
    filled: Tensor

    def __init__(self, channels: int, height: int, width: int) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(_POOL_SIZE, channels, height, width))
        self.register_buffer("filled", torch.tensor(0))
        self._is_full = False  # Reading `filled` waits for a GPU.

    def forward(self, fakes: Tensor) -> Tensor:
        shown = fakes.detach().to(torch.float32, copy=True)
        for index, fake in enumerate(fakes.detach()):
            self._is_full = self._is_full or bool(self.filled == _POOL_SIZE)
            if not self._is_full:
                self.images[int(self.filled)] = fake
                self.filled += 1
            elif torch.rand(()) < 0.5:
                slot = int(torch.randint(_POOL_SIZE, ()))
                shown[index] = self.images[slot]
                self.images[slot] = fake
        return shown
