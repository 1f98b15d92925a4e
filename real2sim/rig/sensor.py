"""A cheap camera's lens and sensor."""

import os

import cv2
import numpy as np

from real2sim.core.devices import Frame


class Sensor:
    """The generator picks one camera. Its exposure is set once, from `first_radiance`, and then locked."""

    def __init__(self, first_radiance: np.ndarray, rng: np.random.Generator) -> None:
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Its import otherwise asks PyPI for a newer version.
        import albumentations

        height, width = first_radiance.shape[:2]
        self._centre_px = np.array([width - 1, height - 1]) / 2
        offset_px = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1) - self._centre_px
        radius_squared = (offset_px**2).sum(axis=-1, keepdims=True) / (self._centre_px**2).sum()
        # What calibration leaves of the lens's distortion: up to a pixel or so in the corners.
        bent_px = offset_px * (1 + rng.uniform(-0.015, 0.015) * radius_squared)
        self._source_px = (bent_px + self._centre_px).astype(np.float32)
        exposure = rng.uniform(0.13, 0.28) / np.minimum(first_radiance, np.quantile(first_radiance, 0.95)).mean()
        self._gain = np.float32(exposure * rng.uniform(0.88, 1.12, 3) * (1 - rng.uniform(0.1, 0.4) * radius_squared))
        blur_px, noise, quality = rng.uniform(0.4, 0.8), rng.uniform(0.005, 0.02), int(rng.integers(70, 92))
        self._electronics = albumentations.Compose(
            [
                albumentations.GaussianBlur(blur_limit=(5, 5), sigma_limit=(blur_px, blur_px), p=1),
                albumentations.ChromaticAberration((-0.01, 0.01), (-0.01, 0.01), p=1),
                albumentations.GaussNoise(std_range=(noise, noise), p=1),
                albumentations.ImageCompression(quality_range=(quality, quality), p=1),
            ]
        )

    def _through_lens(self, image: np.ndarray, interpolation: int) -> np.ndarray:
        x_px, y_px = cv2.split(self._source_px)
        return cv2.remap(image, x_px, y_px, interpolation, borderMode=cv2.BORDER_REPLICATE)

    def expose(self, radiance: np.ndarray, depth_m: np.ndarray | None, rng: np.random.Generator) -> Frame:
        light = self._through_lens(radiance, cv2.INTER_LINEAR)
        flicker = rng.normal(1, 0.02)
        rgb = (255 * np.clip(light * self._gain * flicker, 0, 1) ** (1 / 2.2) + 0.5).astype(np.uint8)
        rgb = cv2.bilateralFilter(rgb, 5, 60, 1.2)  # Takes the edge off the path tracer's grain, which no camera has.
        self._electronics.set_random_seed(int(rng.integers(2**31)))
        rgb = self._electronics(image=rgb)["image"]
        return Frame(
            rgb, None if depth_m is None else self._measure(depth_m, light * self._gain, rng), "rig", origin="rig"
        )

    def _measure(self, depth_m: np.ndarray, light: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A stereo sensor reads nothing on glare or on many steep edges, and is noisier far away."""
        depth_m = self._through_lens(depth_m, cv2.INTER_NEAREST)
        step_m = cv2.morphologyEx(depth_m, cv2.MORPH_GRADIENT, np.ones((2, 2)))
        patches = cv2.GaussianBlur(rng.normal(size=depth_m.shape), (0, 0), 1.5)
        lost = (light.min(axis=2) > 1.5) | ((step_m > 0.04 * depth_m) & (patches > 0)) | (patches > 0.45)
        ripple = cv2.GaussianBlur(rng.normal(size=depth_m.shape), (0, 0), 1) * 0.01
        return np.where(lost, 0, np.round(depth_m * (1 + ripple), 4)).astype(np.float32)
