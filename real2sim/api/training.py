"""How both training commands begin and end, on one rank or several."""

import time
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from real2sim.core.progress import say
from real2sim.core.runs import check_training_folder
from real2sim.models import ranks
from real2sim.models.checkpoint import Spec, read_spec


def has_work(out: Path, kind: str, device: torch.device, *, resume: bool, overwrite: bool) -> bool:
    """Whether there is anything left to train. Only rank 0's folder counts, since only it writes one."""
    flags = {"--device": device.type, "--resume": resume, "--overwrite": overwrite}
    ranks.require_same({"command": kind, "version": version("real2sim")} | flags)
    if not (unfinished := ranks.on_first(lambda: check_training_folder(out, resume=resume, overwrite=overwrite))):
        say(f"The run in {out} is already finished.")
    return unfinished


def finished_run(out: Path, kind: type[Spec], started_s: float) -> dict[str, Any]:
    return ranks.on_first(
        lambda: {"steps": read_spec(out, kind)[0].steps, "seconds": time.monotonic() - started_s, "out": str(out)}
    )
