"""A rollout buffer whose observations stay on the device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer
from torch import Tensor

from real2sim.models.device import moved


class DeviceBuffer(DictRolloutBuffer):
    """SB3's own keeps images in numpy, allocates them anew for each rollout, and copies them to flatten them.

    Here it keeps only the rest. `observed` has a row for each step of each environment.
    """

    def __init__(self, steps: int, observation_space: spaces.Dict, *arguments: Any, **keywords: Any) -> None:
        super().__init__(steps, spaces.Dict(), *arguments, **keywords)
        self.observed: dict[str, Tensor] = {}

    def add(self, observation: dict[str, Tensor], *rest: Any) -> None:  # type: ignore[override]
        for key, rows in observation.items():
            if key not in self.observed:
                self.observed[key] = rows.new_empty((self.buffer_size * self.n_envs, *rows.shape[1:]))
            self.observed[key][self.pos * self.n_envs : (self.pos + 1) * self.n_envs] = rows
        super().add({}, *rest)

    def get(self, batch_size: int) -> Iterator[dict[str, Tensor]]:  # type: ignore[override]
        """The observations, and "actions", "log_probs", "advantages" and "returns"."""
        names = "actions", "log_probs", "advantages", "returns"
        columns = self.observed | {name: moved(getattr(self, name), self.device).flatten(0, 1) for name in names}
        order = np.random.permutation(self.buffer_size * self.n_envs)  # noqa: NPY002 - As in SB3, and `reseed` seeds it.
        for picks in moved(order, self.device).split(batch_size):
            yield {key: torch.index_select(rows, 0, picks) for key, rows in columns.items()}
