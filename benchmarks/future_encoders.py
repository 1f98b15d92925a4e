"""Encoders to compare with the default one. While its block lasts, each stands in for `--network small`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from real2sim.core.scene import Scene
from real2sim.models import actors, preparation
from real2sim.rl import vec_env

_DEFAULT = actors._DESIGNS["small"]
_POINT_UNIT_M = 0.25


class _Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features) / 4


def _deeper(channels: int) -> list[nn.Module]:
    """Eleven convolutions for five: a residual block after each of the last three."""
    layers = _DEFAULT.convolutions(channels)
    for after, width in ((11, 64), (9, 48), (7, 32)):
        first, second = (nn.Conv2d(width, width, 3, 1, 1) for _ in range(2))
        layers.insert(after, _Residual(nn.GroupNorm(1, width), first, nn.ReLU(), second))
    return layers


class _TwoBranches(nn.Module):
    """The default convolutions twice: for colour, and for each reading's point and whether there is one."""

    rays: Tensor
    origin: Tensor

    def __init__(self, scene: Scene) -> None:
        super().__init__()
        camera, image = scene.camera, scene.image
        self.colour, self.shape = (nn.Sequential(*_DEFAULT.convolutions(channels)) for channels in (3, 4))
        self._near_m, self._far_m = map(float, image.depth_range_m or ())
        (rows, columns), (fx, fy, cx, cy) = np.indices((image.height, image.width)), camera.intrinsics_px(image)
        rays = np.stack([(columns - cx) / fx, (rows - cy) / fy, np.ones(rows.shape)], axis=-1)
        rays = rays @ camera.camera_to_body()[:3, :3].T / _POINT_UNIT_M
        origin = np.subtract(camera.position_m, camera.look_at_m) / _POINT_UNIT_M
        self.register_buffer("rays", torch.tensor(rays, dtype=torch.float32), persistent=False)
        self.register_buffer("origin", torch.tensor(origin, dtype=torch.float32), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        depth = pixels[:, 3, :, :, None].float()  # A hole comes as the far end of the range.
        points = (self._near_m + (depth + 1) * ((self._far_m - self._near_m) / 2)) * self.rays + self.origin
        point_map = torch.cat([points, torch.ones_like(depth)], dim=3) * (depth < 1)
        return torch.cat([self.colour(pixels[:, :3]), self.shape(point_map.permute(0, 3, 1, 2))], dim=1)


def _unfilled(total_m: Tensor, weight: Tensor) -> Tensor:
    return torch.where(weight > 0.5, total_m / weight, 0)


@contextmanager
def encoder(name: str, scene: Scene) -> Iterator[None]:
    designs: dict[str, Callable[[int], list[nn.Module]]] = {
        "default": _DEFAULT.convolutions,
        "deeper": _deeper,
        "point-map": lambda _: [_TwoBranches(scene)],
    }
    with ExitStack() as stack:
        stack.enter_context(patch.dict(actors._DESIGNS, small=_DEFAULT._replace(convolutions=designs[name])))
        if name == "point-map":
            stack.enter_context(patch.object(vec_env, "fill_in_place", lambda _: None))
            stack.enter_context(patch.object(preparation, "fill_holes", _unfilled))
        yield
