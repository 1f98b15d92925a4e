"""A scene's success rates: a full demo on each of several rigs, pooled, then the first one's policy elsewhere.

Run it again with the same OUT to go on after a stop.
"""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import tyro
from commands import kept, run_command

from real2sim.api.demo import train_baselines
from real2sim.cli.summary import summarise
from real2sim.evaluation.on_rig import evaluate_on_rig
from real2sim.evaluation.score import score
from real2sim.sim.scenes import load_scene

_UNSEEN_RIGS = (10, 11, 12)  # Tuning used rigs 0-9.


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
        costs = f", {result['seconds']:.0f} s, {result['peak_gb']:.1f} GB" if "stages_s" in result else ""
        print(f"  rig {rig}: success {result['success_rate']:.0%}, clean {result['clean_rate']:.0%}{costs}", flush=True)


def new_translator(scene: str, folder: Path, rig: int, policy: Path) -> dict[str, Any]:
    """Another rig's policy, behind a translator of this rig's frames."""
    shutil.rmtree(folder, ignore_errors=True)
    real, translator = (folder / "real").absolute(), folder / "translator"
    run_command("record", "--scene", scene, "--camera", f"rig:{rig}", "--out", real)
    run_command("train-cyclegan", "--scene", scene, "--domains", real, "sim", "--out", translator)
    return run_command("evaluate", "--policy", policy, "--translator", translator, "--on", f"rig:{rig}")


def main(
    out: Path,
    /,
    scene: str = "insertion",
    rigs: tuple[int, ...] = _UNSEEN_RIGS,
    one_policy: bool = False,
    baseline_episodes: int = 50,
) -> None:
    """
    :param one_policy: train a policy on the first rig only. The others get just a translator.
    :param baseline_episodes: on each rig. At 0 the baselines are left out.
    """
    out.mkdir(parents=True, exist_ok=True)
    policy, results = out / f"demo-{rigs[0]}/policy", {}
    for rig in rigs:
        run = partial(new_translator, policy=policy) if one_policy and rig != rigs[0] else demo
        results[rig] = kept(out / f"demo-{rig}.json", partial(run, scene, out / f"demo-{rig}", rig))
    report("Demo", results)
    cell, checks = load_scene(scene), {"sim": ["--tasks", *"123456"]}
    if cell.grasp:
        checks |= {kind: ["--objects", kind] for kind in ("practice", "unseen")} | {"robosuite": ["--on", "robosuite"]}
    for name, flags in checks.items():
        evaluate = partial(run_command, "evaluate", "--policy", policy, *flags)
        print(f"{name}: {summarise(kept(out / f'{name}.json', evaluate))}", flush=True)

    # These never see a rig frame, so one training serves every rig.
    for name, controller in (train_baselines(scene, out) if baseline_episodes else {}).items():
        on_rig = partial(evaluate_on_rig, cell, controller, episodes=baseline_episodes, seed=0)
        report(name, {rig: kept(out / f"{name}-{rig}.json", partial(on_rig, rig)) for rig in rigs})


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
