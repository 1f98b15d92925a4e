"""What the papers' experiments share: translators, trainings with their curves, and workers to run them."""

import json
import math
import os
import shutil
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

from commands import kept, run_command

import real2sim
from real2sim.core.launch import DeviceName
from real2sim.core.progress import say

Result = dict[str, Any]
RIG = 10  # Tuning used rigs 0-9.
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")}


@dataclass(frozen=True)
class Measurement:
    """One JSON file in OUT. `measure` is given the device, and `labels` say what the result is of."""

    path: Path
    labels: Result
    measure: Callable[..., Result]

    def take(self, device: DeviceName) -> Result:
        import torch

        from real2sim.models.device import choose_device

        name = torch.cuda.get_device_name() if choose_device(device).type == "cuda" else "CPU"
        started_s = time.monotonic()
        result = self.measure(device=device) | {"device": name, "threads": torch.get_num_threads()}
        say(f"Measured {self.path.stem} in {time.monotonic() - started_s:.0f} s.")
        return result | self.labels


def require_known(flag: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := [name for name in names if name not in known]:
        raise SystemExit(f"{flag} has no '{unknown[0]}'. Choose from: {' '.join(known)}")


def read_results(out: Path, row: str) -> list[Result]:
    """All that this run and earlier ones have measured."""
    return [json.loads(path.read_text()) for path in sorted(out.glob(f"{row}-*.json"))]


def grouped(results: Iterable[Result], key: str) -> dict[Any, list[Result]]:
    groups = defaultdict(list)
    for result in results:
        groups[result[key]].append(result)
    return dict(groups)


def take_in_turn(measurements: list[Measurement], device: DeviceName) -> None:
    for measurement in measurements:
        kept(measurement.path, partial(measurement.take, device))


def take_side_by_side(chains: list[list[Measurement]], jobs: int, device: DeviceName) -> None:
    """Each chain in its order, on one thread. A worker takes one chain after another, and so imports torch once."""
    unfinished = [chain for chain in chains if not all(one.path.exists() for one in chain)]
    with patch.dict(os.environ, _ONE_THREAD), ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        list(pool.map(partial(take_in_turn, device=device), unfinished))


def rig_translator(scene: str, out: Path, device: DeviceName) -> Path:
    """Its folder. The rig is recorded and a translator trained, unless OUT has one."""
    folder = (out / f"{Path(scene).stem}-models").absolute()

    def record_and_train() -> Result:
        shutil.rmtree(folder, ignore_errors=True)
        run_command("record", "--scene", scene, "--camera", f"rig:{RIG}", "--out", folder / "real")
        flags = "--domains", folder / "real", "sim", "--device", device, "--out", folder / "translator"
        return run_command("train-cyclegan", "--scene", scene, *flags)

    kept(out / f"translator-{Path(scene).stem}.json", record_and_train)
    return folder / "translator"


@dataclass
class Practice:
    """What the environments of a training have done. `curve` holds (steps, successes, episodes since the last)."""

    steps: int = 0
    first_step_s: float = 0.0
    curve: list[tuple[int, int, int]] = field(default_factory=list)


@contextmanager
def watched_practice() -> Iterator[Practice]:
    """The trainer logs the same episodes, but only every 24,576 steps, and an easy task is learned sooner."""
    from real2sim.rl.ppo import ROLLOUT_STEPS
    from real2sim.rl.vec_env import TaskMixEnv

    practice, successes, step_wait = Practice(), list[bool](), TaskMixEnv.step_wait

    def watched(env: TaskMixEnv) -> Any:
        practice.first_step_s = practice.first_step_s or time.monotonic()
        outcome = step_wait(env)
        practice.steps += env.num_envs
        successes.extend(info["is_success"] for info in outcome[-1] if info and not info["restless"])
        # A failure takes the whole step limit, so a shorter stretch after a restart would hold only successes.
        rollouts = math.ceil(env.simulator.scene.step_limit / ROLLOUT_STEPS)
        if practice.steps % (rollouts * ROLLOUT_STEPS * env.num_envs) == 0:
            practice.curve.append((practice.steps, sum(successes), len(successes)))
            successes.clear()
        return outcome

    with patch.object(TaskMixEnv, "step_wait", watched):
        yield practice


def _train(folder: Path, **flags: Any) -> Result:
    from real2sim.models.checkpoint import PolicySpec, read_spec

    with watched_practice() as practice:
        real2sim.train_policy(out=folder, overwrite=True, **flags)  # Resuming would lose the curve's start.
    spec, _ = read_spec(folder, PolicySpec)
    return {"steps": spec.steps, "task_weights": spec.task_weights, "curve": practice.curve}


def policy_folder(out: Path, policy: str, seed: int) -> Path:
    return out / "policies" / f"{policy}-{seed}"


def training(out: Path, policy: str, seed: int, **flags: Any) -> Measurement:
    """Its curve is of the episodes of training, with their exploration."""
    train = partial(_train, policy_folder(out, policy, seed), seed=seed, **flags)
    return Measurement(out / f"train-{policy}-{seed}.json", {"policy": policy, "seed": seed}, train)
