"""Runs the GPU path on a machine that has no GPU. It is a program, since numba reads its settings once.

`simulate OUT` draws `pictures` in numba's CUDA simulator. `compile` builds every kernel for an H100, with the types of
the arguments that it is launched with, since the simulator accepts code that the compiler refuses.
"""

import sys
from pathlib import Path
from types import SimpleNamespace

import mujoco
import numpy as np

from real2sim.sim.depth_sensor import measured
from real2sim.sim.model import body_poses
from real2sim.sim.render.layout import Views
from real2sim.sim.render.renderer import Renderer
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator

ZOO = Path(__file__).with_name("zoo.xml")


class OnCard(np.ndarray):
    """Says that it is on the GPU."""

    __cuda_array_interface__ = None


def views_of(model, qpos, intrinsics_px):
    data, poses, cameras = mujoco.MjData(model), [], []
    for data.qpos in qpos:
        mujoco.mj_forward(model, data)
        poses.append(body_poses(data))
        cameras.append(np.eye(4))
        cameras[-1][:3] = np.c_[data.cam_xmat[0].reshape(3, 3) * [1, -1, -1], data.cam_xpos[0]]
    return Views(np.array(poses), np.array(cameras), np.tile(np.array(intrinsics_px, float), (len(qpos), 1)))


def layers(empty, *shape):
    return empty((*shape, 3), np.uint8), empty(shape, np.float32), empty(shape, np.int32)


def pictures(empty, size_px, repeats=1):
    """Both scenes, plain and with task 4's textures and depth noise, and the zoo: arrays by name."""
    drawn = {}
    for name in ("insertion", "grasp"):
        scene = load_scene(name)
        shrink = size_px / scene.image.width
        scene = scene.model_copy(update={"image": scene.image.model_copy(update={"width": size_px, "height": size_px})})
        simulator = Simulator(scene, [2, 4] * repeats, seed=0, empty=empty)
        views, labels = simulator.views(), empty((2 * repeats, size_px, size_px), np.int32)
        views.intrinsics_px[:] = [*views.intrinsics_px[0, :2] * shrink, size_px / 2, size_px / 2]
        frames = simulator.render(views=views, parts=labels) | {"labels": labels}
        drawn |= {f"{name} {layer}": array for layer, array in frames.items()}
    model = mujoco.MjModel.from_xml_path(str(ZOO))
    model.vis.quality.numslices, model.vis.quality.numstacks = 8, 4
    renderer, (rgb, depth_m, labels) = Renderer(model), layers(empty, 1, size_px, size_px + 7)
    views = views_of(model, [[0.8, 0.15]], [size_px * 1.2, size_px * 1.3, size_px / 2, size_px / 2])
    for shift_m in (0.1, -0.1):  # The second picture must keep nothing of the first.
        views.camera_to_world[:, 0, 3] += shift_m
        renderer.render(views, renderer.model_looks(1), rgb, depth_m, labels)
    sensed_m = measured(depth_m, np.random.default_rng(0), scene)
    return drawn | {"zoo rgb": rgb, "zoo depth_m": depth_m, "zoo labels": labels, "sensed depth_m": sensed_m}


def on_card(shape, dtype):
    return np.full(shape, 77, dtype).view(OnCard)


def simulate(out):
    from numba import cuda

    from real2sim.sim.render import device, gpu

    cuda.as_cuda_array = np.asarray  # The simulator has none, and takes numpy arrays.
    device._BLOCK, device._LEAST_BLOCKS, gpu._MOST_WARPS = 32, 1, 2  # Each of its threads is one of Python's.
    gpu._SCRATCH_BYTES = 200_000  # Two insertion frames at a time, and one of grasping.
    np.savez(out, **pictures(on_card, 24))


def compile_kernels():
    from numba import cuda

    from real2sim.sim.render import device

    class Stored(np.ndarray):
        def copy_to_device(self, values):
            self[:] = values

    launched = {}
    card = SimpleNamespace(compute_capability=(9, 0))
    cuda.dispatcher.get_current_device = lambda: card
    device.launch = lambda kernel, _, *arguments: launched.setdefault(kernel, arguments)
    cuda.as_cuda_array = cuda.to_device = np.asarray
    cuda.device_array = lambda shape, dtype: np.empty(shape, dtype).view(Stored)
    pictures(on_card, 8)
    for kernel, arguments in launched.items():
        types = tuple(map(cuda.typing.typeof.typeof, arguments))
        ptx, _ = cuda.compile_ptx(kernel.py_func, types, device=False, cc=(9, 0))
        Path(f"{kernel.__name__}.ptx").write_text(ptx)


if __name__ == "__main__":
    {"simulate": simulate, "compile": compile_kernels}[sys.argv[1]](*sys.argv[2:])
