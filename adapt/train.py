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
from PIL import Image

from real2sim.adapt.anchored import AnchoredCycleGan
from real2sim.adapt.cyclegan import CycleGan, take
from real2sim.core.progress import Report, progress
from real2sim.core.runs import MODEL_FILE, make_folder, replacing
from real2sim.core.sim_batch import SimBatch
from real2sim.models.checkpoint import TranslatorSpec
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


class _Watcher(lightning.Callback):
    def __init__(self, gan: CycleGan, run: TrainingRun, report: Report) -> None:
        self._gan, self._run, self._report = gan, run, report

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: int, index: int) -> None:
        done, steps, run = batch + 1, self._gan.spec.steps, self._run
        if done % _LOG_PERIOD == 0 or done == steps:
            for name, loss in outputs.items():
                run.log.add_scalar(f"loss/{name}", loss, done)
        if done * _GRIDS % steps < _GRIDS:
            if 2 * done >= steps:
                run.log.add_scalar("check/error", self._gan.keep_if_best(), done)
            grid = picture_grid(self._gan)
            run.log.add_image("real, to sim, back; sim, to real, back", grid, done, dataformats="HWC")
            with replacing(run.folder / "pictures" / f"{done:06d}.png") as path:
                Image.fromarray(grid).save(path)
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
    *,
    resume: bool,
) -> None:
    """The sim domain is `sim_frames` if there are any, else the simulator's plain renders."""

    def from_folder(count: int, rng: np.random.Generator) -> SimBatch:
        images = sim_frames or {}
        return SimBatch(take(images, rng.integers(len(images["rgb"]), size=count)))

    reseed(spec.seed, 0)
    gan: CycleGan
    pairs = ScenePairs(Stage(spec.scene), real) if spec.scene else None
    sim = pairs.plain if pairs and not sim_frames else from_folder
    gan = AnchoredCycleGan(spec, real, sim, pairs) if pairs and spec.anchored else CycleGan(spec, real, sim)
    parts = {"networks": gan} | {f"optimizer_{index}": part for index, part in enumerate(gan.configure_optimizers())}
    with (
        TrainingRun(folder, spec, parts, resume=resume) as run,
        progress("translator", spec.steps, run.first_step) as report,
        _lightning_kept_in_hand(),
    ):
        make_folder(folder / "pictures")
        if run.first_step == 0 and (folder / MODEL_FILE).exists():  # The grids of the model that is being replaced.
            for grid in (folder / "pictures").glob("[0-9]" * 6 + ".png"):
                grid.unlink()
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=1,
            callbacks=[_Watcher(gan, run, report)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(gan, range(run.first_step, spec.steps))
        run.finish(gan.best)
