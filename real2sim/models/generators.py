"""The image-to-image networks. Each maps a network tensor to one of the same shape."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from real2sim.core.camera import ImageFormat
from real2sim.core.errors import InputError
from real2sim.core.schema import Settings
from real2sim.models.device import all_moved
from real2sim.models.tensors import as_arrays, decode_tensors, encode

Domain = Literal["sim", "real"]
Preset = Literal["small", "reference"]
_MASKS = 2  # The target and what is held.
_SURE_LOGIT = 3.5  # Training weights the target's surroundings more, which raises the logits of doubtful ones.
PATCH_PX = 4
# Colours need far smaller numbers than logits. These let both heads learn at one rate.
_IMAGE_SCALE, _LOGIT_SCALE = 0.25, 4
_TRUST_LOGIT = 5  # An untrained network keeps nearly all of a depth reading.


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(conv, nn.ReLU(inplace=True))


def to_patches(pixels: Tensor) -> Tensor:
    """(N, C, H, W) to (N, H / 4, W / 4, 16 C). Losses are several times cheaper there than on few channels."""
    image = pad_to_multiple(pixels, PATCH_PX).permute(0, 2, 3, 1)
    count, height, width, channels = image.shape
    rows = image.reshape(count, height // PATCH_PX, PATCH_PX, width // PATCH_PX, PATCH_PX * channels)
    return rows.transpose(2, 3).flatten(3)


def from_patches(patches: Tensor, size_px: Sequence[int]) -> Tensor:
    """The inverse of `to_patches`, cut to (height, width)."""
    count, rows, columns, _ = patches.shape
    image = patches.unflatten(3, (PATCH_PX, -1)).transpose(2, 3).reshape(count, rows * PATCH_PX, columns * PATCH_PX, -1)
    return image[:, : size_px[0], : size_px[1]].permute(0, 3, 1, 2)


def _head(outputs: int) -> nn.Linear:
    head = nn.Linear(64, outputs * PATCH_PX**2)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head


class SmallGenerator(nn.Module):
    """A U-Net over 4x4 patches, so that no convolution runs at full resolution.

    :param residual: output a change to the input, so that an untrained network moves nothing. Depth always comes out
        that way, which keeps it metric.
    :param masks: have a mask head beside the picture's.
    """

    def __init__(self, channels: int, *, residual: bool, masks: bool) -> None:
        super().__init__()
        self._residual = residual
        self.stem = nn.Conv2d(channels, 32, PATCH_PX, PATCH_PX)
        self.down = nn.ModuleList([nn.Sequential(nn.GroupNorm(1, 32), _conv(32, 32))])
        self.narrow, self.up = nn.ModuleList(), nn.ModuleList()
        for fine, coarse in pairwise((32, 48, 64, 64)):
            self.down.append(nn.Sequential(_conv(fine, coarse, 2), _conv(coarse, coarse)))
            # Without the norm, what comes up from below outgrows the skip and all fine detail is lost.
            self.narrow.insert(0, nn.Sequential(nn.Conv2d(coarse, fine, 1), nn.GroupNorm(1, fine)))
            self.up.insert(0, _conv(fine, fine))
        # The quickest way back to the identity is to switch every unit off, and a ReLU would never come on again.
        last_activation = nn.LeakyReLU(0.2, inplace=True) if residual else nn.ReLU(inplace=True)
        self.widen = nn.Sequential(nn.Conv2d(32, 64, 1), last_activation)
        self.head = _head(channels)
        self.depth_head = _head(2) if channels > 3 and not residual else None
        self.mask_head = _head(_MASKS) if masks else None

    def features(self, pixels: Tensor) -> Tensor:
        """(N, H / 4, W / 4, 64), for `image_patches` and `mask_logits`."""
        features, skips = self.stem(pad_to_multiple(pixels, PATCH_PX)), []
        for block in self.down:
            skips.append(features := block(features))
        for narrow, block, skip in zip(self.narrow, self.up, skips[-2::-1], strict=True):
            features = functional.interpolate(narrow(features), skip.shape[2:]) + skip
            features = features + block(features)
        return self.widen(features).permute(0, 2, 3, 1)

    def start_by_adding(self, shift: Tensor) -> None:
        """Make an untrained network add a (channels,) constant to its output."""
        self.head.bias.data.copy_(shift.repeat(PATCH_PX**2) / _IMAGE_SCALE)

    def image_patches(self, features: Tensor, pixels: Tensor) -> Tensor:
        """The output for `pixels`, given their features."""
        change = self.head(features) * _IMAGE_SCALE
        if self.depth_head is None:
            return change + to_patches(pixels) if self._residual else change
        colour, depth = change.unflatten(3, (-1, 4)).split(3, dim=4)
        doubt, guess = self.depth_head(features).float().unflatten(3, (-1, 2)).split(1, dim=4)
        # No change could cancel a cable that hangs far in front to the millimetre, so such readings are replaced.
        replaced = torch.sigmoid(doubt * _LOGIT_SCALE - _TRUST_LOGIT)
        depth = torch.lerp(depth + to_patches(pixels[:, 3:]).float()[..., None], guess * _IMAGE_SCALE, replaced)
        return torch.cat([colour.float(), depth], dim=4).flatten(3)

    def mask_logits(self, features: Tensor) -> Tensor:
        """In patches, with a channel for the target and one for what is held."""
        if self.mask_head is None:
            raise ValueError("Only a generator that was trained with a scene has a mask head.")
        return self.mask_head(features) * _LOGIT_SCALE

    def forward(self, pixels: Tensor) -> Tensor:
        return from_patches(self.image_patches(self.features(pixels), pixels), pixels.shape[2:])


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
    """The ResNet of Zhu et al. (2017), with its layers under their published names."""

    def __init__(self, channels: int, blocks: int = 9, width: int = 64) -> None:
        super().__init__()
        self.model = nn.Sequential(
            nn.ReflectionPad2d(3),
            *_normed(nn.Conv2d(channels, width, 7)),
            *_normed(nn.Conv2d(width, 2 * width, 3, 2, 1)),
            *_normed(nn.Conv2d(2 * width, 4 * width, 3, 2, 1)),
            *(_ResidualBlock(4 * width) for _ in range(blocks)),
            *_normed(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, output_padding=1)),
            *_normed(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, output_padding=1)),
            nn.ReflectionPad2d(3),
            nn.Conv2d(width, channels, 7),
            nn.Tanh(),
        )
        init_as_reference(self)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.model(pad_to_multiple(pixels, 4))[:, :, : pixels.shape[2], : pixels.shape[3]]


def init_as_reference(network: nn.Module) -> None:
    for name, parameter in network.named_parameters():
        nn.init.normal_(parameter, std=0.02 if name.endswith("weight") else 0)


class Imported(Settings):
    """The shape of a generator from pytorch-CycleGAN-and-pix2pix, and the hash of the file that it came in."""

    blocks: int = Field(ge=1, le=32)
    width: int = Field(ge=1, le=256)
    file_sha256: str


class ImportedGenerator(ReferenceGenerator):
    """It learned on colours scaled as x / 127.5 - 1, and a network tensor holds (x - 128) / 128."""

    def __init__(self, shape: Imported) -> None:
        super().__init__(3, shape.blocks, shape.width)

    def forward(self, pixels: Tensor) -> Tensor:
        return (super().forward((pixels * 128 + 0.5) / 127.5) * 127.5 - 0.5) / 128


class AbsentGenerator(nn.Module):
    """In the place of a direction that was not imported."""

    def __init__(self, to: Domain) -> None:
        super().__init__()
        self._to = to

    def forward(self, pixels: Tensor) -> Tensor:
        raise InputError(
            f"This translator was imported without a generator that translates to {self._to}. Run `real2sim import` "
            "again with both generators, or with the other --real-to-sim if they are swapped."
        )


class Generators(nn.Module):
    """Both directions. `anchored` means that the simulator's pairs teach them, and that real_to_sim has a mask head.

    :param imported: by the domain that each translates to.
    """

    mount: Tensor

    def __init__(
        self, preset: Preset, image: ImageFormat, *, anchored: bool, imported: Mapping[Domain, Imported] | None = None
    ) -> None:
        super().__init__()
        self.image, channels = image, image.channels
        self.real_to_sim: nn.Module
        self.sim_to_real: nn.Module
        if imported:
            self.real_to_sim = ImportedGenerator(imported["sim"]) if "sim" in imported else AbsentGenerator("sim")
            self.sim_to_real = ImportedGenerator(imported["real"]) if "real" in imported else AbsentGenerator("real")
        elif preset == "reference":
            self.real_to_sim, self.sim_to_real = ReferenceGenerator(channels), ReferenceGenerator(channels)
        else:
            self.real_to_sim = SmallGenerator(channels, residual=not anchored, masks=anchored)
            self.sim_to_real = SmallGenerator(channels, residual=not anchored, masks=False)
        if anchored:  # How the real camera is off the scene's: a rotation vector and a shift, as the twins found it.
            self.register_buffer("mount", torch.zeros(6))
        self._anchored = anchored
        self.to(memory_format=torch.channels_last)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def towards(self, domain: Domain) -> nn.Module:
        if domain not in ("sim", "real"):
            raise InputError(f"A translator translates to 'sim' or to 'real', but was asked for {domain!r}.")
        return self.real_to_sim if domain == "sim" else self.sim_to_real

    def tensors(self, images: Mapping[str, np.ndarray | Tensor], to: Domain) -> dict[str, Tensor]:
        """`translate` for images on the networks' device, in a form that an export can trace."""
        return decode_tensors(self.towards(to)(encode(images, self.image)), self.image)

    def look(self, images: Mapping[str, np.ndarray | Tensor]) -> tuple[dict[str, Tensor], Tensor | None]:
        """The translations to sim and, if there is a mask head, (N,) whether each image shows the target."""
        if not self._anchored:
            return self.tensors(images, "sim"), None
        generator, pixels = cast(SmallGenerator, self.real_to_sim), encode(images, self.image)
        features = generator.features(pixels)
        translated = from_patches(generator.image_patches(features, pixels), pixels.shape[2:])
        # A strided maximum is slower than a copy and a contiguous one.
        surest = generator.mask_logits(features)[..., ::_MASKS].contiguous().flatten(1).amax(dim=1)
        return decode_tensors(translated, self.image), surest > _SURE_LOGIT

    @torch.no_grad()
    def translate(self, images: Mapping[str, np.ndarray], to: Domain) -> dict[str, np.ndarray]:
        """Stored images in, stored images out."""
        return as_arrays(self.tensors(all_moved(images, self.device), to))

    def there_and_back(self, images: Mapping[str, np.ndarray], there: Domain) -> list[np.ndarray]:
        """Three (N, H, W, 3) batches to look at: the images, their translations, and those translated back."""
        translated = self.translate(images, there)
        return [
            images["rgb"],
            translated["rgb"],
            self.translate(translated, "real" if there == "sim" else "sim")["rgb"],
        ]
