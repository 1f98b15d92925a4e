"""A trained translator."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.models.checkpoint import TranslatorSpec, load_weights, read_spec
from real2sim.models.generators import Generators
from real2sim.models.tensors import decode, encode

Domain = Literal["sim", "real"]


@dataclass(frozen=True)
class Translator:
    folder: Path
    spec: TranslatorSpec
    sha256: str
    generators: Generators

    @classmethod
    def load(cls, folder: Path) -> Self:
        spec, sha256 = read_spec(folder, TranslatorSpec)
        generators = Generators(spec.preset, spec.preparation.image.channels, anchored=spec.anchored)
        load_weights(folder, sha256, generators)
        return cls(folder, spec, sha256, generators)

    @torch.no_grad()
    def translate(self, images: Mapping[str, np.ndarray], *path: Domain) -> dict[str, np.ndarray]:
        """Stored images, taken into each domain of `path` in turn."""
        image = self.spec.preparation.image
        pixels = encode(images, image)
        for domain in path:
            generator = self.generators.real_to_sim if domain == "sim" else self.generators.sim_to_real
            pixels = generator(pixels)[0].clamp_(-1, 1)
        return decode(pixels, image)

    def require_fit(self, scene: Scene) -> None:
        """Refuse a scene that this translator's pictures would misrepresent."""
        fix = "Train the translator and the policy with the same --scene."
        if self.spec.preparation.image != scene.image:
            raise InputError(
                f"The translator in {self.folder} was made for {self.spec.preparation.image} images, "
                f"but the policy's scene '{scene.name}' has {scene.image}. {fix}"
            )
        if self.spec.scene and (differences := self.spec.scene.differences(scene)):
            raise InputError(
                f"The translator in {self.folder} was made for scene '{self.spec.scene.name}', and the policy's scene "
                f"'{scene.name}' differs from it in: {', '.join(differences)}. {fix}"
            )
