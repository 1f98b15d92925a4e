"""The plots of chen.py."""

from pathlib import Path

import numpy as np
from chen_tables import MIXES, SINGLES, TASKS, by_policy, counted, of_task
from matplotlib.figure import Figure
from paper_plots import draw_curves, panels, save
from paper_runs import Result, read_results


def _learning(trainings: list[Result]) -> Figure:
    figure, axes = panels(1, 2, 4.6, 3.4, sharey=True)
    shown = {"Each task alone, and the mix (sim)": [*SINGLES, "mix"], "Other mixes (sim)": list(MIXES)}
    for one, (title, policies) in zip(axes.flat, shown.items(), strict=True):
        draw_curves(one, [training for training in trainings if training["policy"] in policies])
        one.set_title(title)
    return figure


def _robustness(scorings: list[Result]) -> Figure:
    figure, ((matrix, bars),) = panels(1, 2, 4.6, 3.8, sharey=True)
    policies = by_policy(scorings)
    rates = np.array(
        [[100 * np.divide(*counted(of_task(seeds, task))) for task in TASKS] for seeds in policies.values()]
    )
    matrix.imshow(rates, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for (row, column), rate in np.ndenumerate(rates):
        matrix.text(column, row, f"{rate:.3g}", ha="center", va="center", color="white" if rate > 60 else "black")
    matrix.set_xticks(range(len(TASKS)), TASKS)
    matrix.set_yticks(range(len(policies)), policies)
    matrix.set(title="Success in sim, %", xlabel="Scored on task", ylabel="Trained on")
    for row, (policy, seeds) in enumerate(policies.items()):
        sigmas = [one["robustness_sigma"] for one in seeds]
        bars.barh(row, np.mean(sigmas), color="tab:orange" if policy in MIXES else "tab:blue")
        bars.plot(sigmas, [row] * len(sigmas), "k.")
    bars.set(title=r"Robustness $\sigma$, with a dot for each seed", xlabel="Mean return over the six tasks")
    return figure


def _speed(timings: list[Result]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 5, 3.4)
    counts = [one["environments"] for one in timings]
    axes.loglog(
        counts, [one["steps_per_s"] for one in timings], "o-", label=f"Ours, CPU threads: {timings[0]['threads']}"
    )
    axes.axhspan(15, 200, color="0.88", label="Chen et al., from one process to several")
    axes.set_xticks(counts, counts)
    axes.set_xticks([], minor=True)
    axes.set(title="Training on task 4 (sim)", xlabel="Environments", ylabel="Steps/s")
    axes.legend(loc="lower right", fontsize="small")
    return figure


def write_plots(out: Path) -> None:
    plots = ("train", "learning", _learning), ("sim", "robustness", _robustness), ("environments", "speed", _speed)
    for row, name, draw in plots:
        if results := read_results(out, row):
            save(draw(results), out / f"chen-{name}.png")
