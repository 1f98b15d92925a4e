"""The camera's pose from frames alone.

The hand may be anywhere in each frame, so only what stands still before the camera, and the way that the moving things
are built and can move, tell where the camera is.
"""

import math

import cv2
import numpy as np

from real2sim.cell.align_refine import Refinement
from real2sim.cell.align_search import Search
from real2sim.cell.align_sketch import Fit, Sketcher
from real2sim.core.progress import progress

FITTED_FRAMES = 32
_LONGEST_SIDE_PX = 160  # Larger images are shrunk to this.
_RIVALS, _RIVAL_FRAMES = 6, 10
_RIVAL_SCALES, _FINAL_SCALES = (4, 4, 4, 2, 2, 2, 2, 2), (2, 2, 1, 1, 1)
_POSES = 1500
_CLEAR_SHARE = 0.45
_SIZE_ERROR = 0.01  # Broken edges and shadows change how large all things look, and no tile of a frame gives that away.


def most_different(rgb: np.ndarray, count: int) -> list[int]:
    """The indices of `count` frames, each the least like those before it. They show what the hand mostly hides."""
    thumbnails = np.array([cv2.resize(one, (16, 16), interpolation=cv2.INTER_AREA).ravel() for one in rgb], float)
    distances, picks = np.linalg.norm(thumbnails - thumbnails.mean(axis=0), axis=1), []
    for _ in range(min(count, len(rgb))):
        picks.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(thumbnails - thumbnails[picks[-1]], axis=1))
        distances[picks[-1]] = -1
    return picks


def _levels(sketcher: Sketcher, images: dict[str, np.ndarray]) -> np.ndarray:
    levels = images["rgb"].astype(np.float32)
    if "depth_m" in images:
        levels = np.concatenate([levels, images["depth_m"][..., None] * sketcher.levels_per_m], axis=3)
    scale = min(1, _LONGEST_SIDE_PX / max(levels.shape[1:3]))
    size_px = round(scale * levels.shape[2]), round(scale * levels.shape[1])
    return np.array([cv2.resize(one, size_px, interpolation=cv2.INTER_AREA) for one in levels])


def fit_to_frames(sketcher: Sketcher, images: dict[str, np.ndarray]) -> tuple[Fit, float]:
    """The fit to prepared frames, the most different first, and the share of their edges that it explains."""
    levels, rivals = _levels(sketcher, images), []
    with progress("align", _RIVALS + 3) as report:
        search = Search(sketcher, levels)
        for start in search.starts(_RIVALS):
            rival = Refinement(sketcher, levels[:_RIVAL_FRAMES], start.change, start.poses[:_RIVAL_FRAMES])
            for index, scale in enumerate(_RIVAL_SCALES):
                rival.step(scale, hold_camera=not index)
            rivals.append(rival)
            report(len(rivals))
        leader = max(rivals, key=Refinement.explained)
        best = Refinement(sketcher, levels, leader.change, search.explain(leader.change, *search.guesses(_POSES)).poses)
        best.poses[:_RIVAL_FRAMES], best.palette = leader.poses, leader.palette
        for done in range(3):
            best.pick_again(*search.guesses(_POSES))
            for index, scale in enumerate(_FINAL_SCALES):
                best.step(scale if done < 2 else 1, hold_camera=not index)
            report(_RIVALS + 1 + done)
    explained, doubts = best.explained(), best.doubts()
    # The doubts were scaled on clear frames. Where shadows and grain outweigh the scene, the fit follows them too.
    doubts *= max(1, _CLEAR_SHARE / max(explained, 0.01))
    if "depth_m" not in images:
        distance_m = math.dist(sketcher.scene.camera.position_m, sketcher.scene.camera.look_at_m)
        doubts = np.vstack([doubts, [0, 0, 0, 0, 0, _SIZE_ERROR * distance_m]])
    return Fit(best.change, sketcher.error_px(best.change, doubts), sketcher.bodies(best.poses)), explained
