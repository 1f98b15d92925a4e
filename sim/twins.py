"""Find each real frame's twin: the simulator state whose render matches it. No label is needed.

A rough translation of the frame gives the first guess. From there the frame itself decides: a render is repainted
in the real cell's colours, and moved until the edges of both agree. All frames share one camera mount.
"""

from typing import NamedTuple

import numpy as np

from real2sim.core.sim_batch import Images
from real2sim.sim.fitting import Fitter
from real2sim.sim.likeness import Likeness
from real2sim.sim.stage import MOUNT, MOUNT_COLUMNS, Stage

MOST_PIXELS = 256 * 128 * 128  # Of all the frames together. Matching takes about 60 bytes for each.
_LEAST_SHOWN = 0.25
_LEAST_AREA = 0.25  # Of the median.
MOST_STRAIN = 1.25
_WORST_MISFIT = 4  # In median deviations above the median.


class Twins(NamedTuple):
    states: np.ndarray  # (N, K)
    trusted: np.ndarray  # (N,): it fits as well as the others, and the frame does show the target there.
    mount: np.ndarray  # (6,): the one that fits the frames best. The states have the scene's if that is too far off.


def find_twins(stage: Stage, real: Images, rough: Images) -> Twins:
    def repainted(states: np.ndarray, *, detailed: bool = False) -> Fitter:
        return Fitter(stage, Likeness(stage, stage.draw(stage.views(states)), real["rgb"], detailed=detailed))

    plain, fixed = Fitter(stage), stage.camera_is_fixed
    states = plain.search(rough, np.zeros(MOUNT_COLUMNS), ignore_still=True)
    for scale in (plain.coarse_px, 2) * (not fixed):
        states, _ = plain.refine(states, rough, scale, mount=True)
    # Where the translation misleads, a search on the frame itself does better.
    fitter = repainted(states, detailed=fixed)
    rivals = fitter.search(real, states[0, MOUNT], ignore_still=True)
    states = placed = fitter.best_of([states, rivals], real)[0]
    # Coarsely first: at full detail the mount cannot leave a shift that the rough translation had in every frame.
    for scale in (4 if fixed else 2, 2, 1, 1, 1):
        states, misfits = (fitter := repainted(states)).refine(states, real, scale, mount=True)
    mount = states[0, MOUNT]
    if fixed and stage.mount_strain(mount) > MOST_STRAIN:
        states = placed  # More likely the table is not where the scene has it, and the scene's camera is right.
    for _ in range(2 if fixed else 4):  # Until now, marks on the table or the workpiece have pulled at the fit.
        states, misfits = (fitter := repainted(states, detailed=True)).refine(states, real, 1, 3, mount=not fixed)
    excess = misfits - np.median(misfits)
    usual = excess <= _WORST_MISFIT * np.median(np.abs(excess)) + 0.1 * np.median(misfits)
    # Where there is no object, the fit tucks it behind the arm, and the sliver that is left proves nothing.
    shown = fitter.target_shown(states, real, 0 if stage.world.target_is_hole else _LEAST_AREA)
    return Twins(states, usual & (shown > _LEAST_SHOWN), mount)
