"""Changes to a cell that its recorded frames never showed."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from real2sim.core.camera import rigid_transforms
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.shapes import Shape, box

KINDS = ("background", "foreground", "light", "colour")
# These are no part of "all".
MOUNT, BLOCKED = "mount", "blocked"
ABSENT = "absent"  # The object, or the hole with its workpiece, is not drawn.
_KNOCK_M, _KNOCK_DEG = 0.010, 5
_BLOCK_STARTS, _BLOCK_GOES_ON = 0.2, 8 / 15  # Chances in each step. They block 30% of the steps, about two at a time.
_BRIGHTNESS = 0.5, 1.6  # Times the cell's own light. The camera's exposure stays locked.
_TINT = 0.5  # The most that the logarithm of a reflectance changes, in each channel.
_WIRES, _FLAKES = 2, 3


@dataclass(frozen=True)
class Disturbance:
    """One episode's. It has its own generator, so that all else in the cell stays as its seed made it."""

    kinds: frozenset[str]
    rng: np.random.Generator

    def __contains__(self, kind: str) -> bool:
        return kind in self.kinds

    def brightness(self) -> float:
        return float(np.exp(self.rng.uniform(*np.log(_BRIGHTNESS))))

    def tint(self) -> np.ndarray:
        """(3,) factors for one material's colour."""
        return np.exp(self.rng.uniform(-_TINT, _TINT, 3) * ("colour" in self))

    def knock(self) -> np.ndarray:
        """(4, 4): a camera's move. Only its directions are random."""
        axis, way = (direction / np.linalg.norm(direction) for direction in self.rng.normal(size=(2, 3)))
        return rigid_transforms(np.radians(_KNOCK_DEG) * axis[None], _KNOCK_M * way[None])[0]

    def blockings(self) -> Iterator[np.ndarray | None]:
        """For each frame None, or the (2, 2, 3) light that comes off something close before the lens, about 1."""
        blocked = False
        while True:
            blocked = self.rng.random() < (_BLOCK_GOES_ON if blocked else _BLOCK_STARTS) * (BLOCKED in self)
            yield self.rng.uniform(0.1, 1.5, (2, 2, 1)) * self.rng.uniform(0.5, 1, 3) if blocked else None

    def foreground(self, scene: Scene) -> list[Shape]:
        """Wires across the view and flakes in it, a third of the way to the target, on the camera's body."""
        pose, rng = scene.camera.camera_to_body(), self.rng
        distance_m = np.linalg.norm(np.subtract(scene.camera.look_at_m, scene.camera.position_m)) / 3
        view_m, shapes = scene.view_width_m / 3, []
        for half_size in [(1, 0.008, 0.008)] * _WIRES + [(0.03, 0.02, 0.002)] * _FLAKES:
            place_m = np.append(rng.uniform(-0.4, 0.4, 2) * view_m, distance_m)
            turn = Rotation.from_euler("z", rng.uniform(0, np.pi)).as_matrix()
            shapes.append(box(view_m * np.array(half_size)).moved(turn, place_m).moved(pose[:3, :3], pose[:3, 3]))
        return shapes


def disturbance_kinds(name: str | None) -> frozenset[str]:
    if name in (MOUNT, BLOCKED, ABSENT):
        return frozenset([name])
    if name not in (None, "all", *KINDS):
        raise InputError(f"There is no disturbance '{name}'. Give one of: {', '.join(KINDS)}, all, {MOUNT}, {BLOCKED}.")
    return frozenset(kind for kind in KINDS if name in (kind, "all"))
