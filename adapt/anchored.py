"""The CycleGAN for when there is a scene, anchored in what the simulator knows.

First real_to_sim learns from randomized renders alone. That is enough to find each real frame's twin in the
simulator. From then on both generators learn from the twins too, beside the CycleGAN's own losses.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from real2sim.adapt import augment, losses
from real2sim.adapt.cyclegan import CycleGan, Judged, take
from real2sim.core.sim_batch import SimBatch, SimSource, TwinSource
from real2sim.models.checkpoint import TranslatorSpec
from real2sim.models.generators import MASKED_PARTS, SmallGenerator, from_patches
from real2sim.models.holes import without_holes
from real2sim.models.tensors import encode, fast_math

_WARM_UP_SHARE = 0.35
_WARM_UP_BATCH = 16
# Images of each kind in a later step.
_RANDOMIZED, _TWINS, _CYCLED = 4, 6, 5
_MOST_TWIN_PIXELS = 256 * 128 * 128  # Matching takes about 300 bytes for each.
_ADVERSARIAL = {"real": 0.03, "sim": 0.003}  # More on the sim side, and real_to_sim invents detail.
_IDENTITY = 0.1
_CRITIC_LEARNING_RATE = 0.001


class AnchoredCycleGan(CycleGan):
    """:param unpaired_sim: frames to show the sim critic, in place of the scene's renders."""

    def __init__(
        self,
        spec: TranslatorSpec,
        real: dict[str, np.ndarray],
        sim: SimSource,
        find_twins: TwinSource,
        unpaired_sim: SimSource | None = None,
    ) -> None:
        super().__init__(spec, real, sim)
        self._find_twins, self._unpaired_sim = find_twins, unpaired_sim
        self._to_sim = cast(SmallGenerator, self.generators.real_to_sim)
        self._twins: dict[str, Tensor] = {}  # The twins' stored images, "mask", and the "index" of each real frame.

    def get_extra_state(self) -> Any:
        return self._twins

    def set_extra_state(self, state: Any) -> None:
        self._twins = state

    def _adversarial_weight(self, domain: str) -> float:
        return _ADVERSARIAL[domain]

    def _critic_learning_rate(self) -> float:
        return _CRITIC_LEARNING_RATE

    def _masks(self, parts: np.ndarray | Tensor | None) -> Tensor:
        labels = torch.as_tensor(parts)
        return torch.stack([labels == part for part in MASKED_PARTS], dim=-1).float().permute(0, 3, 1, 2)

    def _pairs(self, batch: SimBatch, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """The first `count` randomized renders, and all the plain ones with their masks."""
        randomized = encode(without_holes(take(batch.randomized or batch.plain, slice(count))), self.image)
        return randomized, encode(batch.plain, self.image), self._masks(batch.mask)

    def _match_twins(self) -> None:
        count = len(self.real["rgb"])
        most = _MOST_TWIN_PIXELS // (self.image.width * self.image.height)
        indices = np.linspace(0, count - 1, min(count, most)).round().astype(int)
        pieces = np.array_split(indices, -(-len(indices) // 32))
        translated = [self.generators.translate(take(self.real, piece), "sim") for piece in pieces]
        rough = {key: np.concatenate([piece[key] for piece in translated]) for key in self.real}
        kept, twins = self._find_twins(take(self.real, indices), rough)
        found = twins.plain | {"mask": np.asarray(twins.mask, np.uint8), "index": indices[kept]}
        self._twins = {key: torch.from_numpy(value) for key, value in found.items()}

    def _sample_twins(self, rng: np.random.Generator) -> list[Tensor]:
        """Real frames, their twins and the twins' masks, shifted together."""
        picks = rng.integers(len(self._twins["index"]), size=_TWINS)
        twins = {key: value[picks] for key, value in self._twins.items()}
        layers = (
            encode(take(self.real, twins["index"].numpy()), self.image),
            encode(twins, self.image),
            self._masks(twins["mask"]),
        )
        shifted = augment.jiggle(torch.cat(layers, dim=1)).split([layer.shape[1] for layer in layers], dim=1)
        return [layer.contiguous(memory_format=torch.channels_last) for layer in shifted]

    def _learn_answers(self, pixels: Tensor, plain: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """real_to_sim's image patches, and for each image its loss and its mask loss."""
        with fast_math():
            features = self._to_sim.features(pixels)
            patches, logits = self._to_sim.image_patches(features, pixels), self._to_sim.mask_logits(features)
        return patches, *losses.paired(patches, logits, plain, masks)

    def _generator_losses(self, step: int, rng: np.random.Generator) -> tuple[dict[str, Tensor], Judged]:
        if step < _WARM_UP_SHARE * self.spec.steps:
            _, errors, mask_errors = self._learn_answers(*self._pairs(self.sim(_WARM_UP_BATCH, rng), _WARM_UP_BATCH))
            return {"randomized": errors.mean(), "mask": mask_errors.mean()}, {}
        if not self._twins:
            self._match_twins()
        real, twin, twin_masks = self._sample_twins(rng)
        randomized, plain, masks = self._pairs(self.sim(_RANDOMIZED + _CYCLED + 1, rng), _RANDOMIZED)
        to_real = self.generators.sim_to_real

        # Each half of a cycle learns alone. Joined, the generators would agree on hidden codes, not on the picture.
        with fast_math():
            fake_real = to_real(plain[_RANDOMIZED:-1])
        inputs = torch.cat([augment.relight(torch.cat([real, fake_real.detach()])), randomized, plain[-1:]])
        order = [*range(_RANDOMIZED, _RANDOMIZED + _CYCLED), *range(_RANDOMIZED), -1]
        answers = torch.cat([twin, plain[order]]), torch.cat([twin_masks, masks[order]])
        patches, errors, mask_errors = self._learn_answers(inputs, *answers)
        kinds = (errors / len(errors)).split([_TWINS, _CYCLED, _RANDOMIZED, 1])
        terms = {
            name: kind.sum()
            for name, kind in zip(("twins", "cycle_sim", "randomized", "identity_sim"), kinds, strict=True)
        }

        fake_sim = from_patches(patches[:2], real.shape[2:])
        with fast_math():
            from_twin, back, same = to_real(torch.cat([twin[2:], fake_sim[:1].detach(), real[:1]])).split(
                [_TWINS - 2, 1, 1]
            )
        terms |= {
            "mask": mask_errors.mean(),
            "twins_real": losses.absolute(from_twin, real[2:]),
            "cycle_real": losses.absolute(back, real[:1]) / len(from_twin),
            "identity_real": _IDENTITY * losses.absolute(same, real[:1]),
        }
        true_sim = encode(self._unpaired_sim(2, rng).plain, self.image) if self._unpaired_sim else plain[:2]
        return terms, {"real": (real[:3], fake_real[:3]), "sim": (true_sim, fake_sim)}
