"""A translator's training run: progress, logs, picture grids and resuming."""

import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import numpy as np
import torch
from PIL import Image

from real2sim.adapt.anchored import AnchoredCycleGan
from real2sim.adapt.cyclegan import CycleGan
from real2sim.adapt.strategy import placement
from real2sim.core.launch import is_first_rank, rank_count
from real2sim.core.progress import Report, progress
from real2sim.core.runs import MODEL_FILE, make_folder, replacing
from real2sim.core.sim_batch import SimBatch, take
from real2sim.models import ranks
from real2sim.models.checkpoint import TranslatorSpec
from real2sim.models.frozen import torch_threads
from real2sim.models.optimizers import checked_losses
from real2sim.models.training import TrainingRun, reseed
from real2sim.sim.pairs import ScenePairs
from real2sim.sim.stage import Stage

_GRIDS = 10
_GRID_COLUMNS = 8
_LOG_PERIOD = 20


def picture_grid(gan: CycleGan) -> np.ndarray:
    """Six rows: real, →sim, back; sim, →real, back. Always of the same frames."""
    real = take(gan.real, np.linspace(0, len(gan.real["rgb"]) - 1, _GRID_COLUMNS).astype(int))
    sim = gan.sim(_GRID_COLUMNS, np.random.default_rng(0)).plain
    rows = gan.generators.there_and_back(real, "sim") + gan.generators.there_and_back(sim, "real")
    return np.vstack([np.hstack(list(row)) for row in rows])


def _ready_pictures(run: TrainingRun) -> None:
    make_folder(run.folder / "pictures")
    if run.first_step == 0 and (run.folder / MODEL_FILE).exists():  # The grids of the model that is being replaced.
        for grid in (run.folder / "pictures").glob("[0-9]" * 6 + ".png"):
            grid.unlink()


class _Watcher(lightning.Callback):
    def __init__(self, gan: CycleGan, run: TrainingRun, report: Report) -> None:
        self._gan, self._run, self._report = gan, run, report

    def on_train_start(self, trainer: Any, module: Any) -> None:
        if rank_count() > 1:  # torchrun ends ranks with it, and Lightning's handler would wait for one that has died.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: int, index: int) -> None:
        done, steps, run = batch + 1, self._gan.spec.steps, self._run
        has_grid = done * _GRIDS % steps < _GRIDS  # The last step has.
        if has_grid or done % _LOG_PERIOD == 0:
            losses = checked_losses(outputs, self._gan, done)
            run.log_scalars({f"loss/{name}": loss for name, loss in losses.items()}, done)
        if has_grid and 2 * done >= steps:
            run.log_scalars({"check/error": self._gan.keep_if_best()}, done)
        if has_grid and is_first_rank():
            grid = picture_grid(self._gan)
            run.log_picture("real, to sim, back; sim, to real, back", grid, done)
            with replacing(run.folder / "pictures" / f"{done:06d}.png") as path:
                Image.fromarray(grid).save(path, compress_level=1)
        run.reached(done)
        self._report(done)


@contextmanager
def _lightning_kept_in_hand() -> Iterator[None]:
    """Lightning advertises, warns of an unused GPU, and leaves Ctrl-C switched off after one."""
    logger, on_interrupt = logging.getLogger("lightning.pytorch"), signal.getsignal(signal.SIGINT)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    except SystemExit as stop:  # How Lightning reports Ctrl-C and SIGTERM.
        raise KeyboardInterrupt from stop
    finally:
        logger.setLevel(level)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, on_interrupt)


def train_translator(
    folder: Path,
    spec: TranslatorSpec,
    real: dict[str, np.ndarray],
    sim_frames: dict[str, np.ndarray] | None,
    device: torch.device,
    *,
    resume: bool,
) -> None:
    """The sim domain is `sim_frames` if there are any, else the simulator's plain renders."""

    def from_folder(count: int, rng: np.random.Generator) -> SimBatch:
        images = sim_frames or {}
        return SimBatch(take(images, rng.integers(len(images["rgb"]), size=count)))

    reseed(spec.seed, 0)
    gan: CycleGan
    with ranks.together():
        pairs = ScenePairs(Stage(spec.scene), real) if spec.scene else None
    sim = pairs.plain if pairs and not sim_frames else from_folder
    gan = AnchoredCycleGan(spec, real, sim, pairs) if pairs and spec.anchored else CycleGan(spec, real, sim)
    gan.to(device)
    parts = {"networks": gan} | {f"optimizer_{index}": part for index, part in enumerate(gan.configure_optimizers())}
    with (
        TrainingRun(folder, spec, parts, resume=resume) as run,
        progress("translator", spec.steps, run.first_step) as report,
        _lightning_kept_in_hand(),
        # The anchored CycleGAN's helper thread gets the other half of the cores.
        torch_threads(max(1, torch.get_num_threads() // (2 if spec.anchored else 1))),
    ):
        ranks.on_first(lambda: _ready_pictures(run))
        trainer = lightning.Trainer(
            **placement(device),
            max_epochs=1,
            callbacks=[_Watcher(gan, run, report)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(gan, range(run.first_step, spec.steps))
        run.finish(gan.best)
