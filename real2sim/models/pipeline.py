"""From a camera frame to an action: prepare, translate, act."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from real2sim.core.devices import Decision, Frame, Origin, RobotState
from real2sim.core.errors import InputError
from real2sim.core.launch import DeviceName
from real2sim.core.memory import Memory
from real2sim.core.scene import Scene
from real2sim.models.actors import Actor
from real2sim.models.checkpoint import PolicySpec, load_weights, read_spec
from real2sim.models.device import all_moved, choose_device
from real2sim.models.frozen import frozen, torch_threads
from real2sim.models.generators import SmallGenerator
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import as_arrays, encode, fast_math
from real2sim.models.translator import Translator


def translators_for(scene: Scene, folder: Path | str) -> list[Translator]:
    """One for each camera. The second camera's lies beside the first, with -second after its name."""
    first = Path(folder)
    folders = first, first.absolute().with_name(f"{first.absolute().name}-second")
    translators = [Translator.load(one) for one in folders[: len(scene.cameras)]]
    for translator, view in zip(translators, scene.by_camera(), strict=True):
        translator.require_fit(view)
    return translators


def origin_of(translators: Sequence[Translator]) -> Origin | None:
    """Rig frames in any of them make it the rig."""
    origins = [translator.spec.origin for translator in translators]
    return "rig" if "rig" in origins else next(iter(origins), None)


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
        self.translators = (
            [one.on(self.device) for one in translators_for(self.scene, translator)] if translator else []
        )
        for one in self.translators:
            if one.spec.scene is None and one.sha256 != self.spec.translator_sha256:
                raise InputError(
                    f"The translator in {one.folder} was made from two folders or imported, with no scene, and the "
                    f"policy in {policy} was not trained with it. Train the policy with it, or give another "
                    "--translator."
                )
        learned = [one.spec.preparation for one in self.translators]
        self._preparations = learned or [Preparation.for_scene(view) for view in self.scene.by_camera()]
        self._memory = Memory(self.scene.skill, self.scene.memory_steps, 1) if self.scene.memory_steps else None
        self._last_clear: dict[str, Tensor] = {}
        self._steps = 0
        self._live = self._for_one_image()

    @property
    def translator(self) -> Translator | None:
        """Of the first camera, as is `preparation`."""
        return next(iter(self.translators), None)

    @property
    def preparation(self) -> Preparation:
        return self._preparations[0]

    @property
    def _is_small(self) -> bool:
        """A reference generator is nearly all arithmetic, which torch shares among the cores."""
        return all(isinstance(one.generators.real_to_sim, SmallGenerator) for one in self.translators)

    @torch.inference_mode()
    def _for_one_image(self) -> "Pipeline":
        """This pipeline, on a CPU with frozen networks. They have run once, so that no step waits for a compiler."""
        live, image = copy(self), self.scene.image
        shape = 1, len(self.scene.cameras) * image.height, image.width
        blank = {"rgb": torch.zeros(*shape, 3, dtype=torch.uint8), "depth_m": torch.zeros(shape)}
        blank = all_moved(blank | {"robot": torch.zeros(1, self.scene.sense_size)}, self.device)
        if not self._on_gpu:
            live.actor = frozen(self.actor)
            if self._is_small:
                live.translators = [replace(one, generators=frozen(one.generators)) for one in self.translators]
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
            if len(self.translators) < 2:
                return self.translator.generators.look(prepared) if self.translator else (prepared, None)
            halves = zip(self.translators, prepared["rgb"].chunk(2, dim=1), strict=True)
            (upper, in_upper), (lower, in_lower) = (one.generators.look({"rgb": rgb}) for one, rgb in halves)
        shown = None if in_upper is None or in_lower is None else in_upper & in_lower
        return {"rgb": torch.cat([upper["rgb"], lower["rgb"]], dim=1)}, shown

    def act(self, images: Mapping[str, Tensor]) -> Tensor:
        """(N, action_size) in [-1, 1], for stored images that need no translation, and any senses under "robot"."""
        senses = images["robot"] if self.scene.sense_size else None
        return self.actor(encode(images, self.scene.image), senses).clamp_(-1, 1)

    @torch.no_grad()
    def actions(self, images: Mapping[str, np.ndarray | Tensor]) -> np.ndarray:
        """`act`, for images that are anywhere."""
        return self.act(all_moved(images, self.device)).cpu().numpy()

    def forget(self) -> None:
        """Call it before each episode, as the live loop does."""
        self._steps = 0
        if self._memory:
            self._memory.forget(slice(None))

    def _prepared(self, frame: Frame) -> dict[str, np.ndarray]:
        if not self.scene.second_camera:
            return self.preparation(frame)
        if frame.second is None:
            raise InputError(f"The policy in {self.folder} has two cameras, so each frame needs its `second`.")
        return {"rgb": np.hstack([self.preparation(frame)["rgb"], self._preparations[1](frame.second)["rgb"]])}

    def _decide(self, seen: dict[str, Tensor], is_clear: bool, state: RobotState) -> tuple[np.ndarray, bool]:
        """The action, and whether it comes from memory."""
        senses, memory, remembers = self.scene.skill.senses(state)[None], self._memory, False
        if memory:
            memory.note(np.array([is_clear]), state.tip_m[None])
            if remembers := not is_clear and bool(memory.lasts()[0]):
                seen = self._last_clear
            self._last_clear, senses = seen, np.hstack([senses, memory.senses(state.tip_m[None])])
        action = self._live.act(seen | all_moved({"robot": senses}, self.device))[0].cpu().numpy()
        action, self._steps = self.scene.skill.searching(action, state, self._steps), self._steps + 1
        if memory:
            memory.last_action[0] = action * (is_clear or remembers)  # Otherwise the guard holds the arm still.
        return action, remembers

    @torch.inference_mode()
    def __call__(self, frame: Frame, state: RobotState | None = None) -> Decision:
        """With no robot, the policy is told of one that rests at the start."""
        # Every operation would wait for a second thread, and on a busy machine a step would take ten times as long.
        with torch_threads(1) if self._is_small else nullcontext():
            prepared = self._prepared(frame)
            seen, shown = self._live.see(all_moved(prepared, self.device))
            sees_target = None if shown is None else bool(shown[0])
            action, remembers = self._decide(seen, sees_target is not False, state or self.scene.skill.resting_state())
        pictures, first_camera = as_arrays(seen), np.s_[0, : self.scene.image.height]
        depth_m = pictures["depth_m"][0] if "depth_m" in pictures else None
        rgbs = prepared["rgb"][first_camera], pictures["rgb"][first_camera]
        return Decision(action, *rgbs, depth_m, sees_target, remembers)
