"""Task 4 of insertion, with our physics, reward and camera mounts, and MuJoCo's OpenGL for the pictures."""

from typing import Any

import numpy as np
from opengl_drawing import Poser, TunedRenderer, plain_model

from real2sim.sim.gym_env import SceneEnv


class OpenGLEnv(SceneEnv):
    """Its looks have the task's random colours, but not its textures or lights. That makes it easier to learn."""

    def __init__(self) -> None:
        super().__init__("insertion", task=4)
        self._model, image = plain_model(self.scene), self.scene.image
        self._renderer, self._poser = TunedRenderer(self._model, image.width, image.height), Poser(self._model)
        self._data, self._rgb = self._poser.resting(), np.empty((image.height, image.width, 3), np.uint8)

    def _observe(self) -> Any:
        simulator = self._simulator
        materials = simulator.look_sampler.renderer.surface_material
        self._model.mat_rgba[materials, :3] = simulator.looks.surfaces[0, :, :3]
        self._renderer.render(self._poser.pose(self._data, simulator.views(), 0), self._rgb, None)
        return self._rgb[::-1].copy()

    def close(self) -> None:
        self._renderer.close()
