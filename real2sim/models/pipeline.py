"""From a camera frame to an action: prepare, translate, act."""

from collections.abc import Mapping
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from real2sim.core.devices import Decision, Frame, RobotState
from real2sim.core.errors import InputError
from real2sim.core.launch import DeviceName
from real2sim.models.actors import Actor
from real2sim.models.checkpoint import PolicySpec, load_weights, read_spec
from real2sim.models.device import all_moved, choose_device
from real2sim.models.frozen import frozen, torch_threads
from real2sim.models.generators import SmallGenerator
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import as_arrays, encode, fast_math
from real2sim.models.translator import Translator


class Pipeline:
    """A policy, and the translator in front of it if there is one. Models that do not belong together are refused."""

    def __init__(self, policy: Path | str, translator: Path | str | None, device: DeviceName = "cpu") -> None:
        self.folder, self.device = Path(policy), choose_device(device)
        self._on_gpu = self.device.type == "cuda"
        self.spec, sha256 = read_spec(self.folder, PolicySpec)
        self.scene = self.spec.scene
        self.actor = Actor(self.scene, self.spec.network)
        load_weights(self.folder, sha256, self.actor)
        self.actor.to(self.device)
        self.translator = Translator.load(translator).on(self.device) if translator else None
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
        self._live = self._for_one_image()

    @property
    def _is_small(self) -> bool:
        """A reference generator is nearly all arithmetic, which torch shares among the cores."""
        return not self.translator or isinstance(self.translator.generators.real_to_sim, SmallGenerator)

    @torch.inference_mode()
    def _for_one_image(self) -> "Pipeline":
        """This pipeline, on a CPU with frozen networks. They have run once, so that no step waits for a compiler."""
        live, image = copy(self), self.scene.image
        blank = {"rgb": torch.zeros(1, image.height, image.width, 3, dtype=torch.uint8)}
        blank["depth_m"] = torch.zeros(1, image.height, image.width)
        blank = all_moved(blank | {"robot": torch.zeros(1, self.scene.skill.sense_size)}, self.device)
        if not self._on_gpu:
            live.actor = frozen(self.actor)
            if self.translator and self._is_small:
                live.translator = replace(self.translator, generators=frozen(self.translator.generators))
        with torch_threads(1):
            if self._on_gpu or self._is_small:
                live.see(blank)
            live.act(blank)
        return live

    def see(self, prepared: dict[str, Tensor]) -> tuple[dict[str, Tensor], Tensor | None]:
        """The stored images that the policy is given, and (N,) whether each shows the target, if that is checked.

        The live loop and an export both run this, and then `act`.
        """
        with fast_math(self.device) if self._on_gpu else nullcontext():
            return self.translator.generators.look(prepared) if self.translator else (prepared, None)

    def act(self, images: Mapping[str, Tensor]) -> Tensor:
        """(N, action_size) in [-1, 1], for stored images that need no translation, and any senses under "robot"."""
        senses = images["robot"] if self.scene.skill.sense_size else None
        return self.actor(encode(images, self.scene.image), senses).clamp_(-1, 1)

    @torch.no_grad()
    def actions(self, images: Mapping[str, np.ndarray | Tensor]) -> np.ndarray:
        """`act`, for images that are anywhere."""
        return self.act(all_moved(images, self.device)).cpu().numpy()

    @torch.inference_mode()
    def __call__(self, frame: Frame, state: RobotState | None = None) -> Decision:
        """With no robot, the policy is told of one that rests at the start."""
        skill = self.scene.skill
        senses = all_moved({"robot": skill.senses(state or skill.resting_state())[None]}, self.device)
        # Every operation would wait for a second thread, and on a busy machine a step would take ten times as long.
        with torch_threads(1) if self._is_small else nullcontext():
            prepared = self.preparation(frame)
            seen, shown = self._live.see(all_moved(prepared, self.device))
            results = as_arrays(seen | {"action": self._live.act(seen | senses)})
        return Decision(
            results["action"][0],
            prepared["rgb"][0],
            results["rgb"][0],
            results["depth_m"][0] if "depth_m" in results else None,
            None if shown is None else bool(shown[0]),
        )
