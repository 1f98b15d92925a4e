"""The scene posed for pictures, with no episode behind them."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from real2sim.core.camera import random_in_ball, rigid_transforms
from real2sim.core.scene import Part, Scene
from real2sim.sim.looks import LookSampler
from real2sim.sim.model import find_id
from real2sim.sim.render import layout
from real2sim.sim.render.layout import Looks, Views
from real2sim.sim.skills import make_world
from real2sim.sim.tasks import Look

# A state is a world's pose, and then how the camera is off the scene's mount: a rotation vector, and a shift.
MOUNT_COLUMNS = 6
POSE, MOUNT = slice(-MOUNT_COLUMNS), slice(-MOUNT_COLUMNS, None)
BATCH = 128
_PART_BITS = 3


class Drawing(NamedTuple):
    rgb: np.ndarray  # (N, H, W, 3) uint8
    depth_m: np.ndarray  # (N, H, W) float32, 0 = nothing there.
    labels: np.ndarray  # (N, H, W) int32
    views: Views

    @property
    def parts(self) -> np.ndarray:
        return self.labels & (2**_PART_BITS - 1)

    @property
    def bodies(self) -> np.ndarray:
        return self.labels >> _PART_BITS


def views_at(views: Views, indices: np.ndarray | slice) -> Views:
    return Views(*(array[indices] for array in views))


def mount_errors(states: np.ndarray) -> np.ndarray:
    """(N, 4, 4)"""
    return rigid_transforms(*np.hsplit(states[:, MOUNT], 2))


class Stage:
    """Several threads may ask for views, and draw them, at once."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.world, self._coach = make_world(scene, BATCH)
        self._posing = threading.Lock()
        model = self.world.model
        self.looks = LookSampler(scene, self.world, extra_labels=np.append(model.geom_bodyid, 0) << _PART_BITS)
        self._plain = self.looks.sample(np.array([Look.PLAIN]), np.random.default_rng(0))
        self._camera_body = find_id(model, "body", scene.camera.body)
        self._mount, self._intrinsics_px = scene.camera.camera_to_body(), scene.camera.intrinsics_px(scene.image)
        self.mount_limits = np.array(
            [np.radians(scene.randomization.mount_turn_deg), scene.randomization.mount_shift_m]
        )
        self.pixel_m = scene.view_width_m / scene.image.width
        self.stands_still = model.body_weldid == 0  # For each body.
        self.camera_is_fixed = bool(self.stands_still[self._camera_body])
        # A hole cannot be taken away without its workpiece.
        self.target_parts = (Part.TARGET, Part.FIXTURE) if self.world.target_is_hole else (Part.TARGET,)

    def likely_states(self, rng: np.random.Generator, count: int, mount: np.ndarray | None = None) -> np.ndarray:
        """With no (6,) `mount`, each has its own within the scene's randomization."""
        if mount is None:
            mount = np.hstack([random_in_ball(rng, count, limit) for limit in self.mount_limits])
        return np.hstack([self.world.likely_poses(rng, count), np.broadcast_to(mount, (count, MOUNT_COLUMNS))])

    def mount_strain(self, mount: np.ndarray) -> float:
        """How far a (6,) mount is off, as a share of what the scene's policies are trained for."""
        return float((np.linalg.norm(mount.reshape(2, 3), axis=1) / (self.mount_limits + 1e-9)).max())

    def views(self, states: np.ndarray) -> Views:
        bodies = []
        for start in range(0, len(states), BATCH):
            with self._posing:
                self.world.pose(poses := states[start : start + BATCH, POSE])
                bodies.append(self.world.body_to_world(slice(len(poses))))
        body_to_world = np.concatenate(bodies)
        camera_to_world = body_to_world[:, self._camera_body] @ self._mount @ mount_errors(states)
        return Views(body_to_world, camera_to_world, np.tile(self._intrinsics_px, (len(states), 1)))

    def landmarks(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The target and the tip: (N, 2, 3) metres in the world, and (N, 2, 2) pixels."""
        places_m, pixels = [], []
        for start in range(0, len(states), BATCH):
            camera = self.views(states[start : start + BATCH]).camera_to_world
            places_m.append(self._coach.landmarks_m()[: len(camera)])
            rays = (places_m[-1] - camera[:, None, :3, 3]) @ camera[:, :3, :3]
            pixels.append(rays[..., :2] / rays[..., 2:] * self._intrinsics_px[:2] + self._intrinsics_px[2:])
        return np.concatenate(places_m), np.concatenate(pixels)

    def plain_looks(self, count: int) -> Looks:
        return self._plain.take(np.zeros(count, int))

    def hiding(self, looks: Looks, parts: Sequence[Part], where: np.ndarray | bool = True) -> Looks:
        """These looks without those parts, in all images or in those that `where` marks."""
        surfaces, is_hidden = looks.surfaces.copy(), np.array([part in parts for part in Part])
        surfaces[..., layout.ALPHA] *= ~(np.reshape(where, (-1, 1)) & is_hidden[self.looks.surface_parts])
        return Looks(surfaces, looks.lights)

    def draw(self, views: Views, looks: Looks | None = None) -> Drawing:
        """By default in the plain look."""
        shape = len(views.camera_to_world), self.scene.image.height, self.scene.image.width
        layers = np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32), np.empty(shape, np.int32)
        self.looks.renderer.render(views, looks or self.plain_looks(shape[0]), *layers)
        return Drawing(*layers, views)

    def draw_without_target(self, views: Views) -> Drawing:
        return self.draw(views, self.hiding(self.plain_looks(len(views.camera_to_world)), self.target_parts))

    def images(self, drawing: Drawing) -> dict[str, np.ndarray]:
        """As the networks take them."""
        return {"rgb": drawing.rgb} | ({"depth_m": drawing.depth_m} if self.scene.image.has_depth else {})
