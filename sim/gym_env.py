"""One episode at a time, as a Gymnasium environment."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator
from real2sim.sim.tasks import TRANSLATED_TASKS


def observed_spaces(scene: Scene) -> dict[str, spaces.Box]:
    """The spaces of what `Simulator.observe` returns, for one environment."""
    shape = len(scene.cameras) * scene.image.height, scene.image.width
    images: dict[str, spaces.Box] = {"rgb": spaces.Box(0, 255, (*shape, 3), np.uint8)}
    if scene.image.has_depth:
        images["depth_m"] = spaces.Box(0, np.finfo(np.float32).max, shape, np.float32)
    if scene.skill.sense_size:
        images["robot"] = spaces.Box(-4, 4, (scene.skill.sense_size,), np.float32)
    return images


def action_space(scene: Scene) -> spaces.Box:
    return spaces.Box(-1, 1, (scene.skill.action_size,), np.float32)


class SceneEnv(gymnasium.Env):
    """The observation is a dict of "rgb", "depth_m" and "robot", as far as the scene has them, or else the image."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 - Gymnasium reads it from the class.

    def __init__(self, scene: str | Path = "insertion", task: int = 2, render_mode: str | None = None) -> None:
        if task in TRANSLATED_TASKS:
            raise InputError(f"Task {task} needs a translator. Use real2sim.rl.vec_env.TaskMixEnv for it.")
        self.scene = load_scene(scene)
        self.metadata = self.metadata | {"render_fps": self.scene.control_hz}
        self.render_mode = render_mode
        self._simulator = Simulator(self.scene, [task])
        images = observed_spaces(self.scene)
        self.observation_space = spaces.Dict(dict(images)) if len(images) > 1 else images["rgb"]
        self.action_space = action_space(self.scene)

    def _observe(self) -> Any:
        images = {key: batch[0] for key, batch in self._simulator.observe().items()}
        return images if len(images) > 1 else images["rgb"]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.rng = self.np_random
        self._simulator.reset(np.array([0]))
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, success, clean, timed_out = (column.item() for column in self._simulator.step(np.asarray(action)[None]))
        info = {
            "is_success": success,
            "is_clean": clean,
            "force_n": self._simulator.world.robot_state().force_n[0].copy(),
        }
        return self._observe(), reward, success, timed_out, info

    def render(self) -> Any:
        return self._simulator.render(looks=self._simulator.looks)["rgb"][0] if self.render_mode else None
