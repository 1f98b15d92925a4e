"""The plots of kasbo.py."""

import math
from pathlib import Path

import numpy as np
from kasbo_tables import counts_by_place, pooled
from matplotlib.figure import Figure
from paper_plots import draw_curves, panels, save
from paper_runs import Result, read_results

_CELLS = 2, 6  # Squares of 5 cm.


def _learning(trainings: list[Result]) -> Figure:
    figure, ((axes,),) = panels(1, 1, 5.5, 3.4)
    draw_curves(axes, trainings)
    axes.set_title("Grasping (sim)")
    return figure


def _places(scorings: list[Result]) -> Figure:
    """From above, with the arm at the top and the camera at the bottom."""
    columns = min(2, len(scorings))
    figure, axes = panels(math.ceil(len(scorings) / columns), columns, 4.6, 1.95)
    for one, scoring in zip(axes.flat, scorings, strict=False):
        wins, episodes = counts_by_place(scoring, _CELLS)
        (near_cm, left_cm), (far_cm, right_cm) = 100 * np.array(scoring["area_m"])
        rates = np.ma.divide(wins, episodes)
        one.imshow(rates, cmap="Blues", vmin=0, vmax=1, extent=(left_cm, right_cm, far_cm, near_cm))
        for cell, count in np.ndenumerate(episodes):
            down, across = np.add(cell, 0.5) / _CELLS
            look = {"color": "white" if wins[cell] > 0.6 * count else "black", "ha": "center", "va": "center"}
            one.text(across, 1 - down, f"{wins[cell]}/{count}", transform=one.transAxes, **look)
        one.set_title(f"{scoring['name']} ({scoring['on']})", fontsize="medium")
    for spare in axes.flat[len(scorings) :]:
        spare.set_visible(False)
    figure.supxlabel("Successes by the object's start: y, cm", fontsize="medium")
    figure.supylabel("x, cm", fontsize="medium")
    return figure


def _steps(scorings: list[Result]) -> Figure:
    figure, axes = panels(1, 2, 4.6, 3.2, sharex=True, sharey=True)
    for one, (objects, title) in zip(axes.flat, {"task": "The cube", "unseen": "Unseen shapes"}.items(), strict=True):
        one.set(title=f"{title} ({scorings[0]['on']})", xlabel="Steps to lift it", ylabel="Share of all episodes, %")
        for scoring in (scoring for scoring in scorings if scoring["objects"] == objects):
            episodes = scoring["episodes"]
            counts = np.bincount(
                [episode["lifted_step"] for episode in episodes if not episode["failure"]], minlength=1
            )
            one.stairs(100 * counts / len(episodes), np.arange(len(counts) + 1) - 0.5, label=scoring["name"])
            one.legend(fontsize="small")
    return figure


def write_plots(out: Path) -> None:
    if trainings := read_results(out, "train"):
        save(_learning(trainings), out / "kasbo-learning.png")
    for row in ("sim", "rig"):
        if scorings := sorted(pooled(out, row), key=lambda one: one["name"]):
            save(_places(scorings), out / f"kasbo-places-{row}.png")
            save(_steps(scorings), out / f"kasbo-steps-{row}.png")
