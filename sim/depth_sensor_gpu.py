"""The depth sensor on the GPU: a thread for each row runs the CPU's own function."""

import functools

import numpy as np

from real2sim.sim.depth_sensor import measure_row, noise_fields
from real2sim.sim.render.device import Workspace, borrow, cuda, gpu_kernel, launch
from real2sim.sim.render.layout import Array


@gpu_kernel
def measure_rows(exact_m: Array, out_m: Array, fields: Array, sensors: Array) -> None:
    thread, height = cuda.grid(1), exact_m.shape[1]
    frame = thread // height
    if frame < len(exact_m):
        measure_row(exact_m[frame], out_m[frame], thread % height, fields, sensors[frame])


@functools.cache
def _kept(height: int, width: int) -> tuple[Array, Workspace]:
    return cuda.to_device(noise_fields(height, width)), Workspace()


def measure_on_gpu(exact_m: Array, out_m: Array, sensors: np.ndarray) -> None:
    count, height, width = exact_m.shape
    if count:
        fields, workspace = _kept(height, width)
        frames = borrow(exact_m, np.float32, "depth_m"), borrow(out_m, np.float32, "depth_m")
        launch(measure_rows, count * height, *frames, fields, workspace.upload("sensors", sensors))
