"""MuJoCo's own renderer. It runs in its own process, since OSMesa and torch each bring an LLVM.

Usage: opengl_peer.py SECONDS stock|fastest. It prints frames per second.
"""

import os
import sys
import time
from typing import cast

os.environ.setdefault("MUJOCO_GL", "osmesa")

import mujoco
import numpy as np

from real2sim.core.insertion import Insertion
from real2sim.sim.model import mjcf_with_camera
from real2sim.sim.scenes import load_scene


def frames_per_second(seconds: float, *, fastest: bool) -> float:
    scene = load_scene("insertion")
    skill = cast(Insertion, scene.insertion)
    model = mujoco.MjModel.from_xml_string(mjcf_with_camera(scene))
    if fastest:
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        model.vis.quality.numquads = model.vis.quality.numstacks = 1  # No needless triangles on flat faces.
    model.geom("shell").group = 3
    data, rng, frames = mujoco.MjData(model), np.random.default_rng(0), 0
    with mujoco.Renderer(model, scene.image.height, scene.image.width, max_geom=model.ngeom) as renderer:
        if fastest:
            renderer.scene.flags[:] = False
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = True
        renderer.render()
        started_s = time.perf_counter()
        while (elapsed_s := time.perf_counter() - started_s) < seconds:
            for data.qpos in skill.random_starts_m(rng, 16):
                mujoco.mj_kinematics(model, data)
                mujoco.mj_camlight(model, data)
                renderer.update_scene(data, 0)
                renderer.render()
                frames += 1
    return frames / elapsed_s


if __name__ == "__main__":
    print(frames_per_second(float(sys.argv[1]), fastest=sys.argv[2] == "fastest"))
