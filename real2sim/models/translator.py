"""A trained translator."""

import threading
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.models.checkpoint import TranslatorSpec, load_weights, read_spec
from real2sim.models.frozen import frozen, torch_threads
from real2sim.models.generators import Domain, Generators, SmallGenerator
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import as_arrays

_MOST_FROZEN_PIXELS = 160 * 160  # On more, torch's cost of a call matters less than its use of every core.


def _suits_frozen(rgb: np.ndarray) -> bool:
    count, height, width, _ = rgb.shape
    is_one_small = count == 1 and height * width <= _MOST_FROZEN_PIXELS
    # The kernels hold the GIL, and the odd last batch of a pool should not wait for numba to be imported.
    on_main_thread = threading.current_thread() is threading.main_thread()
    return is_one_small and on_main_thread and not torch.is_autocast_enabled("cpu")


@dataclass(frozen=True)
class Translator:
    folder: Path
    spec: TranslatorSpec
    sha256: str
    generators: Generators

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        folder = Path(folder)
        spec, sha256 = read_spec(folder, TranslatorSpec)
        generators = Generators(spec.preset, spec.preparation.image, anchored=spec.anchored, imported=spec.imported)
        load_weights(folder, sha256, generators)
        return cls(folder, spec, sha256, generators)

    def on(self, device: torch.device) -> Self:
        """Itself if it runs there already, or else a copy that does."""
        if self.generators.device == device:
            return self
        return replace(self, generators=deepcopy(self.generators).to(device))

    def translates_to(self, domain: Domain) -> bool:
        """An imported translator may have one direction only."""
        return not self.spec.imported or domain in self.spec.imported

    def translate(self, images: Mapping[str, np.ndarray], to: Domain) -> dict[str, np.ndarray]:
        """A batch that is already at the translator's size: "rgb" (N, H, W, 3) uint8, and "depth_m" (N, H, W)."""
        if _suits_frozen(images["rgb"]) and self._frozen:
            with torch.inference_mode(), torch_threads(1):
                return as_arrays(self._frozen.tensors(images, to))
        return self.generators.translate(images, to)

    @cached_property
    def _frozen(self) -> Generators | None:
        """With the weights as they were at its first use."""
        is_small = isinstance(self.generators.real_to_sim, SmallGenerator)
        return frozen(self.generators) if is_small and self.generators.device.type == "cpu" else None

    def __getstate__(self) -> dict[str, Any]:
        """For a vectorized environment's workers. Frozen networks cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_frozen"}

    def translate_frames(self, frames: Iterable[Frame], to: Domain) -> list[Frame]:
        """Frames of any size. Real ones, going in or coming out, are the way up that the camera gives them."""
        preparation = self.spec.preparation
        images = (preparation if to == "sim" else Preparation(image=preparation.image)).batch(frames)
        images = self.translate(images, to)
        if to == "real":
            images = {key: preparation.flipped(torch.from_numpy(value)).numpy() for key, value in images.items()}
        return [Frame(*channels) for channels in zip(*images.values(), strict=True)]

    def require_fit(self, scene: Scene) -> None:
        """Refuse a scene that this translator's pictures would misrepresent."""
        fix = "Train the translator and the policy with the same --scene."
        if self.spec.preparation.image != scene.image:
            raise InputError(
                f"The translator in {self.folder} was made for {self.spec.preparation.image} images, "
                f"but the policy's scene '{scene.name}' has {scene.image}. {fix}"
            )
        if self.spec.scene is None and Preparation.for_scene(scene).camera:
            raise InputError(
                f"The translator in {self.folder} was made with no scene, so it does not undistort frames as the "
                f"calibrated scene '{scene.name}' needs. {fix}"
            )
        if self.spec.scene and (differences := self.spec.scene.differences(scene)):
            raise InputError(
                f"The translator in {self.folder} was made for scene '{self.spec.scene.name}', and the policy's scene "
                f"'{scene.name}' differs from it in: {', '.join(differences)}. {fix}"
            )
