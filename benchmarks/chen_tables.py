"""The policies that chen.py compares, and its tables."""

from pathlib import Path

import numpy as np
from paper_runs import RIG, Result, grouped, read_results
from paper_tables import distinct, print_learning, print_table, rate

TASKS = 1, 2, 3, 4, 5, 6  # The paper's task 7 only adds noise to the mix, and is not scored.
SINGLES: dict[str, tuple[str, ...]] = {f"task-{task}": (str(task),) for task in TASKS}
MIXES: dict[str, tuple[str, ...]] = {
    "mix": ("mix",),
    "equal": ("1", "2", "3", "4", "5", "6", "7"),
    "more-6": ("1:0.02", "2:0.03", "3:0.03", "4:0.38", "5:0.06", "6:0.45", "7:0.03"),
    "only-4-6": ("4:0.75", "6:0.25"),
}
_METHODS = {
    "mix": "Real2Sim: the mix, behind the translator",
    "task-5-raw": "Sim2real: task 5 alone, no translator",
    "task-4-raw": "Randomization: task 4 alone, no translator",
    "task-2-raw": "No adaptation: task 2 alone, no translator",
}


def by_policy(results: list[Result]) -> dict[str, list[Result]]:
    groups = grouped(results, "policy")
    return {policy: groups[policy] for policy in SINGLES | MIXES if policy in groups}


def of_task(scorings: list[Result], task: int) -> list[Result]:
    return [one["tasks"][str(task)] for one in scorings]


def counted(scorings: list[Result], kind: str = "success") -> tuple[int, int]:
    """How many episodes were of this kind, and of how many."""
    wins = sum(round(one[f"{kind}_rate"] * one["episodes"]) for one in scorings)
    return wins, sum(one["episodes"] for one in scorings)


def _sigma(seeds: list[Result]) -> str:
    values = [one["robustness_sigma"] for one in seeds]
    return f"{np.mean(values):.2f}" + (f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else "")


def _print_robustness(scorings: list[Result]) -> None:
    columns = [f"Task {task}" for task in TASKS]
    successes, sigmas = [], []
    for policy, seeds in by_policy(scorings).items():
        tasks = [of_task(seeds, task) for task in TASKS]
        rates = [rate(*counted(some)) for some in (*tasks, seeds)]
        successes.append([policy, counted(tasks[0])[1], *rates, rate(*counted(seeds, "clean"))])
        sigmas.append([policy, len(seeds), *map(_sigma, (*tasks, seeds))])
    note = f"The seeds' episodes are pooled. Scored on: {distinct(scorings, 'device')}."
    print_table(["Success in sim", "Episodes a task", *columns, "All", "All, clean"], successes, note)
    note = (
        "The mean over seeds, and their range. Chen et al. (sim, Fig. 7) find the mix's sigma the highest. "
        "Their reward is not ours, so only the order compares."
    )
    print_table(["Mean return in sim", "Seeds", *columns, "All: sigma"], sigmas, note)


def _print_rig(scorings: list[Result]) -> None:
    named, rows = {one["name"]: one for one in scorings}, []
    for name in dict.fromkeys([*filter(named.get, _METHODS), *named]):
        one = named[name]
        rates = rate(*counted([one])), rate(*counted([one], "clean"))
        stops = ", ".join(f"{reason} {count}" for reason, count in one["stop_reasons"].items())
        rows.append(
            [_METHODS.get(name, name), f"rig {RIG}", one["episodes"], *rates, f"{one['mean_steps']:.1f}", stops]
        )
    paper = ["Chen et al.: Real2Sim (section 5.5)", "real", 13, rate(12, 13), "", "", ""]
    print_table(["Method", "On", "Episodes", "Success", "Clean", "Mean steps", "Endings"], rows and [*rows, paper])


def _print_speed(timings: list[Result]) -> None:
    header = ["Environments", *(one["environments"] for one in timings)]
    row = ["Steps/s of training on task 4, in sim", *(f"{one['steps_per_s']:,.0f}" for one in timings)]
    note = (
        f"CPU threads: {distinct(timings, 'threads')}. "
        "Chen et al. (sim, section 4.4) go from 15 to 200 steps/s with several processes."
    )
    print_table(header, [row] if timings else [], note)


def print_tables(out: Path) -> None:
    trainings = [one for seeds in by_policy(read_results(out, "train")).values() for one in seeds]
    print_learning(trainings, "Chen et al. (sim, Fig. 6) solve all six tasks, and task 4 takes the longest.")
    _print_robustness(read_results(out, "sim"))
    _print_rig(read_results(out, "rig"))
    _print_speed(read_results(out, "environments"))
