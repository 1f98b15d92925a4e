"""Runs a real2sim command with one thing changed, for comparison: python variants.py VARIANT COMMAND ..."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from real2sim.cli.main import main

LOSSES = ("twins", "repainted", "randomized", "cycle", "identity", "adversarial", "mask")


def _without_loss(name: str) -> None:
    """After the warm-up, which the twins need."""
    from real2sim.adapt import anchored
    from real2sim.models import generators

    losses = anchored.AnchoredCycleGan._generator_losses

    def fewer(gan: anchored.AnchoredCycleGan, step: int, rng: np.random.Generator) -> Any:
        terms, judged = losses(gan, step, rng)
        if name == "mask" or "twins" in terms:
            terms = {key: term for key, term in terms.items() if not key.startswith(name)}
        return terms, {} if name == "adversarial" else judged

    patch.object(anchored.AnchoredCycleGan, "_generator_losses", fewer).start()
    if name == "mask":
        patch.object(generators, "_SURE_LOGIT", -np.inf).start()


def _no_real_frame() -> None:
    """The warm-up all the way, with nothing taken from the frames."""
    from real2sim.adapt import anchored
    from real2sim.sim import pairs

    patch.object(anchored, "_WARM_UP_SHARE", 1).start()
    patch.object(anchored.AnchoredCycleGan, "_error", lambda gan, _: gan.least_error.clamp(max=0)).start()
    patch.object(pairs, "_OVER_BACKDROP", 0).start()


def _photographed_task_4() -> None:
    """Give a policy's task 4 the clutter, shadows, grain and obstructions that the translator trains on."""
    from real2sim.sim import photograph
    from real2sim.sim.simulator import EVERY, Simulator
    from real2sim.sim.tasks import Look

    render = Simulator.render

    def photographed(simulator: Simulator, indices: Any = EVERY, *, views: Any = None) -> dict[str, np.ndarray]:
        image, rng, wild = simulator.scene.image, simulator.rng, simulator._look_kinds[indices] == Look.WILD
        parts, depth_m = (np.empty((len(wild), image.height, image.width), kind) for kind in (np.int32, np.float32))
        images = render(simulator, indices, views=views, parts=parts, depth_m=depth_m)
        for index in np.flatnonzero(wild & (rng.random(len(wild)) < 0.5)):
            rgb, shadow = images["rgb"][index], not simulator.world.target_is_hole
            lit = photograph.exposed(rgb, rng)
            rgb[:] = photograph.photograph(lit, parts[index], depth_m[index], rng, target_casts_shadow=shadow)
            if rng.random() < 0.4:
                photograph.obstruct(rgb, depth_m[index] if image.has_depth else None, rng)
        return images

    patch.object(Simulator, "render", photographed).start()


VARIANTS: dict[str, Callable[[], None]] = {
    "no-real-frame": _no_real_frame,
    "photographed": _photographed_task_4,
    **{f"no-{name}": partial(_without_loss, name) for name in LOSSES},
}

if __name__ == "__main__":
    VARIANTS[sys.argv[1]]()
    sys.exit(main(sys.argv[2:]))
