"""Give a render what the rasteriser leaves out: clutter, soft shadows, dark crevices, exposure, grain and blur."""

import functools
from typing import Any

import cv2
import numpy as np

from real2sim.core.scene import Part

_COARSE = 4  # Soft effects are worked out at a quarter of the resolution.


@functools.cache
def _grain_bank(height: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((3 * height, 3 * width), np.float32)


def _grain(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Unit normal noise, cut from a bank, which costs a tenth of drawing it."""
    top, left = int(2 * height * rng.random()), int(2 * width * rng.random())
    return _grain_bank(height, width)[top : top + height, left : left + width]


def _cluttered(rgb: np.ndarray, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Stickers, loose parts and cables on everything but the target and what holds or is held."""
    height, width = parts.shape
    painted = rgb.copy()
    for kind, x, y, dx, dy, grey, tint, *colour in rng.random((rng.integers(14), 10)).tolist():
        start = int(x * width), int(y * height)
        size = int(width * (0.02 + 0.15 * dx)), int(height * (0.02 + 0.08 * dy))
        paint = [255 * grey * (1 - tint**2 * channel) for channel in colour]
        if kind < 0.55:
            cv2.rectangle(painted, start, (start[0] + size[0], start[1] + size[1]), paint, cv2.FILLED)
        elif kind < 0.8:
            cv2.circle(painted, start, size[1], paint, cv2.FILLED if dx < 0.5 else 1 + size[1] // 2)
        else:
            cv2.line(painted, start, (int(dx * width), int(dy * height)), paint, 1 + int(width / 40 * tint))
    return cv2.copyTo(rgb, (parts > Part.FIXTURE).view(np.uint8), painted)


def exposed(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A camera sets its exposure for the scene, so dark materials do not make dark frames."""
    return cv2.convertScaleAbs(rgb, alpha=rng.uniform(70, 150) / max(np.mean(cv2.mean(rgb)[:3]), 5))


def recoloured(rgb: np.ndarray, parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each part gets its own brightness and tint."""
    logs = rng.normal(0, 0.2) + rng.random() * (rng.normal(0, 0.2, (len(Part), 1)) + rng.normal(0, 0.2, (len(Part), 3)))
    # Blurred as a real outline is. A sharp one would give the answer away.
    gains = cv2.blur(np.exp(logs, dtype=np.float32).take(parts, axis=0), (3, 3))
    return cv2.convertScaleAbs(rgb * gains)


def obstruct(rgb: np.ndarray, depth_m: np.ndarray | None, rng: np.random.Generator) -> None:
    """Hang a few lines and scraps in front of everything, in place."""
    height, width = rgb.shape[:2]
    cover = np.zeros((height, width), np.uint8)
    for kind, x, y, turn, length, thickness in rng.random((rng.integers(1, 8), 6)).tolist():
        size = (3, 0.006 + 0.025 * thickness) if kind < 0.4 else (0.03 + 0.08 * length, 0.02 + 0.05 * thickness)
        corners = cv2.boxPoints(((x * width, y * height), (size[0] * width, size[1] * width), 180 * turn))
        cv2.fillConvexPoly(cover, (16 * corners).astype(np.int32), 255, cv2.LINE_8, 4)
    share = cv2.GaussianBlur(cover, (3, 3), 0.6) / np.float32(255)
    colour = 255 * rng.random() * (1 - rng.random() * rng.random(3))
    paint = cv2.merge([np.full_like(cover, channel) for channel in colour])
    rgb[:] = cv2.blendLinear(paint, rgb, share, 1 - share)
    if depth_m is not None:
        near_m = np.median(depth_m[::8, ::8]) * rng.uniform(0.2, 0.8)
        depth_m += (near_m - depth_m) * share * ((share > 0.15) & (depth_m > 0))  # With flying pixels along the edges.


def _light(casters: np.ndarray, depth_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(H, W) gains. `casters` marks what throws a shadow."""
    height, width = casters.shape
    coarse = width // _COARSE, height // _COARSE
    shadow, unevenness, crevice, glint, steepness, cells = rng.random(6).tolist()
    patches = cv2.resize(_grain(height, width, rng)[: 4 + int(10 * cells), : 4 + int(10 * cells)], coarse)
    light = cv2.resize(cv2.exp(0.4 * unevenness * patches), (width, height))

    held = casters.astype(np.float32)
    fall = np.hstack([np.eye(2), rng.normal(0, coarse[0] / 14, (2, 1))])
    cast = cv2.blur(cv2.warpAffine(cv2.resize(held, coarse), fall, coarse), (4, 4))
    light *= 1 - cv2.resize(0.7 * shadow * cast, (width, height)) * (1 - held)

    sunken = (depth_m / (cv2.blur(depth_m, (7, 7)) + 1e-6) - 1) * (10 + 70 * steepness)
    return light * (1 - 0.7 * crevice**2 * sunken.clip(0, 1) - 0.3 * glint**3 * sunken.clip(-1, 0))


def camera_faults(speckle: Any, noise: Any, blur: Any) -> tuple[Any, Any, Any]:
    """From draws between 0 and 1: the light's relative noise, the sensor's in grey levels, and the blur in pixels."""
    return 0.35 * speckle**2, 12 * noise**2, 0.45 + 0.65 * blur


def through_camera(rgb: np.ndarray, rng: np.random.Generator, light: np.ndarray | float = 1.0) -> np.ndarray:
    """(H, W, 3) uint8 with grain and blur, and with each pixel scaled by `light`."""
    height, width = rgb.shape[:2]
    speckle, noise, blur_px = camera_faults(*rng.random(3).tolist())
    gain = light * (1 + speckle * _grain(height, width, rng))
    lit = rgb * cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB)
    lit = cv2.scaleAdd(_grain(height, 3 * width, rng).reshape(rgb.shape), noise, lit)
    return cv2.convertScaleAbs(cv2.GaussianBlur(lit, (5, 5), blur_px))


def photograph(
    rgb: np.ndarray, parts: np.ndarray, depth_m: np.ndarray, rng: np.random.Generator, *, target_casts_shadow: bool
) -> np.ndarray:
    """rgb: (H, W, 3) uint8. parts, depth_m: (H, W). Nothing moves."""
    casters = (parts == Part.HELD) | (target_casts_shadow & (parts == Part.TARGET))
    return through_camera(_cluttered(rgb, parts, rng), rng, _light(casters, depth_m, rng))
