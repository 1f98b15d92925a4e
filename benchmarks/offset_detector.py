"""Reads the hole-to-tip offset from a picture in the plain look, by brute force on its raw pixels.

It shares only the renderer with the translator's training. It is told the true camera and heights, which one
picture hardly shows.
"""

from itertools import product

import numpy as np

from real2sim.core.scene import Scene
from real2sim.sim.simulator import Simulator

_GRID = np.array(list(product(range(-5, 6), repeat=2))) / 5
_REACHES_M = 0.003, 0.001, 0.0005, 0.0004
_WINDOW_M = 0.012  # From the tip.


class OffsetDetector:
    def __init__(self, scene: Scene, camera_to_hand: np.ndarray) -> None:
        self._simulator = Simulator(scene, [2] * len(_GRID), seed=0)
        self._mount_error = np.linalg.inv(scene.camera.camera_to_body()) @ camera_to_hand
        ray, (fx, fy, cx, cy) = np.linalg.inv(camera_to_hand)[:3, 3], scene.camera.intrinsics_px(scene.image)
        rows, columns = np.indices((scene.image.height, scene.image.width))
        self._window = np.hypot((columns - cx) / fx * ray[2] - ray[0], (rows - cy) / fy * ray[2] - ray[1]) < _WINDOW_M

    def render(self, poses: np.ndarray) -> np.ndarray:
        """Poses are the hand's place, and the tip's in the hand."""
        mounts = np.tile(self._mount_error, (len(poses), 1, 1))
        return self._simulator.render(self._simulator.arrange(poses, mounts))["rgb"]

    def tip_m(self, rgb: np.ndarray, hand_height_m: float, grip_height_m: float) -> np.ndarray:
        """(2,): the tip, from the hole."""
        pose = np.array([0, 0, hand_height_m, 0, 0, grip_height_m])
        for reach_m, columns in product(_REACHES_M, ([0, 1], [3, 4])):
            trials = np.tile(pose, (len(_GRID), 1))
            trials[:, columns] += reach_m * _GRID
            misses = np.square(self.render(trials)[:, self._window] - rgb[self._window].astype(np.float32)).sum((1, 2))
            pose = trials[np.argsort(misses)[:3]].mean(axis=0)  # Renders are jagged, so the best alone is no better.
        return pose[:2] + pose[3:5]
