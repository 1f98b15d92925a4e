"""The renderer's public face: a MuJoCo model in, batches of RGB, depth and labels out."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np

from real2sim.sim.render.batch import draw_images
from real2sim.sim.render.extract import read_geometry, read_lights, read_surfaces, read_textures
from real2sim.sim.render.layout import Looks, Views
from real2sim.sim.shapes import drawn_geoms
from real2sim.sim.threads import THREADS

_WORLD_TO_SKY = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])  # A cube map has y up.


class Renderer:
    """Draws any MuJoCo model's geoms, with a different pose, camera and look in each image of a batch.

    :param projected_textures: further (H, W, 3) uint8 textures for looks to use, numbered after the model's own.
    :param geom_labels: what a label image holds for each geom of the model, then for the background.
        By default the geom's index and -1, as int32.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        projected_textures: Sequence[np.ndarray] = (),
        geom_labels: np.ndarray | None = None,
    ) -> None:
        geoms = drawn_geoms(model)
        self._surfaces, self.surface_material, geom_surface = read_surfaces(model, geoms)
        self._lights = read_lights(model)
        self._geometry = read_geometry(model, geoms, geom_surface)
        self._textures = read_textures(model, projected_textures)
        self._clip_m = float(model.vis.map.znear * model.stat.extent), float(model.vis.map.zfar * model.stat.extent)
        # Plain threads sleep between batches. numba's OpenMP threads would spin, and slow torch's down.
        self._pool = ThreadPoolExecutor(THREADS)
        if geom_labels is None:
            geom_labels = np.append(np.arange(model.ngeom), -1)
        self._face_labels = geom_labels[np.append(geoms[self._geometry.face_geom], -1)].astype(np.int32)

    def model_looks(self, count: int) -> Looks:
        """`count` copies of the model's own materials and lights, for the caller to change."""
        return Looks(np.tile(self._surfaces, (count, 1, 1)), np.tile(self._lights, (count, 1, 1)))

    def render(
        self,
        views: Views,
        looks: Looks,
        rgb: np.ndarray,
        depth_m: np.ndarray | None = None,
        labels: np.ndarray | None = None,
    ) -> None:
        """Draw into the caller's contiguous arrays, top row first.

        rgb: (N, H, W, 3) uint8. depth_m: (N, H, W) float32 along the optical axis, 0 = nothing there.
        labels: (N, H, W) int32.
        """
        count = len(rgb)
        # The kernels check no bounds, so a wrong shape must not reach them.
        if any(len(array) != count for array in (*views, *looks)) or rgb.shape[3:] != (3,):
            raise ValueError(f"rgb must be (N, H, W, 3) with one image per view and look, but is {rgb.shape}.")
        if any(array is not None and array.shape != rgb.shape[:3] for array in (depth_m, labels)):
            raise ValueError(f"depth_m and labels must have the shape {rgb.shape[:3]}.")
        fx, fy, cx, cy = views.intrinsics_px.T
        pixel_to_ray = np.zeros((count, 3, 3))
        pixel_to_ray[:, 0, 0], pixel_to_ray[:, 1, 1], pixel_to_ray[:, 2, 2] = 1 / fx, 1 / fy, 1
        pixel_to_ray[:, 0, 2], pixel_to_ray[:, 1, 2] = -cx / fx, -cy / fy
        arguments = (
            self._geometry,
            self._textures,
            looks.surfaces,
            looks.lights,
            np.linalg.inv(views.camera_to_world)[:, None] @ views.body_to_world,
            _WORLD_TO_SKY @ views.camera_to_world[:, :3, :3] @ pixel_to_ray,
            np.ascontiguousarray(views.intrinsics_px),
            self._clip_m,
            self._face_labels,
            rgb,
            np.empty((0, 0, 0), np.float32) if depth_m is None else depth_m,
            np.empty((0, 0, 0), np.int32) if labels is None else labels,
        )
        # Images are dealt out in turn, so that a block of costly ones is shared.
        threads = max(1, min(count, THREADS))
        others = [self._pool.submit(draw_images, first, threads, *arguments) for first in range(1, threads)]
        draw_images(0, threads, *arguments)
        for share in others:
            share.result()
