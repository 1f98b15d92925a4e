"""What the two trainers share: seeds, the resume file, and TensorBoard."""

import pickle
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import RESUME_FILE, make_folder, replacing
from real2sim.models.checkpoint import PolicySpec, TranslatorSpec, save_model
from real2sim.models.optimizers import require_finite

_SAVE_PERIOD_S = 5


def reseed(seed: int, step: int) -> np.random.Generator:
    """Seed torch and numpy from the run's seed and a step, and return a generator seeded likewise.

    Trainers do this wherever they can stop, so the step count is all the random state that resuming needs.
    """
    rng = np.random.default_rng([seed, step])
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    np.random.seed(rng.integers(2**32))  # noqa: NPY002 - SB3 shuffles its minibatches with this one.
    return rng


class TrainingRun:
    """A run's folder. `parts` are the things with a `state_dict` that must survive a stop."""

    def __init__(self, folder: Path, spec: TranslatorSpec | PolicySpec, parts: dict[str, Any], *, resume: bool) -> None:
        make_folder(folder)
        self.folder, self._spec, self._parts = folder, spec, parts
        self._path = folder / RESUME_FILE
        self.first_step = self._restore() if resume and self._path.exists() else 0
        self._save(self.first_step)
        # TensorBoard hides what an earlier attempt logged from this step on.
        self.log = SummaryWriter(str(folder / "tensorboard"), purge_step=self.first_step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.log.close()
        if kind is KeyboardInterrupt:
            say(f"Stopped. Run the same command with --resume to continue the run in {self.folder}.")

    def _restore(self) -> int:
        try:
            saved = torch.load(self._path, weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{self._path} is truncated or damaged. Start again with --overwrite.") from error
        changed = [key for key, value in self._spec.model_dump(mode="json").items() if saved["spec"].get(key) != value]
        if changed:
            raise InputError(
                f"The run in {self.folder} was started with another {', '.join(changed)}. "
                "Resume it with its own flags and frames, or start again with --overwrite."
            )
        for name, part in self._parts.items():
            part.load_state_dict(saved["parts"][name])
        say(f"Resuming at step {saved['step']}.")
        return int(saved["step"])

    def _save(self, step: int) -> None:
        states = {name: part.state_dict() for name, part in self._parts.items()}
        with replacing(self._path) as path:
            torch.save({"spec": self._spec.model_dump(mode="json"), "step": step, "parts": states}, path)
        self._saved_s = time.monotonic()

    def reached(self, step: int) -> None:
        """Training can resume from here. It is saved if the last save is some seconds old."""
        if time.monotonic() - self._saved_s >= _SAVE_PERIOD_S:
            self._save(step)

    def finish(self, network: nn.Module) -> None:
        require_finite(network, self._spec.steps)
        save_model(self.folder, self._spec, network)
        self._path.unlink()
