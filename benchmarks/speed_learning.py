"""How long it takes to learn. A learning rate follows its run's length, so runs of rising lengths are tried in turn."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import ppo_peer
from commands import run_command
from speed_rows import Plan, Row, compare, within
from speed_timing import Measured, apart

_WANTED_SUCCESS, _EPISODES, _INSERTION_TARGET = 0.95, 500, 30
_POLICY_STEPS = 20_000, 30_000, 45_000, 70_000, 100_000, 150_000, 220_000, 320_000
_QUICK_POLICY_STEPS, _QUICK_CAP_S = (45_000, 70_000), 10
_WANTED_ERROR_M = 0.037
_TRANSLATOR_STEPS = 300, 600, 1200, 2400
_KUKA_REFERENCE = Path(__file__).with_name("kuka_reference.json")


def _our_insertion(plan: Plan) -> Measured:
    for steps in _QUICK_POLICY_STEPS if plan.quick else _POLICY_STEPS:
        run = run_command("train-policy", "--tasks", 4, "--steps", steps, "--out", out := plan.folder / str(steps))
        score = run_command("evaluate", "--policy", out, "--translator", "none", "--episodes", _EPISODES)
        note = f"{score['success_rate']:.1%} after {run['steps']:,} steps"
        if score["success_rate"] >= _WANTED_SUCCESS:
            return Measured(run["seconds"], run["peak_gb"], note)
    return Measured(None, note=f"only {note}")


def insertion(plan: Plan) -> Iterator[Row]:
    """The peer gets as long as it takes to show the target, or a moment with --quick."""
    ours = _our_insertion(plan)
    cap_s = _QUICK_CAP_S if plan.quick or not ours.value else _INSERTION_TARGET * ours.value
    try:
        ((learned, peak_gb),) = apart(ppo_peer.learn, _WANTED_SUCCESS, _EPISODES, cap_s)
        peer = Measured(learned.seconds, peak_gb, f"{learned.success_rate:.0%} after {learned.steps:,} steps")
        stopped = learned.success_rate < _WANTED_SUCCESS
    except (EOFError, ConnectionError) as error:  # From workers that found no OpenGL.
        peer, stopped = Measured(None, note=f"did not run: {error!r}"), False
    name, peer_name = "Insertion: time to 95% on task 4", "Stock SB3 PPO, NatureCNN, SubprocVecEnv and OpenGL"
    yield compare(name, "s", ours, peer_name, peer, _INSERTION_TARGET, bound=stopped)


def _both_folds(photos: Path, out: Path, steps: int) -> tuple[float, dict[str, Any]]:
    """The mean error on all the photos, and the slower of the two trainings."""
    from kuka import _NULL_M, train_and_locate

    runs = [train_and_locate(photos, out, f"{steps}-{fold}", fold, "--steps", steps, variant=None) for fold in (0, 1)]
    errors_m = [_NULL_M if error_m is None else error_m for run in runs for error_m in run["errors_m"].values()]
    return mean(errors_m), max(runs, key=lambda run: run["seconds"])


def _our_kuka(photos: Path, out: Path) -> Measured:
    for steps in _TRANSLATOR_STEPS:
        (((error_m, run), _),) = apart(_both_folds, photos, out, steps)
        note = f"{100 * error_m:.2f} cm after {steps:,} steps"
        if error_m <= _WANTED_ERROR_M:
            return Measured(run["seconds"], run["peak_gb"], note)
    return Measured(None, note=f"only {note}")


def kuka(plan: Plan) -> Iterator[Row]:
    reference, name = json.loads(_KUKA_REFERENCE.read_text()), "Training to 3.7 cm on kuka-cube"
    ours = _our_kuka(plan.kuka_photos, plan.folder) if plan.kuka_photos else Measured(None, note="needs --kuka-photos")
    note = f"{100 * reference['mean_error_m']:.1f} cm after {reference['steps']:,} steps"
    peer, stopped = Measured(reference["seconds"], note=note), reference["mean_error_m"] > _WANTED_ERROR_M
    yield compare(name, "s", ours, "--preset reference, from its recorded run", peer, 20, bound=stopped)
    yield within(f"{name}, by the clock", ours, 180)


def _demo_stages(plan: Plan, scene: str, *stages: str) -> Measured:
    run = run_command("demo", "--scene", scene, "--out", plan.folder)
    note = f"success {run['success_rate']:.0%} and clean {run['clean_rate']:.0%} of {run['episodes']} on the rig"
    return Measured(sum(run["stages_s"][stage] for stage in stages), run["peak_gb"], note)


def demo(plan: Plan) -> Iterator[Row]:
    stages = "Training the translator", "Training the policy", "Examining the translator"
    yield within("real2sim demo without its path tracing", _demo_stages(plan, "insertion", *stages), 4 * 60)


def grasp_policy(plan: Plan) -> Iterator[Row]:
    yield within("Training the grasp policy", _demo_stages(plan, "grasp", "Training the policy"), 15 * 60)
