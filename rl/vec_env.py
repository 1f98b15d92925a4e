"""One SB3 `VecEnv` for any weighted mix of the tasks."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.core.skill import Objects
from real2sim.models.device import CPU, all_moved
from real2sim.models.holes import fill_in_place
from real2sim.models.tensors import as_arrays
from real2sim.models.translator import Translator
from real2sim.rl.blocking import BlockedViews
from real2sim.rl.drawing import allocator
from real2sim.rl.mix import assign_tasks
from real2sim.rl.translated import TranslatedTasks
from real2sim.sim.gym_env import action_space, observed_spaces
from real2sim.sim.simulator import EVERY, Simulator
from real2sim.sim.tasks import TRANSLATED_TASKS


class TaskMixEnv(VecEnv):
    """All environments live in one batched simulator. Each keeps one task.

    Observations are dicts: "rgb", in an RGB-D scene "depth_m" with its holes filled, and "robot" if the
    policy senses or remembers anything.

    An ended episode's info has "task", "is_success", "is_clean" and "episode". Only one that ran out of steps has a
    "terminal_observation", since no learner needs the picture after a success.

    :param translator: for tasks 5-7. A scene with two cameras needs one for each.
    :param objects: which of a grasp scene's sets to draw from.
    :param privileged: also observe "state", "teacher" and "stakes". No real robot could, so an actor must not.
    :param restless: give two in three environments of each task a new look and camera mount in every step, so that
        a policy without memory meets many more of them. No error lasts in such an episode, which makes it easier:
        its info says "restless", and it should not be scored.
    :param device: observe torch tensors there, in place of numpy arrays. Frames are drawn and translated there too.
    """

    render_mode = None

    def __init__(
        self,
        scene: Scene,
        task_weights: Mapping[int, float],
        environments: int,
        translator: Translator | Sequence[Translator] | None = None,
        *,
        objects: Objects = "task",
        privileged: bool = False,
        restless: bool = False,
        seed: int | None = None,
        device: torch.device | None = None,
    ) -> None:
        self._device, self._gives_arrays = device or CPU, device is None
        self.tasks = assign_tasks(task_weights, environments)
        self._translated = []
        if needy := [task for task in TRANSLATED_TASKS if task in task_weights]:
            translators = [translator] if isinstance(translator, Translator) else translator or ()
            if len(translators) != len(scene.cameras):
                raise InputError(
                    f"Task {needy[0]} needs a translator for each camera. Give --translator, or use tasks 1 to 4 only."
                )
            for one, view in zip(translators, scene.by_camera(), strict=True):
                one.require_fit(view)
                self._translated.append(TranslatedTasks(one, view, self._device))
        self.simulator = Simulator(scene.with_objects(objects), self.tasks.tolist(), seed, allocator(self._device))
        self._privileged = privileged
        rank_in_task = np.arange(environments) - np.searchsorted(self.tasks, self.tasks)
        self._restless = restless & (rank_in_task % 3 > 0)
        self._returns = np.zeros(environments)
        self._blocking = BlockedViews(scene, self.simulator.views()) if scene.memory_steps else None
        observed = observed_spaces(scene)
        if self._blocking:
            observed["robot"] = spaces.Box(-np.inf, np.inf, (scene.sense_size,), np.float32)
        if privileged:
            observed["state"] = spaces.Box(
                -np.inf, np.inf, self.simulator.true_state(self.simulator.views()).shape[1:], np.float32
            )
            observed["teacher"] = action_space(scene)
            observed["stakes"] = spaces.Box(0, np.inf, (1,), np.float32)
        super().__init__(environments, spaces.Dict(dict(observed)), action_space(scene))

    def _observe(self, indices: np.ndarray | slice = EVERY) -> dict[str, Any]:
        """Of EVERY episode once in each step. Others are last looks, which nothing blocks."""
        simulator, height = self.simulator, self.simulator.scene.image.height
        views, recalled = simulator.views(indices), None
        if self._blocking:
            tip_m = simulator.world.robot_state().tip_m
            views = self._blocking.next_views(views, tip_m, simulator.rng) if indices is EVERY else views
            recalled = self._blocking.memory.senses(tip_m)[indices]
        observation = simulator.observe(indices, views)
        if recalled is not None:
            observation["robot"] = np.hstack([observation.get("robot", recalled[:, :0]), recalled])
        observation = all_moved(observation, self._device)
        if "depth_m" in observation:
            fill_in_place(observation["depth_m"])
        for camera, translated in enumerate(self._translated):
            images = {key: observation[key][:, camera * height :][:, :height] for key in observation if key != "robot"}
            translated.apply(images, self.tasks[indices], simulator.rng)
        if self._privileged:
            privileged = {
                "state": simulator.true_state(views, indices),
                "teacher": simulator.coach.teacher_actions()[indices].astype(np.float32),
                "stakes": simulator.coach.stakes()[indices, None].astype(np.float32),
            }
            observation |= all_moved(privileged, self._device)
        return as_arrays(observation) if self._gives_arrays else observation

    def reset(self) -> dict[str, Any]:
        if self._seeds[0] is not None:
            self.simulator.rng = np.random.default_rng(self._seeds[0])
        self._reset_seeds()
        self._restart(np.arange(self.num_envs))
        return self._observe()

    def _restart(self, indices: np.ndarray) -> None:
        self.simulator.reset(indices)
        self._returns[indices] = 0
        if self._blocking:
            self._blocking.memory.forget(indices)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions
        if self._blocking:
            self._blocking.memory.last_action[:] = np.clip(actions, -1, 1)

    def step_wait(self) -> tuple[dict[str, Any], np.ndarray, np.ndarray, list[dict[str, Any]]]:
        outcome = self.simulator.step(self._actions)
        self._returns += outcome.reward
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        ended, timed_out = np.flatnonzero(outcome.done), np.flatnonzero(outcome.timed_out)
        for index in ended:
            infos[index] = {
                "task": int(self.tasks[index]),
                "restless": bool(self._restless[index]),
                "is_success": bool(outcome.success[index]),
                "is_clean": bool(outcome.clean[index]),
                "episode": {"r": float(self._returns[index]), "l": int(self.simulator.steps[index])},
                "TimeLimit.truncated": bool(outcome.timed_out[index]),
            }
        if len(timed_out):
            last = self._observe(timed_out)
            for row, index in enumerate(timed_out):
                infos[index]["terminal_observation"] = {key: value[row] for key, value in last.items()}
        if len(ended):
            self._restart(ended)
        if self._restless.any():
            self.simulator.restyle(np.flatnonzero(self._restless))
        return self._observe(), outcome.reward.astype(np.float32), outcome.done, infos

    def close(self) -> None:
        """There is no process or window to close."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise NotImplementedError("The environments share one simulator, and have no attributes of their own.")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        raise NotImplementedError("The environments share one simulator, and have no methods of their own.")

    def env_is_wrapped(self, wrapper_class: type[gymnasium.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
