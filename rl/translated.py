"""Tasks 5-7: the simulator's frames, passed through the translator."""

import numpy as np
import torch
from torch.nn import functional

from real2sim.core.scene import Scene
from real2sim.models.generators import Domain
from real2sim.models.holes import without_holes
from real2sim.models.tensors import decode, fast_math
from real2sim.models.translator import Translator
from real2sim.sim.depth_sensor import measured
from real2sim.sim.photograph import through_camera

_NOISE_PICTURES = 64
_MOST_NOISE = 0.5  # Of the generated picture's own contrast.


class TranslatedTasks:
    def __init__(self, translator: Translator, scene: Scene) -> None:
        self._translator, self._scene = translator, scene
        self._noise = self._generate_noise()

    def _generate_noise(self) -> np.ndarray:
        """(K, H, W, 3) float32 about 0: what sim_to_real makes of random blotches."""
        image, seeded = self._translator.spec.preparation.image, torch.Generator().manual_seed(0)
        coarse = torch.randn(_NOISE_PICTURES, image.channels, 12, 12, generator=seeded) / 2
        blotches = decode(functional.interpolate(coarse, (image.height, image.width), mode="bilinear"), image)
        with fast_math():
            pictures = self._translator.translate(blotches, "real")["rgb"].astype(np.float32)
        return pictures - pictures.mean(axis=(1, 2), keepdims=True)

    def _translate(self, images: dict[str, np.ndarray], indices: np.ndarray, to: Domain) -> None:
        if len(indices):
            with fast_math():
                translated = self._translator.translate({key: images[key][indices] for key in images}, to)
            for key in translated:
                images[key][indices] = translated[key]

    def apply(self, images: dict[str, np.ndarray], tasks: np.ndarray, rng: np.random.Generator) -> None:
        """Change a batch of stored images in place. Each generator runs once, on all the images that need it."""
        self._translate(images, np.flatnonzero((tasks == 5) | (tasks == 6)), "real")
        returning = np.flatnonzero(tasks == 6)
        for index in returning:  # The return trip should meet grain and blur, as it does on the robot.
            images["rgb"][index] = through_camera(images["rgb"][index], rng)
        if "depth_m" in images:
            sensed = {"depth_m": measured(images["depth_m"][returning], rng, self._scene)}
            images["depth_m"][returning] = without_holes(sensed)["depth_m"]
        self._translate(images, returning, "sim")
        noisy = np.flatnonzero(tasks == 7)
        strength = _MOST_NOISE * rng.random((len(noisy), 1, 1, 1), np.float32)
        noise = strength * self._noise[rng.integers(_NOISE_PICTURES, size=len(noisy))]
        images["rgb"][noisy] = np.clip(images["rgb"][noisy] + noise, 0, 255)
