"""The image-to-image networks. Each maps a network tensor to one of the same shape, and to mask logits."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from real2sim.core.scene import Part

Preset = Literal["small", "reference"]
MASKED_PARTS = (Part.TARGET, Part.HELD)
_PATCH_PX = 4


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


class SmallGenerator(nn.Module):
    """A U-Net over 4x4 patches, so that no convolution runs at full resolution.

    :param masks: how many mask logits to output beside the image.
    :param residual: output a change to the input, so that an untrained network moves nothing.
    """

    def __init__(self, channels: int, *, masks: int, residual: bool) -> None:
        super().__init__()
        self.channels, self.residual = channels, residual
        self.stem = nn.Conv2d(channels, 32, _PATCH_PX, _PATCH_PX)
        self.down = nn.ModuleList(
            [
                nn.Sequential(nn.GroupNorm(1, 32), _conv(32, 32)),
                nn.Sequential(_conv(32, 48, 2), _conv(48, 48)),
                nn.Sequential(_conv(48, 64, 2), _conv(64, 64)),
                nn.Sequential(_conv(64, 96, 2), _conv(96, 96)),
            ]
        )
        self.narrow = nn.ModuleList([nn.Conv2d(96, 64, 1), nn.Conv2d(64, 48, 1), nn.Conv2d(48, 32, 1)])
        self.up = nn.ModuleList([_conv(64, 64), _conv(48, 48), _conv(32, 32)])
        self.head = nn.Conv2d(32, (channels + masks) * _PATCH_PX**2, 1)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)  # type: ignore[arg-type]

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        height, width = pixels.shape[2:]
        features, skips = self.stem(pad_to_multiple(pixels, _PATCH_PX)), []
        for block in self.down:
            skips.append(features := block(features))
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = block(functional.interpolate(narrow(features), skip.shape[2:]) + skip)
        output = functional.pixel_shuffle(self.head(features), _PATCH_PX)[:, :, :height, :width]
        image, masks = output.tensor_split([self.channels], dim=1)
        return pixels + image if self.residual else image, masks


def pad_to_multiple(pixels: Tensor, multiple: int) -> Tensor:
    right, bottom = -pixels.shape[3] % multiple, -pixels.shape[2] % multiple
    return functional.pad(pixels, (0, right, 0, bottom), mode="replicate") if right or bottom else pixels


def _normed(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [conv, nn.InstanceNorm2d(conv.out_channels), nn.ReLU(inplace=True)]


class _ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        first, second = ([nn.ReflectionPad2d(1), *_normed(nn.Conv2d(width, width, 3))] for _ in range(2))
        self.conv_block = nn.Sequential(*first, *second[:-1])

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv_block(features)


class ReferenceGenerator(nn.Module):
    """The nine-block ResNet of Zhu et al. (2017), with its layers under their published names. It has no masks."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.model = nn.Sequential(
            nn.ReflectionPad2d(3),
            *_normed(nn.Conv2d(channels, 64, 7)),
            *_normed(nn.Conv2d(64, 128, 3, 2, 1)),
            *_normed(nn.Conv2d(128, 256, 3, 2, 1)),
            *(_ResidualBlock(256) for _ in range(9)),
            *_normed(nn.ConvTranspose2d(256, 128, 3, 2, 1, output_padding=1)),
            *_normed(nn.ConvTranspose2d(128, 64, 3, 2, 1, output_padding=1)),
            nn.ReflectionPad2d(3),
            nn.Conv2d(64, channels, 7),
            nn.Tanh(),
        )
        init_as_reference(self)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        image = self.model(pad_to_multiple(pixels, 4))[:, :, : pixels.shape[2], : pixels.shape[3]]
        return image, image[:, :0]


def init_as_reference(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        nn.init.normal_(parameter, std=0.02 if name.endswith("weight") else 0)


class Generators(nn.Module):
    """Both directions. `anchored` means that the simulator's pairs teach real_to_sim, which then has a mask head."""

    def __init__(self, preset: Preset, channels: int, *, anchored: bool) -> None:
        super().__init__()
        self.real_to_sim: nn.Module
        self.sim_to_real: nn.Module
        if preset == "reference":
            self.real_to_sim, self.sim_to_real = ReferenceGenerator(channels), ReferenceGenerator(channels)
        else:
            self.real_to_sim = SmallGenerator(channels, masks=len(MASKED_PARTS) * anchored, residual=not anchored)
            self.sim_to_real = SmallGenerator(channels, masks=0, residual=True)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
