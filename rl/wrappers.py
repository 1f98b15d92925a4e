"""The translator in front of any Gymnasium environment or SB3 VecEnv."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.vector.utils import concatenate, create_empty_array
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from real2sim.models.generators import Domain
from real2sim.models.translator import Translator
from real2sim.rl.observations import ObservationTranslator

_TERMINAL = "terminal_observation"


class TranslateObservation(gymnasium.ObservationWrapper, gymnasium.utils.RecordConstructorArgs):
    """Translates an environment's images, which come out at the translator's size, as `real2sim translate` makes them.

    :param env: it observes a uint8 Box of (H, W, 3) or (3, H, W), or a Dict with some.
    :param translator: a Translator, or its folder.
    :param to: real makes a simulator look like the camera, and sim makes the camera look like the simulator.
    :param keys: the Dict's images to translate. By default all of them.
    :param depth_key: where the Dict has depth in metres, for an RGB-D translator.
    """

    def __init__(
        self,
        env: gymnasium.Env,
        translator: Translator | Path | str,
        *,
        to: Domain,
        keys: Sequence[str] | None = None,
        depth_key: str = "depth_m",
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, translator=translator, to=to, keys=keys, depth_key=depth_key, _disable_deepcopy=True
        )
        gymnasium.ObservationWrapper.__init__(self, env)
        self._translate = ObservationTranslator(env.observation_space, translator, to, keys, depth_key)
        self.observation_space = self._translate.space

    def observation(self, observation: Any) -> Any:
        return self._translate([observation])[0]


class VecTranslateObservation(VecEnvWrapper):
    """TranslateObservation for a VecEnv. A step's images, with those of episodes that ended, form one batch."""

    def __init__(
        self,
        venv: VecEnv,
        translator: Translator | Path | str,
        *,
        to: Domain,
        keys: Sequence[str] | None = None,
        depth_key: str = "depth_m",
    ) -> None:
        self._translate = ObservationTranslator(venv.observation_space, translator, to, keys, depth_key)
        super().__init__(venv, self._translate.space)

    def _translated(self, batch: Any, terminal: list[Any]) -> tuple[Any, list[Any]]:
        count, space = self.num_envs, self.observation_space
        rows = [{key: batch[key][row] for key in batch} for row in range(count)] if isinstance(batch, dict) else batch
        translated = self._translate([*rows, *terminal])
        empty: Any = create_empty_array(space, count)
        return concatenate(space, translated[:count], empty), translated[count:]

    def reset(self) -> VecEnvObs:
        batch, self.reset_infos = self.venv.reset(), self.venv.reset_infos
        return self._translated(batch, [])[0]

    def step_wait(self) -> VecEnvStepReturn:
        batch, rewards, dones, infos = self.venv.step_wait()
        ended = [info for info in infos if _TERMINAL in info]
        batch, terminal = self._translated(batch, [info[_TERMINAL] for info in ended])
        for info, observation in zip(ended, terminal, strict=True):
            info[_TERMINAL] = observation
        return batch, rewards, dones, infos
