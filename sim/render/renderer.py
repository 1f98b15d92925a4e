"""The renderer's public face: a MuJoCo model in, batches of RGB, depth and labels out."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import mujoco
import numpy as np

from real2sim.core.sharing import in_turns
from real2sim.sim.render.batch import draw_images
from real2sim.sim.render.extract import read_geometry, read_lights, read_surfaces, read_textures
from real2sim.sim.render.layout import Array, Looks, Views, on_gpu
from real2sim.sim.render.shots import shots_of
from real2sim.sim.shapes import drawn_geoms

if TYPE_CHECKING:
    from real2sim.sim.render.gpu import GpuRasteriser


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
        self._geometry, face_geom = read_geometry(model, geoms, geom_surface)
        self._textures = read_textures(model, projected_textures)
        self._clip_m = float(model.vis.map.znear * model.stat.extent), float(model.vis.map.zfar * model.stat.extent)
        if geom_labels is None:
            geom_labels = np.append(np.arange(model.ngeom), -1)
        self._face_labels = geom_labels[np.append(face_geom, -1)].astype(np.int32)

    def model_looks(self, count: int) -> Looks:
        """`count` copies of the model's own materials and lights, for the caller to change."""
        return Looks(np.tile(self._surfaces, (count, 1, 1)), np.tile(self._lights, (count, 1, 1)))

    def render(
        self, views: Views, looks: Looks, rgb: Array, depth_m: Array | None = None, labels: Array | None = None
    ) -> None:
        """Draw into the caller's contiguous arrays, top row first.

        rgb: (N, H, W, 3) uint8. depth_m: (N, H, W) float32 along the optical axis, 0 = nothing there.
        labels: (N, H, W) int32.

        Arrays on the current CUDA device are drawn there, in the order of its default stream.
        """
        count, shape = len(rgb), tuple(rgb.shape)
        # The kernels check no bounds, so a wrong shape must not reach them.
        if any(len(array) != count for array in (*views, *looks)) or shape[3:] != (3,):
            raise ValueError(f"rgb must be (N, H, W, 3) with one image per view and look, but is {shape}.")
        for layer in (depth_m, labels):
            if layer is not None and tuple(layer.shape) != shape[:3]:
                raise ValueError(f"depth_m and labels must have the shape {shape[:3]}.")
            if layer is not None and on_gpu(layer) != on_gpu(rgb):
                raise ValueError("rgb, depth_m and labels must all be numpy arrays, or all be on the GPU.")
        shots = shots_of(views, looks)
        if on_gpu(rgb):
            self._gpu.draw(shots, rgb, depth_m, labels)
            return
        arguments = (
            self._geometry,
            self._textures,
            shots,
            self._clip_m,
            self._face_labels,
            rgb,
            np.empty((0, 0, 0), np.float32) if depth_m is None else depth_m,
            np.empty((0, 0, 0), np.int32) if labels is None else labels,
        )
        in_turns(lambda first, stride: draw_images(first, stride, *arguments), count)

    @functools.cached_property
    def _gpu(self) -> "GpuRasteriser":
        from real2sim.sim.render.gpu import GpuRasteriser

        return GpuRasteriser(self._geometry, self._textures, self._clip_m, self._face_labels)
