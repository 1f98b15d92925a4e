"""How well `align` recovers a rig's camera from frames alone, when the scene's is 3 cm and 5 degrees off.

Usage: python benchmarks/align.py OUT [RIG_SEED ...]. The recordings in OUT are used again by a later run.
"""

import sys
import time
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from real2sim.api.align import align
from real2sim.api.record import record
from real2sim.cell.scene_file import write_camera
from real2sim.core.camera import rigid_transforms
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.models.lenses import pinhole
from real2sim.rig.cell import Rig
from real2sim.sim.scenes import load_scene

_UNSEEN_RIGS = (10, 11, 12)  # Tuning used rigs 0-9.
_RECORDED_AS = {"grasp": "grasp", "grasp-rgb": "grasp", "insertion": "insertion"}
_FRAMES, _GUESSES = 100, 2
_OFF_M, _OFF_DEG = 0.03, 5


def work_area_px(scene: Scene, camera_to_body: np.ndarray) -> np.ndarray:
    """A grid over everywhere that the tip may go or, for a wrist camera, that the hole may be at the start."""
    lower_m, upper_m = scene.skill.workspace_m()
    if scene.insertion:
        radius_m = scene.insertion.start_radius_m
        upper_m = np.array([radius_m, radius_m, 0])
        lower_m = -upper_m - [0, 0, scene.insertion.start_height_m[1]]
    grid_m = np.linspace(lower_m, upper_m, 5)
    points_m, to_camera = np.array(list(product(*grid_m.T))), np.linalg.inv(camera_to_body)
    turn_rad, matrix = cv2.Rodrigues(to_camera[:3, :3])[0], pinhole(scene.camera, scene.image).matrix()
    return cv2.projectPoints(points_m, turn_rad, to_camera[:3, 3], matrix, np.zeros(4))[0][:, 0]


def off_px(scene: Scene, camera_to_body: np.ndarray, truth: np.ndarray) -> str:
    misses_px = np.linalg.norm(work_area_px(scene, camera_to_body) - work_area_px(scene, truth), axis=1)
    return f"{np.sqrt(np.square(misses_px).mean()):.2f} px rms, {misses_px.max():.2f} at worst"


def main(out: Path, rigs: list[int]) -> None:
    for (name, recorded_as), rig in product(_RECORDED_AS.items(), rigs):
        scene, frames = load_scene(name), out / f"{recorded_as}-{rig}"
        if not frames.exists():
            record(camera=f"rig:{rig}", frames=_FRAMES, out=frames, scene=recorded_as)
        truth = Rig(scene, rig)._camera_to_body
        for index in range(_GUESSES):
            ways = np.random.default_rng([rig, index]).normal(size=(2, 1, 3))
            turn, shift = ways / np.linalg.norm(ways, axis=2, keepdims=True)
            guess = truth @ rigid_transforms(np.radians(_OFF_DEG) * turn, _OFF_M * shift)[0]
            path = out / f"{name}-{rig}-{index}.toml"
            path.write_text(f'based_on = "{name}"\n')
            write_camera(path, scene.camera.moved_to(guess))
            started_s = time.monotonic()
            try:
                stated_px = align(str(frames), scene=str(path), out=path.with_suffix(".png"))["error_px"]
                after = f"{off_px(scene, load_scene(path).camera.camera_to_body(), truth)}; stated {stated_px:.2f}"
            except InputError as refusal:
                after = f"refused: {refusal}"
            seconds = time.monotonic() - started_s
            print(f"{name}, rig {rig}: from {off_px(scene, guess, truth)} to {after} ({seconds:.0f} s)", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or list(_UNSEEN_RIGS))
