"""The tables of kasbo.py."""

import math
from collections import Counter
from pathlib import Path

import numpy as np
from kasbo_episodes import FAILURES
from paper_runs import RIG, Result, grouped, read_results
from paper_tables import distinct, print_learning, print_table, rate

from real2sim.evaluation.score import wilson_interval

# Success and mean steps in sim (Table 5.1), and successes on the real robot (Table 5.2).
_THESIS = {"RGB-D": (0.944, 19.67, 16), "RGB": (0.926, 21.43, 12)}
_THESIS_EPISODES = 30


def pooled(out: Path, row: str) -> list[Result]:
    """One result for each name, with the episodes of all its seeds."""
    return [
        seeds[0] | {"episodes": [episode for one in seeds for episode in one["episodes"]]}
        for seeds in grouped(read_results(out, row), "name").values()
    ]


def _counted(episodes: list[Result]) -> tuple[int, int]:
    return sum(not one["failure"] for one in episodes), len(episodes)


def counts_by_place(scoring: Result, cells: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Successes and episodes by where the object began, with this many cells along x and y."""
    starts_m = np.array([one["start_m"] for one in scoring["episodes"]])
    won = np.array([not one["failure"] for one in scoring["episodes"]])
    ranges_m = list(zip(*scoring["area_m"], strict=True))
    wins, episodes = (np.histogramdd(some, cells, ranges_m)[0].astype(int) for some in (starts_m[won], starts_m))
    return wins, episodes


def _mean_of_successes(episodes: list[Result], key: str) -> str:
    values = [one[key] for one in episodes if not one["failure"]]
    return f"{np.mean(values):.1f}" if values else ""


def _print_success(scorings: list[Result]) -> None:
    rows: list[list[object]] = []
    for one in scorings:
        episodes = one["episodes"]
        steps = [_mean_of_successes(episodes, key) for key in ("lifted_step", "steps")]
        rows.append([one["name"], one["on"], f"{one['steps']:,}", len(episodes), rate(*_counted(episodes)), *steps])
    for name, (success, mean_steps, wins) in _THESIS.items():
        rows.append([f"Kasbo, {name}", "sim", "50,000,000", "Not given", f"{success:.1%}", mean_steps, ""])
        rows.append([f"Kasbo, {name}", "real", "50,000,000", _THESIS_EPISODES, rate(wins, _THESIS_EPISODES), "", ""])
    note = (
        f"Sim is task 4, and the rig is rig {RIG}. Steps are means over the successes. A lift is the thesis's success, "
        f"and our episodes go on until the robot knows of it. Scored on: {distinct(scorings, 'device')}."
    )
    print_table(["Policy", "On", "Trained steps", "Episodes", "Success", "Steps to lift", "To the end"], rows, note)


def _gap(sim: tuple[int, int], rig: tuple[int, int]) -> str:
    """In points, with Newcombe's 95% interval, which joins the two Wilson intervals."""
    (sim_low, sim_high), (rig_low, rig_high) = wilson_interval(*sim), wilson_interval(*rig)
    sim_rate, rig_rate = sim[0] / sim[1], rig[0] / rig[1]
    gap = sim_rate - rig_rate
    low = gap - math.hypot(sim_rate - sim_low, rig_high - rig_rate)
    high = gap + math.hypot(sim_high - sim_rate, rig_rate - rig_low)
    return f"{100 * gap:.1f} ({100 * low:.1f} to {100 * high:.1f})"


def _print_gaps(in_sim: list[Result], on_rig: list[Result]) -> None:
    rows = []
    for rig in on_rig:
        for sim in in_sim:
            if all(sim[key] == rig[key] for key in ("policy", "seed", "objects")):
                counts = _counted(sim["episodes"]), _counted(rig["episodes"])
                rows.append([rig["name"], "rig", *(f"{wins} of {count}" for wins, count in counts), _gap(*counts)])
    thesis = [
        [
            f"Kasbo, {name}",
            "real",
            f"{success:.1%}",
            f"{wins} of {_THESIS_EPISODES}",
            f"{100 * (success - wins / _THESIS_EPISODES):.1f}",
        ]
        for name, (success, _, wins) in _THESIS.items()
    ]
    print_table(["Policy", "Moved to", "Successes in sim", "There", "Gap, in points"], rows and rows + thesis)


def _print_places(scorings: list[Result]) -> None:
    rows = []
    for one in scorings:
        parts = [map(np.ravel, counts_by_place(one, cells)) for cells in ((2, 1), (1, 3))]
        counts = [pair for part in parts for pair in zip(*part, strict=True)]
        rows.append([one["name"], one["on"], *(f"{rate(*pair)} of {pair[1]}" if pair[1] else "" for pair in counts)])
    places = "Half at the arm", "Half at the camera", "Camera's left third", "Middle third", "Right third"
    print_table(["Success by start place", "On", *places], rows)


def _print_failures(scorings: list[Result]) -> None:
    rows = []
    for one in scorings:
        kinds = Counter(episode["failure"] for episode in one["episodes"])
        stops = Counter(episode["stop_reason"] for episode in one["episodes"] if episode["failure"] == "Guard stop")
        causes = ", ".join(f"{reason} {count}" for reason, count in stops.items())
        rows.append([one["name"], one["on"], len(one["episodes"]), *(kinds[kind] for kind in FAILURES), causes])
    note = " ".join(f"{kind}: {meaning}." for kind, meaning in FAILURES.items())
    print_table(["Failures", "On", "Episodes", *FAILURES, "Its causes"], rows, note)


def print_tables(out: Path) -> None:
    print_learning(read_results(out, "train"), "Kasbo's success (sim, Fig. 5.1) settles after 10 to 20 million steps.")
    if scorings := pooled(out, "sim") + pooled(out, "rig"):
        _print_success(scorings)
        _print_gaps(read_results(out, "sim"), read_results(out, "rig"))
        _print_places(scorings)
        _print_failures(scorings)
