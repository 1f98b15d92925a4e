"""The CycleGAN for when there is a scene, anchored in what the simulator knows.

First real_to_sim learns from randomized renders alone. That is enough to find each real frame's twin in the
simulator. From then on both generators learn from the twins too, beside the CycleGAN's own losses.
"""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from real2sim.adapt import augment, losses
from real2sim.adapt.cyclegan import CycleGan, Judged
from real2sim.core.progress import say
from real2sim.core.sim_batch import SimBatch, SimSource, take
from real2sim.models import ranks
from real2sim.models.checkpoint import TranslatorSpec
from real2sim.models.device import moved
from real2sim.models.generators import SmallGenerator, from_patches
from real2sim.models.holes import without_holes
from real2sim.models.optimizers import require_finite
from real2sim.models.tensors import fast_math
from real2sim.sim import twins
from real2sim.sim.pairs import ScenePairs, TwinPairs
from real2sim.sim.stage import MOUNT

_WARM_UP_SHARE = 0.3
_WARM_UP_BATCH = 16
# The images of each kind that real_to_sim learns from in a later step.
_BATCH = {"twins": 5, "repainted": 3, "cycle_sim": 2, "randomized": 5, "identity_sim": 1}
_TWINS_TO_REAL = 4
_ADVERSARIAL = {"real": 0.03, "sim": 0.003}  # More on the sim side, and real_to_sim invents detail.
_IDENTITY = 0.1
_CRITIC_LEARNING_RATE = 0.001
_FEWEST_TRUSTED = 0.5

Pairs = list[Tensor]  # Sources, their plain answers, and the answers' masks.


class AnchoredCycleGan(CycleGan):
    """:param sim: what the sim critic is shown."""

    def __init__(self, spec: TranslatorSpec, real: dict[str, np.ndarray], sim: SimSource, pairs: ScenePairs) -> None:
        super().__init__(spec, real, sim)
        self._pairs = pairs
        self._to_sim = cast(SmallGenerator, self.generators.real_to_sim)
        self._twins: dict[str, Tensor] = {}  # The "indices" of the matched real frames, and their "states".

    def get_extra_state(self) -> Any:
        return self._twins

    def set_extra_state(self, state: Any) -> None:
        self._twins = state

    def _adversarial_weight(self, domain: str) -> float:
        return _ADVERSARIAL[domain]

    def _critic_learning_rate(self) -> float:
        return _CRITIC_LEARNING_RATE

    def _encoded(self, batch: SimBatch) -> Pairs:
        masks = moved(np.asarray(batch.masks), self.device).float().permute(0, 3, 1, 2)
        return [self._pixels(without_holes(batch.source or batch.plain)), self._pixels(batch.plain), masks]

    def _match_twins(self) -> dict[str, Tensor]:
        require_finite(self.generators.parameters(), round(_WARM_UP_SHARE * self.spec.steps))
        count = len(self.real["rgb"])
        most = twins.MOST_PIXELS // (self.image.width * self.image.height)
        indices = np.linspace(0, count - 1, min(count, most)).round().astype(int)
        pieces = np.array_split(indices, -(-len(indices) // 32))
        translated = [self.generators.translate(take(self.real, piece), "sim") for piece in pieces]
        rough = {key: np.concatenate([piece[key] for piece in translated]) for key in self.real}
        states, trusted, _ = twins.find_twins(self._pairs.stage, take(self.real, indices), rough)
        if trusted.mean() < _FEWEST_TRUSTED:
            say(f"Only {trusted.sum()} of {len(trusted)} frames match the scene. `real2sim report` will show why.")
            trusted[:] = True
        return {"indices": torch.from_numpy(indices[trusted]), "states": torch.from_numpy(states[trusted])}

    def _twin_pairs(self) -> TwinPairs:
        if not self._twins:
            self._twins = ranks.on_first(self._match_twins)
            self.generators.mount.copy_(self._twins["states"][0, MOUNT])
        if not isinstance(self._pairs, TwinPairs):
            indices, states = self._twins["indices"].numpy(), self._twins["states"].numpy()
            self._pairs = TwinPairs(self._pairs.stage, take(self.real, indices), states)
        return self._pairs

    def _learn_answers(self, pixels: Tensor, plain: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """real_to_sim's image patches, and for each image its loss and its mask loss."""
        with fast_math(self.device):
            features = self._to_sim.features(pixels)
            patches, logits = self._to_sim.image_patches(features, pixels), self._to_sim.mask_logits(features)
        return patches, *losses.paired(patches, logits, plain, masks)

    def _error(self, rng: np.random.Generator) -> Tensor:
        """On pairs with known answers, mostly real frames that are disturbed as no training step had them."""
        pairs = self._twin_pairs()
        batches = [pairs.twins(16, rng, disturbed=True) for _ in range(3)] + [pairs.randomized(16, rng)]
        return torch.cat([torch.add(*self._learn_answers(*self._encoded(batch))[1:]) for batch in batches]).mean()

    def _generator_losses(self, step: int, rng: np.random.Generator) -> tuple[dict[str, Tensor], Judged]:
        if step < _WARM_UP_SHARE * self.spec.steps:
            _, errors, mask_errors = self._learn_answers(*self._encoded(self._pairs.randomized(_WARM_UP_BATCH, rng)))
            return {"randomized": errors.mean(), "mask": mask_errors.mean()}, {}
        # sim_to_real and the critics matter less, and learn in every other step.
        pairs, to_real, is_whole = self._twin_pairs(), self.generators.sim_to_real, step % 2 == 1
        real, twin, _ = calm = self._encoded(pairs.twins(_TWINS_TO_REAL if is_whole else 1, rng))
        disturbed = self._encoded(pairs.twins(_BATCH["twins"] - 1, rng, disturbed=True))
        _, plain, masks = self._encoded(pairs.plain(_BATCH["cycle_sim"] + 1, rng))
        # Each half of a cycle learns alone. Joined, the generators would agree on hidden codes, not on the picture.
        with fast_math(self.device), torch.set_grad_enabled(is_whole):
            fake_real = to_real(plain[:-1])
        lessons = {
            "twins": [torch.cat([first[:1], others]) for first, others in zip(calm, disturbed, strict=True)],
            "repainted": self._encoded(pairs.repainted(_BATCH["repainted"], rng)),
            "cycle_sim": [augment.relight(fake_real.detach()), plain[:-1], masks[:-1]],
            "randomized": self._encoded(pairs.randomized(_BATCH["randomized"], rng)),
            "identity_sim": [plain[-1:], plain[-1:], masks[-1:]],
        }
        patches, errors, mask_errors = self._learn_answers(*map(torch.cat, zip(*lessons.values(), strict=True)))
        shares = (errors / len(errors)).split([_BATCH[name] for name in lessons])
        terms = {name: share.sum() for name, share in zip(lessons, shares, strict=True)} | {"mask": mask_errors.mean()}
        if not is_whole:
            return terms, {}

        fake_sim = from_patches(patches[:1], real.shape[2:])
        with fast_math(self.device):
            from_twin, back, same = to_real(torch.cat([twin, fake_sim.detach(), real[:1]])).split([len(twin), 1, 1])
        terms |= {
            "twins_real": losses.absolute(from_twin, real),
            "cycle_real": losses.absolute(back, real[:1]) / len(from_twin),
            "identity_real": _IDENTITY * losses.absolute(same, real[:1]),
        }
        return terms, {"real": (real, fake_real), "sim": (self._pixels(self.sim(1, rng).plain), fake_sim)}
