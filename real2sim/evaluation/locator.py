"""Where a translator sees things, read from its pictures: the state whose plain render they match."""

from typing import NamedTuple

import numpy as np
import torch

from real2sim.core.errors import InputError
from real2sim.core.sim_batch import Images, take
from real2sim.models.tensors import as_arrays
from real2sim.models.translator import Translator
from real2sim.sim.fitting import Fitter
from real2sim.sim.stage import MOUNT_COLUMNS, Stage

_LEAST_SHOWN = 0.3
_TOGETHER = 32


class Sightings(NamedTuple):
    translated: Images
    states: np.ndarray  # (N, K)
    found: np.ndarray  # (N,) bool


class Locator:
    def __init__(self, translator: Translator) -> None:
        if translator.spec.scene is None:
            raise InputError(
                f"The translator in {translator.folder} was made with no scene, so its pictures have no scale and no "
                "known object. Train it with --scene."
            )
        self._generators, self.stage = translator.generators, Stage(translator.spec.scene)
        self.mount = self._generators.mount.double().numpy() if translator.spec.anchored else np.zeros(MOUNT_COLUMNS)
        self._fitter = Fitter(self.stage)

    @torch.no_grad()
    def __call__(self, prepared: Images) -> Sightings:
        """Each frame is judged by itself, whatever else is in the batch."""
        fitter, starts = self._fitter, range(0, len(prepared["rgb"]), _TOGETHER)
        pieces, shown = zip(
            *(self._generators.look(take(prepared, slice(i, i + _TOGETHER))) for i in starts), strict=True
        )
        translated = as_arrays({key: torch.cat([piece[key] for piece in pieces]) for key in prepared})
        states, _ = fitter.best_of([fitter.search(translated, self.mount)], translated)
        states, _ = fitter.refine(states, translated, 1)
        found = fitter.target_shown(states, translated) > _LEAST_SHOWN
        return Sightings(translated, states, found if shown[0] is None else found & torch.cat(shown).numpy())

    def positions_m(self, prepared: Images) -> list[np.ndarray | None]:
        """The target in the scene's world or, from a camera on the wrist, less the tip. None where it is not seen."""
        _, states, found = self(prepared)
        target_m, tip_m = self.stage.landmarks(states)[0].swapaxes(0, 1)
        places_m = target_m if self.stage.camera_is_fixed else target_m - tip_m
        return [place_m if is_found else None for place_m, is_found in zip(places_m, found, strict=True)]
