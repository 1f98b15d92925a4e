"""Draws states with MuJoCo's own renderer. It runs as a program, since OSMesa and torch each bring an LLVM.

Usage: opengl_reference.py MODEL.xml QPOS.npy WIDTH HEIGHT OUT.npz. It exits with 77 where there is no OpenGL.
"""

import sys

import numpy as np

NO_OPENGL = 77

if __name__ == "__main__":
    model_path, qpos_path, width, height, out = sys.argv[1:]
    try:
        import mujoco

        mujoco.GLContext(16, 16).make_current()
    except (ImportError, AttributeError, RuntimeError):
        sys.exit(NO_OPENGL)
    model = mujoco.MjModel.from_xml_path(model_path)
    model.vis.quality.offsamples = 0
    data, pictures = mujoco.MjData(model), {"rgb": [], "depth_m": [], "geom": []}
    with mujoco.Renderer(model, int(height), int(width)) as renderer:
        for data.qpos in np.load(qpos_path):
            mujoco.mj_forward(model, data)
            renderer.update_scene(data, 0)
            renderer.scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
            pictures["rgb"].append(renderer.render())
            renderer.enable_depth_rendering()
            pictures["depth_m"].append(renderer.render())
            renderer.enable_segmentation_rendering()
            pictures["geom"].append(renderer.render()[..., 0])
            renderer.disable_segmentation_rendering()
    np.savez(out, **pictures)
