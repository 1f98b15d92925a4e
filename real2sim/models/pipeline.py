"""From a camera frame to an action: prepare, translate, act."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from real2sim.core.devices import Decision, Frame, RobotState
from real2sim.core.errors import InputError
from real2sim.models.actors import Actor
from real2sim.models.checkpoint import PolicySpec, load_weights, read_spec
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import as_tensors, encode
from real2sim.models.translator import Translator


class Pipeline:
    """A policy, and the translator in front of it if there is one. Models that do not belong together are refused."""

    def __init__(self, policy: Path | str, translator: Path | str | None) -> None:
        self.folder = Path(policy)
        self.spec, sha256 = read_spec(self.folder, PolicySpec)
        self.scene = self.spec.scene
        self.actor = Actor(self.scene, self.spec.network)
        load_weights(self.folder, sha256, self.actor)
        self.translator = Translator.load(translator) if translator else None
        self.preparation = Preparation.for_scene(self.scene)
        if self.translator:
            self.translator.require_fit(self.scene)
            if self.translator.spec.scene is None and self.translator.sha256 != self.spec.translator_sha256:
                raise InputError(
                    f"The translator in {translator} was made from two folders or imported, with no scene, and the "
                    f"policy in {policy} was not trained with it. Train the policy with it, or give another "
                    "--translator."
                )
            self.preparation = self.translator.spec.preparation

    def see(self, prepared: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor | None]:
        """The stored images that the policy is given, and (N,) whether each shows the target, if that is checked.

        The live loop and an export both run this, and then `act`.
        """
        return self.translator.generators.look(prepared) if self.translator else (prepared, None)

    def act(self, images: Mapping[str, Tensor]) -> Tensor:
        """(N, action_size) in [-1, 1], for stored images that need no translation, and any senses under "robot"."""
        senses = images["robot"] if self.scene.skill.sense_size else None
        return self.actor(encode(images, self.scene.image), senses).clamp_(-1, 1)

    @torch.no_grad()
    def actions(self, images: Mapping[str, np.ndarray]) -> np.ndarray:
        """`act`, for arrays."""
        return self.act(as_tensors(images)).numpy()

    @torch.no_grad()
    def __call__(self, frame: Frame, state: RobotState | None = None) -> Decision:
        """With no robot, the policy is told of one that rests at the start."""
        prepared, skill = self.preparation(frame), self.scene.skill
        seen, shown = self.see(as_tensors(prepared))
        senses = torch.from_numpy(skill.senses(state or skill.resting_state())[None])
        return Decision(
            self.act(seen | {"robot": senses}).numpy()[0],
            prepared["rgb"][0],
            seen["rgb"].numpy()[0],
            seen["depth_m"].numpy()[0] if "depth_m" in seen else None,
            None if shown is None else bool(shown[0]),
        )
