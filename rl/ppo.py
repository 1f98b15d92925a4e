"""SB3's PPO, with two more losses from what only the simulator knows."""

import math
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from torch import Tensor

from real2sim.core.launch import rank_count
from real2sim.models.checkpoint import PolicySpec
from real2sim.models.optimizers import checked_losses, descend, muon_and_adam, warm_then_decay
from real2sim.models.replay import Replayed
from real2sim.rl.buffer import DeviceBuffer
from real2sim.rl.policy import AsymmetricPolicy
from real2sim.rl.scaled_rewards import ScaledRewards
from real2sim.rl.vec_env import TaskMixEnv

ROLLOUT_STEPS = 16
_GAMMA = 0.9
_CLIP_RANGE = 0.2
# The reward's gradient is far noisier than the teacher's, and more of it costs the last tenths of a millimetre.
_LOSS_WEIGHTS = {"policy": 0.05, "value": 0.5, "teacher": 2.0, "pose": 8.0}


class GuidedPPO(PPO):
    """The actor also learns to copy a teacher that knows the true state, and to estimate that state.

    Each rank has its own environments, and its share of every minibatch.
    """

    policy: AsymmetricPolicy  # type: ignore[assignment]
    env: ScaledRewards
    rollout_buffer: DeviceBuffer

    def __init__(self, env: TaskMixEnv, spec: PolicySpec, device: torch.device) -> None:
        super().__init__(
            AsymmetricPolicy,  # type: ignore[arg-type]
            ScaledRewards(env, _GAMMA, lambda observed: self.policy.predict_values(observed)),
            n_steps=ROLLOUT_STEPS,
            batch_size=ROLLOUT_STEPS,  # Unused. SB3 would warn of a minibatch that does not divide the rollout.
            n_epochs=2,
            gamma=_GAMMA,
            gae_lambda=0.7,
            rollout_buffer_class=DeviceBuffer,
            policy_kwargs={
                "scene": spec.scene,
                "network": spec.network,
                "pose_size": env.simulator.pose_size,
                "exploration": env.simulator.coach.exploration,
            },
            device=device,
        )
        self.set_logger(Logger(None, []))
        self._spec = spec
        self.optimizers = muon_and_adam(self.policy)
        self.losses: dict[str, float] = {}
        self._update = self._updated if rank_count() > 1 else Replayed(self._updated)  # Ranks wait for each other.

    @staticmethod
    def _wrap_env(env: Any, *_: Any, **__: Any) -> Any:
        """SB3 would transpose every image to channels-first, and the network runs channels-last."""
        return env

    def _update_info_buffer(self, *_: Any, **__: Any) -> None:
        """SB3 would look through every environment's info, for a log that is not written."""

    @property
    def steps(self) -> int:
        """Of all ranks together."""
        return self.num_timesteps * rank_count()

    def train(self) -> None:
        fraction_done = (self.steps - self.n_steps * self._spec.environments) / self._spec.steps
        learning_rate = torch.full((), self._spec.learning_rate * warm_then_decay(fraction_done), device=self.device)
        self.policy.set_training_mode(True)
        for _ in range(self.n_epochs):
            for batch in self.rollout_buffer.get(math.ceil(self._spec.minibatch / rank_count())):
                losses = self._update(batch | {"learning_rate": learning_rate})
        self.policy.update_normalizers(self.rollout_buffer.observed)
        self.losses = checked_losses(losses, self.policy, self.steps)

    def _updated(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Makes one update, and returns the losses before it."""
        losses = self._losses(batch)
        total = torch.stack([_LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()
        descend(self.optimizers, total, batch["learning_rate"])
        return {name: loss.detach() for name, loss in losses.items()}

    def _losses(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        (actions, pose), advantages = self.policy.look(batch), batch["advantages"]
        advantages = (advantages - advantages.mean()) / (advantages.std(correction=0) + 1e-8)
        ratio = (actions.log_prob(batch["actions"]).sum(dim=1) - batch["log_probs"]).clamp(max=2).exp()
        clipped = ratio.clamp(1 - _CLIP_RANGE, 1 + _CLIP_RANGE)
        return {
            "policy": -torch.min(advantages * ratio, advantages * clipped).mean(),
            "value": (self.policy.predict_values(batch)[:, 0] - batch["returns"]).square().mean(),
            "teacher": ((actions.loc - batch["teacher"]).abs() * batch["stakes"]).mean(),
            "pose": ((pose - batch["state"][:, : pose.shape[1]]).abs() * batch["stakes"].sqrt()).mean(),
        }
