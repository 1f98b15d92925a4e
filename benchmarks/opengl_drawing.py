"""The simulator's states, drawn by MuJoCo's OpenGL renderer. Set MUJOCO_GL before this is imported."""

import mujoco
import numpy as np

from real2sim.core.scene import Part, Scene
from real2sim.sim.model import material_parts, mjcf_with_camera
from real2sim.sim.render.layout import Views
from real2sim.sim.shapes import Geom, drawn_geoms, geom_to_body

_ROUND = Geom.mjGEOM_SPHERE, Geom.mjGEOM_ELLIPSOID, Geom.mjGEOM_CAPSULE


def plain_model(scene: Scene) -> mujoco.MjModel:
    """With the scene's camera, and without the cover, which only task 1 draws."""
    model = mujoco.MjModel.from_xml_string(mjcf_with_camera(scene))
    model.geom_group[material_parts(scene, model, model.geom_matid) == Part.COVER] = 3
    return model


class Poser:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._geom_to_body = model, np.tile(np.eye(4), (model.ngeom, 1, 1))
        for geom, pose in enumerate(self._geom_to_body):
            pose[:3, :3], pose[:3, 3] = geom_to_body(model, geom)

    def pose(self, data: mujoco.MjData, views: Views, index: int) -> mujoco.MjData:
        """Put the geoms and the camera of `data` where one of the views has them."""
        geoms = views.body_to_world[index, self._model.geom_bodyid] @ self._geom_to_body
        camera = views.camera_to_world[index]
        data.geom_xpos[:], data.geom_xmat[:] = geoms[:, :3, 3], geoms[:, :3, :3].reshape(-1, 9)
        data.cam_xpos[0], data.cam_xmat[0] = camera[:3, 3], (camera[:3, :3] * [1, -1, -1]).ravel()  # MuJoCo's y is up.
        return data

    def resting(self) -> mujoco.MjData:
        data = mujoco.MjData(self._model)
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_camlight(self._model, data)
        return data


class TunedRenderer:
    """No multisampling, shadows or effects, and one pass for colour and depth, where mujoco.Renderer takes two.

    Its pictures are left as OpenGL gives them: the bottom row first, and depth not in metres.
    """

    def __init__(self, model: mujoco.MjModel, width: int, height: int) -> None:
        model.vis.quality.offsamples = model.vis.quality.shadowsize = 0
        model.vis.quality.numquads = 1  # No needless triangles on flat faces, or on cylinders. One stack draws no caps.
        if not np.isin(model.geom_type[drawn_geoms(model)], list(map(int, _ROUND))).any():
            model.vis.quality.numstacks = 2
        self._model, self._gl = model, mujoco.GLContext(width, height)
        self._gl.make_current()
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene, self._camera, self._option = (
            mujoco.MjvScene(model, model.ngeom),
            mujoco.MjvCamera(),
            mujoco.MjvOption(),
        )
        self._camera.type, self._camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        self._option.sitegroup[:] = False
        self._scene.flags[:] = False
        self._scene.flags[mujoco.mjtRndFlag.mjRND_CULL_FACE] = True
        self._viewport = mujoco.MjrRect(0, 0, width, height)

    def render(self, data: mujoco.MjData, rgb: np.ndarray, depth: np.ndarray | None) -> None:
        mujoco.mjv_updateScene(
            self._model, data, self._option, None, self._camera, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        mujoco.mjr_render(self._viewport, self._scene, self._context)
        mujoco.mjr_readPixels(rgb, depth, self._viewport, self._context)

    def close(self) -> None:
        self._context.free()
        del self._gl  # It frees itself, which fails once Python is shutting down.
