"""A scene's success rates: a full demo on each of several rigs, pooled, then the first one's policy elsewhere.

Run it again with the same OUT to go on after a stop.
"""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tyro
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


def demo(scene: str, folder: Path, rig: int) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # What a stopped run of this benchmark left: it would spoil the timing.
    return run_command("demo", "--scene", scene, "--rig", rig, "--out", folder)


def pooled(results: list[dict[str, Any]]) -> dict[str, Any]:
    def outcomes(kind: str) -> list[bool]:
        return [index < round(one[kind] * one["episodes"]) for one in results for index in range(one["episodes"])]

    return score(outcomes("success_rate"), outcomes("clean_rate"))


def report(name: str, results: dict[int, dict[str, Any]]) -> None:
    print(f"{name}: {summarise(pooled(list(results.values())))}")
    for rig, result in results.items():
        costs = f", {result['seconds']:.0f} s, {result['peak_gb']:.1f} GB" if "peak_gb" in result else ""
        print(f"  rig {rig}: success {result['success_rate']:.0%}, clean {result['clean_rate']:.0%}{costs}", flush=True)


def main(out: Path, /, scene: str = "insertion", rigs: tuple[int, ...] = _UNSEEN_RIGS, baselines: bool = True) -> None:
    out.mkdir(parents=True, exist_ok=True)
    demos = {rig: kept(out / f"demo-{rig}.json", partial(demo, scene, out / f"demo-{rig}", rig)) for rig in rigs}
    report("Demo", demos)
    cell, checks = load_scene(scene), {"sim": ["--tasks", *"123456"]}
    if cell.grasp:
        checks |= {kind: ["--objects", kind] for kind in ("practice", "unseen")} | {"robosuite": ["--on", "robosuite"]}
    for name, flags in checks.items():
        evaluate = partial(run_command, "evaluate", "--policy", out / f"demo-{rigs[0]}/policy", *flags)
        print(f"{name}: {summarise(kept(out / f'{name}.json', evaluate))}", flush=True)

    # These never see a rig frame, so one training serves every rig.
    for name, controller in (train_baselines(scene, out) if baselines else {}).items():
        on_rig = partial(evaluate_on_rig, cell, controller, episodes=_EPISODES, seed=0)
        report(name, {rig: kept(out / f"{name}-{rig}.json", partial(on_rig, rig)) for rig in rigs})


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
