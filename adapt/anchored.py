"""The CycleGAN for when there is a scene, anchored in what the simulator knows.

First real_to_sim learns from randomized renders alone. That is enough to find each real frame's twin in the
simulator. From then on both generators learn from the twins too, beside the CycleGAN's own losses.

A helper thread draws the next lessons, and on a CPU shares the backward passes. It changes no result.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from real2sim.adapt import augment, losses
from real2sim.adapt.cyclegan import CycleGan, Judged
from real2sim.adapt.lessons import BATCH, Lesson, later_lesson, lesson_of, warm_up_lesson
from real2sim.core.launch import rank_count
from real2sim.core.progress import say
from real2sim.core.sim_batch import SimSource, joined, take
from real2sim.models import ranks
from real2sim.models.checkpoint import TranslatorSpec
from real2sim.models.device import moved
from real2sim.models.generators import SmallGenerator, from_patches
from real2sim.models.optimizers import require_finite
from real2sim.models.tensors import fast_math
from real2sim.models.training import reseed
from real2sim.sim import twins
from real2sim.sim.pairs import ScenePairs, TwinPairs
from real2sim.sim.stage import MOUNT

_WARM_UP_SHARE = 0.3
_STEPS_AHEAD = 2  # Whose lessons are drawn.
_ADVERSARIAL = {"real": 0.03, "sim": 0.003}  # More on the sim side, and real_to_sim invents detail.
_IDENTITY = 0.1
_CRITIC_LEARNING_RATE = 0.001
_FEWEST_TRUSTED = 0.5


class AnchoredCycleGan(CycleGan):
    """:param sim: what the sim critic is shown."""

    def __init__(self, spec: TranslatorSpec, real: dict[str, np.ndarray], sim: SimSource, pairs: ScenePairs) -> None:
        super().__init__(spec, real, sim)
        self._pairs = pairs
        self._to_sim = cast(SmallGenerator, self.generators.real_to_sim)
        self._twins: dict[str, Tensor] = {}  # The "indices" of the matched real frames, and their "states".
        self._helper = ThreadPoolExecutor(1)
        self._ahead: dict[int, Future[Lesson]] = {}  # By step.

    def get_extra_state(self) -> Any:
        return self._twins

    def set_extra_state(self, state: Any) -> None:
        self._twins = state

    def _adversarial_weight(self, domain: str) -> float:
        return _ADVERSARIAL[domain]

    def _critic_learning_rate(self) -> float:
        return _CRITIC_LEARNING_RATE

    def _match_twins(self) -> dict[str, Tensor]:
        require_finite(self.generators.parameters(), round(_WARM_UP_SHARE * self.spec.steps))
        count = len(self.real["rgb"])
        most = twins.MOST_PIXELS // (self.image.width * self.image.height)
        indices = np.linspace(0, count - 1, min(count, most)).round().astype(int)
        pieces = np.array_split(indices, -(-len(indices) // 32))
        rough = joined([self.generators.translate(take(self.real, piece), "sim") for piece in pieces])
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

    def _is_warming_up(self, step: int) -> bool:
        return step < _WARM_UP_SHARE * self.spec.steps

    def _draw(self, step: int, rng: np.random.Generator) -> Lesson:
        if self._is_warming_up(step):
            return warm_up_lesson(self._pairs, rng)
        # sim_to_real and the critics matter less, and learn in every other step.
        return later_lesson(self._twin_pairs(), self.sim, rng, for_all_networks=step % 2 == 1)

    def _draw_ahead(self, step: int) -> None:
        has_twins = isinstance(self._pairs, TwinPairs)  # Matching them must wait for the warm-up's last weights.
        for later in range(step + 1, min(step + 1 + _STEPS_AHEAD, self.spec.steps)):
            if later not in self._ahead and (has_twins or self._is_warming_up(later)):
                with torch.random.fork_rng(devices=[]):
                    self._ahead[later] = self._helper.submit(self._draw, later, reseed(self.spec.seed, later))

    def _find_gradients(self, step: int, terms: dict[str, Tensor], judged: Judged) -> dict[str, Tensor]:
        """The helper starts now, because a backward pass leaves it the GIL."""
        if not judged or self.device.type != "cpu" or rank_count() > 1:  # DDP takes one backward pass at a time.
            self._draw_ahead(step)
            return super()._find_gradients(step, terms, judged)
        # No loss reaches both generators, and those of sim_to_real are named after its domain.
        to_real = [term for name, term in terms.items() if name.endswith("_real")]
        others = self._helper.submit(self._backward, to_real, judged, Tensor.backward)
        self._backward([term for name, term in terms.items() if not name.endswith("_real")], {}, Tensor.backward)
        return others.result()

    def _learn_answers(self, pixels: Tensor, answers: losses.Answers) -> tuple[Tensor, Tensor, Tensor]:
        """real_to_sim's image patches, and for each image its loss and its mask loss."""
        pixels, answers = moved(pixels, self.device), losses.Answers(*(moved(part, self.device) for part in answers))
        with fast_math(self.device):
            features = self._to_sim.features(pixels)
            patches, logits = self._to_sim.image_patches(features, pixels), self._to_sim.mask_logits(features)
        return patches, *losses.paired(patches, logits, answers)

    def _error(self, rng: np.random.Generator) -> Tensor:
        """On pairs with known answers, mostly real frames that are disturbed as no training step had them."""
        pairs = self._twin_pairs()
        batches = [pairs.twins(16, rng, disturbed=True) for _ in range(3)] + [pairs.randomized(16, rng)]
        lessons = (lesson_of([batch], self.image) for batch in batches)
        return torch.cat([torch.add(*self._learn_answers(one.sources, one.answers)[1:]) for one in lessons]).mean()

    def _generator_losses(self, step: int, rng: np.random.Generator) -> tuple[dict[str, Tensor], Judged]:
        lesson = self._ahead.pop(step).result() if step in self._ahead else self._draw(step, rng)
        if self._is_warming_up(step):
            _, errors, mask_errors = self._learn_answers(lesson.sources, lesson.answers)
            return {"randomized": errors.mean(), "mask": mask_errors.mean()}, {}
        sizes, to_real = list(BATCH.values()), self.generators.sim_to_real
        sources = dict(zip(BATCH, moved(lesson.sources, self.device).split(sizes), strict=True))
        # Each half of a cycle learns alone. Joined, the generators would agree on hidden codes, not on the picture.
        with fast_math(self.device), torch.set_grad_enabled(bool(lesson.examples)):
            fake_real = to_real(sources["cycle_sim"])
        sources["cycle_sim"] = augment.relight(fake_real.detach())
        patches, errors, mask_errors = self._learn_answers(torch.cat(list(sources.values())), lesson.answers)
        terms = {name: share.sum() for name, share in zip(BATCH, (errors / len(errors)).split(sizes), strict=True)}
        terms["mask"] = mask_errors.mean()
        if not lesson.examples:
            return terms, {}

        real, twin, sim = (moved(pixels, self.device) for pixels in lesson.examples)
        fake_sim = from_patches(patches[:1], real.shape[2:])
        with fast_math(self.device):
            from_twin, back, same = to_real(torch.cat([twin, fake_sim.detach(), real[:1]])).split([len(twin), 1, 1])
        terms |= {
            "twins_real": losses.absolute(from_twin, real),
            "cycle_real": losses.absolute(back, real[:1]) / len(from_twin),
            "identity_real": _IDENTITY * losses.absolute(same, real[:1]),
        }
        return terms, {"real": (real, fake_real), "sim": (sim, fake_sim)}
