"""Tasks 5-7: the simulator's frames, passed through the translator."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from real2sim.core.scene import Scene
from real2sim.models.device import moved
from real2sim.models.generators import Domain
from real2sim.models.holes import fill_in_place
from real2sim.models.tensors import decode, fast_math
from real2sim.models.translator import Translator
from real2sim.rl.drawing import as_drawn
from real2sim.rl.grain import add_grain_and_blur
from real2sim.sim.depth_sensor import measured

_NOISE_PICTURES = 64
_MOST_NOISE = 0.5  # Of the generated picture's own contrast.


class TranslatedTasks:
    def __init__(self, translator: Translator, scene: Scene, device: torch.device) -> None:
        self._translator, self._scene, self._device = translator.on(device), scene, device
        self._noise = moved(self._generate_noise(), device)

    def _generate_noise(self) -> np.ndarray:
        """(K, H, W, 3) float32 about 0: what sim_to_real makes of random blotches."""
        image, seeded = self._translator.spec.preparation.image, torch.Generator().manual_seed(0)
        coarse = torch.randn(_NOISE_PICTURES, image.channels, 12, 12, generator=seeded) / 2
        blotches = decode(functional.interpolate(coarse, (image.height, image.width), mode="bilinear"), image)
        with fast_math(self._device):
            pictures = self._translator.translate(blotches, "real")["rgb"].astype(np.float32)
        return pictures - pictures.mean(axis=(1, 2), keepdims=True)

    @torch.no_grad()
    def _translate(self, images: dict[str, Tensor], rows: slice, to: Domain) -> None:
        with fast_math(self._device):
            translated = self._translator.generators.tensors({key: images[key][rows] for key in images}, to)
        for key in translated:
            images[key][rows] = translated[key]

    def apply(self, images: dict[str, Tensor], tasks: np.ndarray, rng: np.random.Generator) -> None:
        """Change a batch of stored images in place. Each generator runs once, on all the images that need it.

        :param tasks: sorted, so that each has a slice. A GPU takes an index array only after all its queued work.
        """
        first_5, first_6, first_7 = np.searchsorted(tasks, (5, 6, 7)).tolist()
        if first_5 < first_7:
            self._translate(images, slice(first_5, first_7), "real")
        if first_6 < first_7:  # The return trip should meet grain and blur, as it does on the robot.
            returning = slice(first_6, first_7)
            add_grain_and_blur(images["rgb"][returning], rng)
            if "depth_m" in images:
                depth_m = images["depth_m"][returning]
                depth_m.copy_(moved(measured(as_drawn(depth_m), rng, self._scene), self._device))
                fill_in_place(depth_m)
            self._translate(images, returning, "sim")
        noisy = images["rgb"][first_7:]
        strength = moved(_MOST_NOISE * rng.random((len(noisy), 1, 1, 1), np.float32), self._device)
        noise = strength * self._noise[moved(rng.integers(_NOISE_PICTURES, size=len(noisy)), self._device)]
        noisy.copy_((noisy + noise).clamp_(0, 255))
