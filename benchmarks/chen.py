"""The experiments of Chen et al., on insertion: learning curves, robustness, environments, and ways to adapt.

Give it an OUT of its own. Each result is kept there, and the tables show them all. Run it again to go on after a stop.
The rows train and sim need no rig. The row rig needs only OUT/policies, and plots only the JSON files.
"""

import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Literal

import tyro
from chen_tables import MIXES, SINGLES, TASKS, print_tables
from paper_runs import (
    RIG,
    Measurement,
    Result,
    policy_folder,
    require_known,
    rig_translator,
    take_in_turn,
    take_side_by_side,
    training,
    watched_practice,
)

import real2sim
from real2sim.core.launch import DeviceName

Row = Literal["train", "sim", "rig", "environments", "plots"]
_POLICIES = MIXES | SINGLES
_SCORINGS = {policy + way: (policy, way) for policy in _POLICIES for way in ("", "-raw", "-disturbed")}
_TIMED_STEPS = 64  # Of each environment.
_LEAST_TIMED_STEPS = 1024


def training_speed(environments: int, device: DeviceName) -> Result:
    """On task 4, with the updates, from the first step on. One rollout before it warms up these batch sizes."""
    with tempfile.TemporaryDirectory() as folder:
        flags = {"tasks": ("4",), "environments": environments, "out": Path(folder), "overwrite": True}
        real2sim.train_policy(steps=1, device=device, **flags)
        with watched_practice() as practice:
            real2sim.train_policy(steps=max(_TIMED_STEPS * environments, _LEAST_TIMED_STEPS), device=device, **flags)
        return {"steps_per_s": practice.steps / (time.monotonic() - practice.first_step_s)}


def main(
    out: Path,
    /,
    rows: tuple[Row, ...] = ("train", "sim", "rig", "environments", "plots"),
    translator: Path | None = None,
    policies: tuple[str, ...] = tuple(_POLICIES),
    seeds: tuple[int, ...] = (0, 1, 2),
    steps: int = 98_304,
    sim_episodes: int = 128,
    scorings: tuple[str, ...] = (*MIXES, "task-5-raw", "task-4-raw", "task-2-raw"),
    episodes: int = 50,
    environments: tuple[int, ...] = (1, 4, 16, 64, 128, 256),
    jobs: int = 2,
    device: DeviceName = "auto",
) -> None:
    """
    :param translator: of rig 10. By default the rig is recorded, and one is trained.
    :param policies: which to train, and to score in sim.
    :param seeds: of the trainings. The rig gets the first one's policies.
    :param sim_episodes: of each task, for each policy and seed.
    :param scorings: on the rig. A policy's name runs it behind the translator, NAME-raw without one, and
        NAME-disturbed behind it with every disturbance.
    :param episodes: of each scoring on the rig.
    :param environments: the numbers to time. That row runs on the CPU's cores, which should be idle.
    :param jobs: trainings or scorings that run side by side, each on one thread.
    """
    require_known("--policies", policies, _POLICIES)
    require_known("--scorings", scorings, _SCORINGS)
    out.mkdir(parents=True, exist_ok=True)
    if {"train", "sim", "rig"} & set(rows):
        translator = translator or rig_translator("insertion", out, device)

    def in_sim(policy: str, seed: int) -> list[Measurement]:
        models = {"policy": policy_folder(out, policy, seed), "translator": translator}
        score = partial(real2sim.evaluate, **models, tasks=TASKS, episodes=sim_episodes, seed=seed)
        chain = {
            "train": training(out, policy, seed, tasks=_POLICIES[policy], translator=translator, steps=steps),
            "sim": Measurement(out / f"sim-{policy}-{seed}.json", {"policy": policy, "seed": seed}, score),
        }
        return [measurement for row, measurement in chain.items() if row in rows]

    def on_rig(name: str) -> list[Measurement]:
        policy, way = _SCORINGS[name]
        models = {"policy": policy_folder(out, policy, seeds[0]), "translator": "none" if way == "-raw" else translator}
        disturb = "all" if way == "-disturbed" else None
        score = partial(real2sim.evaluate, **models, on=f"rig:{RIG}", episodes=episodes, disturb=disturb)
        return [Measurement(out / f"rig-{name}.json", {"name": name, "policy": policy, "seed": seeds[0]}, score)]

    # Seed by seed, so that a run which is cut short has every policy.
    take_side_by_side([in_sim(policy, seed) for seed in seeds for policy in policies], jobs, device)
    if "rig" in rows:
        take_side_by_side([on_rig(name) for name in scorings], jobs, device)
    if "environments" in rows:
        for count in environments:
            path, measure = out / f"environments-{count:04}.json", partial(training_speed, count)
            take_in_turn([Measurement(path, {"environments": count}, measure)], "cpu")
    print_tables(out)
    if "plots" in rows:
        from chen_plots import write_plots

        write_plots(out)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
