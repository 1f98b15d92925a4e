"""What the two trainers share: seeds, the resume file, and TensorBoard."""

import io
import pickle
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

from real2sim.core.errors import InputError
from real2sim.core.launch import is_first_rank, rank, rank_count
from real2sim.core.progress import say
from real2sim.core.runs import RESUME_FILE, make_folder, replacing
from real2sim.models import ranks
from real2sim.models.checkpoint import PolicySpec, TranslatorSpec, save_model
from real2sim.models.optimizers import require_finite

_SAVE_PERIOD_S = 5


def reseed(seed: int, step: int) -> np.random.Generator:
    """Seed torch and numpy from the run's seed, a step and the rank, and return a generator seeded likewise.

    Trainers do this wherever they can stop, so the step count is all the random state that resuming needs.
    They draw everything on the CPU, whatever their device.
    """
    rng = np.random.default_rng([seed, step, rank()])
    torch.default_generator.manual_seed(int(rng.integers(2**63)))
    np.random.seed(rng.integers(2**32))  # noqa: NPY002 - SB3 shuffles its minibatches with this one.
    return rng


def _read(source: Path | io.BytesIO) -> dict[str, Any]:
    """Onto the CPU, since the run may have been on another device."""
    return torch.load(source, map_location="cpu", weights_only=True)


class TrainingRun:
    """A run's folder, which only rank 0 touches. Every rank starts from the state that is saved there.

    :param parts: the things with a `state_dict` that must survive a stop, already on their device.
    """

    def __init__(self, folder: Path, spec: TranslatorSpec | PolicySpec, parts: dict[str, Any], *, resume: bool) -> None:
        self.folder, self._spec, self._parts = folder, spec, parts
        self._path = folder / RESUME_FILE
        self._log: SummaryWriter | None = None
        ranks.require_same(spec.model_dump(mode="json"))
        self.first_step = ranks.on_first(lambda: self._open(resume))
        if rank_count() > 1:
            file = ranks.on_first(lambda: torch.from_numpy(np.fromfile(self._path, np.uint8)))
            self._load(_read(io.BytesIO(file.numpy().data)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._log:
            self._log.close()
        if kind is KeyboardInterrupt:
            say(f"Stopped. Run the same command with --resume to continue the run in {self.folder}.")

    def _open(self, resume: bool) -> int:
        make_folder(self.folder)
        step = self._restore() if resume and self._path.exists() else 0
        self._save(step)
        # TensorBoard hides what an earlier attempt logged from this step on.
        self._log = SummaryWriter(str(self.folder / "tensorboard"), purge_step=step)
        return step

    def _restore(self) -> int:
        try:
            saved = _read(self._path)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise InputError(f"{self._path} is truncated or damaged. Start again with --overwrite.") from error
        then = {key: field.default for key, field in type(self._spec).model_fields.items()} | saved["spec"]
        if changed := [key for key, value in self._spec.model_dump(mode="json").items() if then[key] != value]:
            raise InputError(
                f"The run in {self.folder} was started with another {', '.join(changed)}. "
                "Resume it with its own flags and frames, or start again with --overwrite."
            )
        self._load(saved)
        say(f"Resuming at step {saved['step']}.")
        return int(saved["step"])

    def _load(self, saved: dict[str, Any]) -> None:
        for name, part in self._parts.items():
            part.load_state_dict(saved["parts"][name])

    def _save(self, step: int) -> None:
        states = {name: part.state_dict() for name, part in self._parts.items()}
        with replacing(self._path) as path:
            torch.save({"spec": self._spec.model_dump(mode="json"), "step": step, "parts": states}, path)
        self._saved_s = time.monotonic()

    def log_scalars(self, scalars: dict[str, float], step: int) -> None:
        if self._log:
            for name, value in scalars.items():
                self._log.add_scalar(name, value, step)

    def log_picture(self, name: str, rgb: np.ndarray, step: int) -> None:
        if self._log:
            self._log.add_image(name, rgb, step, dataformats="HWC")

    def reached(self, step: int) -> None:
        """Training can resume from here. It is saved if the last save is some seconds old."""
        if is_first_rank() and time.monotonic() - self._saved_s >= _SAVE_PERIOD_S:
            self._save(step)

    def finish(self, network: nn.Module) -> None:
        require_finite(network.parameters(), self._spec.steps)
        with ranks.together():
            if is_first_rank():
                save_model(self.folder, self._spec, network)
                self._path.unlink()
