"""A scene's geometry as a camera near the scene's would see it, with none of the simulator's colours.

A `change` is (..., 6): the camera's turn as a rotation vector and its shift in metres, both in its own frame.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from real2sim.core.camera import rigid_transforms
from real2sim.core.scene import Part, Scene
from real2sim.sim.matching import LEVELS_PER_PIXEL_OF_DEPTH
from real2sim.sim.model import find_id, material_parts
from real2sim.sim.render import layout
from real2sim.sim.render.layout import Looks, Views
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.skills import make_world

_BATCH = 256
_OUT_OF_SIGHT_M = 1000.0
# Three lamps at right angles round the line of sight, one for each channel, so that a colour names a normal.
_LAMPS = np.array([[0, 2, 2**0.5], [3**0.5, -1, 2**0.5], [-(3**0.5), -1, 2**0.5]]) / 6**0.5


class Sketch(NamedTuple):
    """(N, H, W, ...) arrays."""

    facing: np.ndarray  # uint8: how squarely the surface faces each of three lamps.
    depth_m: np.ndarray  # 0 = nothing there.
    geoms: np.ndarray  # The last index stands for nothing.


class Fit(NamedTuple):
    change: np.ndarray
    error_px: float  # An estimate, as the rms over the work area in pixels of the scene's image.
    bodies: np.ndarray  # To draw the fit with: for each frame, or one for all.


class Sketcher:
    """The real camera is expected within `within_m` and `within_deg` of the scene's."""

    def __init__(self, scene: Scene, within_m: float, within_deg: float) -> None:
        self.reach = np.repeat([np.radians(within_deg), within_m], 3)
        self.scene, self.world = scene, make_world(scene, _BATCH)[0]
        model, self._guess = self.world.model, scene.camera.camera_to_body()
        self._camera_body = find_id(model, "body", scene.camera.body)
        self._renderer = Renderer(model, geom_labels=np.arange(model.ngeom + 1))
        pixel_m = scene.view_width_m / scene.image.width
        self.layout, self.levels_per_m = self.world.pose_layout(pixel_m), LEVELS_PER_PIXEL_OF_DEPTH / pixel_m
        self.geom_body = np.append(model.geom_bodyid, 0)
        self.geom_material = np.unique(np.append(model.geom_matid, -2), return_inverse=True)[1]
        # The bodies that keep their place in the picture: the room of a fixed camera, the hand of a wrist camera.
        self.is_still = model.body_weldid == model.body_weldid[self._camera_body]

        surfaces = self._renderer.model_looks(1).surfaces
        is_cover = material_parts(scene, model, self._renderer.surface_material) == Part.COVER
        surfaces[:, is_cover, layout.ALPHA] = 0
        surfaces[..., :3], surfaces[..., layout.SPECULAR], surfaces[..., layout.TEXTURE] = 1, 0, layout.NO_TEXTURE
        lights = np.zeros((1, 3, layout.LIGHT_COLUMNS), np.float32)
        lights[..., layout.DIRECTIONAL], lights[..., layout.BODY] = True, self._camera_body
        lights[..., layout.DIRECTION : layout.DIRECTION + 3] = _LAMPS @ self._guess[:3, :3].T
        lights[..., layout.DIFFUSE : layout.DIFFUSE + 3] = np.eye(3)
        self._look = Looks(surfaces, lights)

        middle_m, half_m = self.world.work_area_m()
        spans_m = (*half_m / np.sqrt(2), scene.view_width_m / 5)
        grid_m = np.array(list(product((-1, 0, 1), (-1, 0, 1), (0, 1)))) * spans_m
        # A fixed camera's work area rises from the table, and a wrist camera's lies below the tip.
        self._area_m = -grid_m if model.body_weldid[self._camera_body] else middle_m + grid_m

    def camera_to_body(self, changes: np.ndarray) -> np.ndarray:
        """(N, 4, 4), from one change or N."""
        return self._guess @ rigid_transforms(*np.hsplit(np.atleast_2d(changes), 2))

    def pixels(self, points_m: np.ndarray, changes: np.ndarray) -> np.ndarray:
        """(N, P, 2): where (P, 3) points on the camera's body are in the scene's image."""
        cameras, intrinsics_px = self.camera_to_body(changes), self.scene.camera.intrinsics_px(self.scene.image)
        seen_m = (points_m - cameras[:, None, :3, 3]) @ cameras[:, :3, :3]
        return seen_m[..., :2] / np.maximum(seen_m[..., 2:], 1e-3) * intrinsics_px[:2] + intrinsics_px[2:]

    def apart_px(self, changes: np.ndarray, other: np.ndarray) -> np.ndarray:
        """(N,): the rms distance between points across the work area as these cameras see them, and as another does."""
        moves_px = self.pixels(self._area_m, changes) - self.pixels(self._area_m, other)
        return np.sqrt(np.square(moves_px).sum(axis=2).mean(axis=1))

    def error_px(self, change: np.ndarray, doubts: np.ndarray) -> float:
        """The rms error that (M, 6) independent errors of a change add up to."""
        return float(np.linalg.norm(self.apart_px(change + doubts, change)))

    def bodies(self, poses: np.ndarray) -> np.ndarray:
        """(N, bodies, 4, 4) in the frame of the camera's body, from the world's (N, K) poses."""
        batches = []
        for start in range(0, len(poses), _BATCH):
            self.world.pose(some := poses[start : start + _BATCH])
            batches.append(self.world.body_to_world(slice(len(some))))
        body_to_world = np.concatenate(batches)
        return np.linalg.inv(body_to_world[:, self._camera_body, None]) @ body_to_world

    def still_bodies(self) -> np.ndarray:
        """As `bodies`, for one picture with nothing in it that moves."""
        bodies = self.bodies(self.layout.usual[None])
        bodies[:, ~self.is_still, :3, 3] = _OUT_OF_SIGHT_M
        return bodies

    def intrinsics_px(self, size_px: tuple[int, int]) -> np.ndarray:
        """fx, fy, cx, cy of the scene's image at another width and height."""
        image = self.scene.image
        scale, half = np.tile(np.divide(size_px, (image.width, image.height)), 2), np.array([0, 0, 0.5, 0.5])
        return (self.scene.camera.intrinsics_px(image) + half) * scale - half

    def draw(
        self, bodies: np.ndarray, changes: np.ndarray, size_px: tuple[int, int], offset_px: np.ndarray | float = 0
    ) -> Sketch:
        """Either of `bodies` and `changes` may be one for all pictures. `offset_px` adds to the intrinsics."""
        cameras = self.camera_to_body(changes)
        count = max(len(bodies), len(cameras))
        intrinsics_px = self.intrinsics_px(size_px)[None] + offset_px
        views = Views(*(np.broadcast_to(one, (count, *one.shape[1:])) for one in (bodies, cameras, intrinsics_px)))
        shape = count, *size_px[::-1]
        sketch = Sketch(np.empty((*shape, 3), np.uint8), np.empty(shape, np.float32), np.empty(shape, np.int32))
        views = views._replace(intrinsics_px=views.intrinsics_px.copy())  # The kernel is compiled for writable arrays.
        self._renderer.render(views, self._look.take(np.zeros(count, int)), *sketch)
        return sketch
