"""The insertion figures: a full demo on each of several rigs, pooled, and the first one's policy in the simulator.

Usage: python benchmarks/insertion.py OUT [RIG_SEED ...]. Run it again with the same OUT to go on after a stop.
"""

import json
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from commands import run_command

from real2sim.api.demo import train_baselines
from real2sim.cli.summary import summarise
from real2sim.evaluation.on_rig import evaluate_on_rig
from real2sim.evaluation.score import score
from real2sim.sim.scenes import load_scene

_UNSEEN_RIGS = (10, 11, 12)  # Tuning used rigs 0-9.
_EPISODES = 50


def kept(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return dict(json.loads(path.read_text()))


def demo(folder: Path, rig: int) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # What a stopped run of this benchmark left: it would spoil the timing.
    return run_command("demo", "--rig", rig, "--out", folder)


def pooled(results: list[dict[str, Any]]) -> dict[str, Any]:
    def outcomes(kind: str) -> list[bool]:
        return [index < round(one[kind] * one["episodes"]) for one in results for index in range(one["episodes"])]

    return score(outcomes("success_rate"), outcomes("clean_rate"))


def report(name: str, results: dict[int, dict[str, Any]]) -> None:
    print(f"{name}: {summarise(pooled(list(results.values())))}")
    for rig, result in results.items():
        costs = f", {result['seconds']:.0f} s, {result['peak_gb']:.1f} GB" if "peak_gb" in result else ""
        print(f"  rig {rig}: success {result['success_rate']:.0%}, clean {result['clean_rate']:.0%}{costs}", flush=True)


def main(out: Path, rigs: list[int]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    report("Demo", {rig: kept(out / f"demo-{rig}.json", partial(demo, out / f"demo-{rig}", rig)) for rig in rigs})
    in_sim = partial(run_command, "evaluate", "--policy", out / f"demo-{rigs[0]}/policy", "--tasks", *range(1, 7))
    print("Simulator:", summarise(kept(out / "sim.json", in_sim)), flush=True)

    # These never see a rig frame, so one training serves every rig.
    for name, controller in train_baselines("insertion", out).items():
        on_rig = partial(evaluate_on_rig, load_scene("insertion"), controller, episodes=_EPISODES, seed=0)
        report(name, {rig: kept(out / f"{name}-{rig}.json", partial(on_rig, rig)) for rig in rigs})


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(seed) for seed in sys.argv[2:]] or list(_UNSEEN_RIGS))
