"""What the anchored CycleGAN learns from in one step. It is drawn and made ready on the CPU, ahead of its use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from real2sim.adapt.losses import Answers, answers_of
from real2sim.core.camera import ImageFormat
from real2sim.core.sim_batch import Images, SimBatch, SimSource, joined
from real2sim.models.holes import without_holes
from real2sim.models.tensors import encode
from real2sim.sim.pairs import ScenePairs, TwinPairs

_WARM_UP_BATCH = 16
# The images of each kind that real_to_sim learns from in a later step, in their order.
BATCH = {"twins": 5, "repainted": 3, "cycle_sim": 2, "randomized": 5, "identity_sim": 1}
_TWINS_TO_REAL = 4


class Examples(NamedTuple):
    """Network tensors for sim_to_real and the critics."""

    real: Tensor  # Undisturbed frames. The first is the lesson's first source too.
    twins: Tensor  # Their plain renders.
    sim: Tensor  # What the sim critic is shown as true.


class Lesson(NamedTuple):
    sources: Tensor  # For real_to_sim. Those of "cycle_sim" are plain renders, which sim_to_real has yet to translate.
    answers: Answers
    examples: Examples | None = None  # None: only real_to_sim learns.


def _sources(batch: SimBatch) -> Images:
    return without_holes(batch.source) if batch.source else batch.plain


def lesson_of(batches: Sequence[SimBatch], image: ImageFormat) -> Lesson:
    masks = torch.from_numpy(np.concatenate([np.asarray(batch.masks) for batch in batches])).permute(0, 3, 1, 2)
    plain = encode(joined([batch.plain for batch in batches]), image)
    return Lesson(encode(joined([_sources(batch) for batch in batches]), image), answers_of(plain, masks))


def warm_up_lesson(pairs: ScenePairs, rng: np.random.Generator) -> Lesson:
    return lesson_of([pairs.randomized(_WARM_UP_BATCH, rng)], pairs.stage.scene.image)


def later_lesson(pairs: TwinPairs, sim: SimSource, rng: np.random.Generator, *, for_all_networks: bool) -> Lesson:
    image = pairs.stage.scene.image
    calm = pairs.twins(_TWINS_TO_REAL if for_all_networks else 1, rng)
    disturbed = pairs.twins(BATCH["twins"] - 1, rng, disturbed=True)
    plain = pairs.plain(BATCH["cycle_sim"] + BATCH["identity_sim"], rng)
    repainted, randomized = pairs.repainted(BATCH["repainted"], rng), pairs.randomized(BATCH["randomized"], rng)
    cycle, identity = plain.take(slice(BATCH["cycle_sim"])), plain.take(slice(BATCH["cycle_sim"], None))
    lesson = lesson_of([calm.take(slice(1)), disturbed, repainted, cycle, randomized, identity], image)
    if not for_all_networks:
        return lesson
    examples = _sources(calm), calm.plain, sim(1, rng).plain
    return lesson._replace(examples=Examples(*(encode(images, image) for images in examples)))
