"""Which tasks to train on, and how many environments each gets."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from real2sim.core.errors import InputError
from real2sim.sim.tasks import find_task

# Task 6 shows the policy what the translator will give it on the robot. Task 4 is the hardest to learn.
# benchmarks/chen.py compares these weights with others.
DEFAULT_MIX = {1: 0.02, 2: 0.03, 3: 0.03, 4: 0.63, 5: 0.06, 6: 0.2, 7: 0.03}


def parse_tasks(words: Sequence[str]) -> dict[int, float]:
    """Task numbers and their weights, from ["mix"] or from words such as "2" and "4:0.5"."""
    if list(words) == ["mix"]:
        return dict(DEFAULT_MIX)
    usage = "Give mix, or task numbers with optional weights above 0, such as: 2 3 4:2"
    weights: dict[int, float] = {}
    for word in words:
        number, _, weight = str(word).partition(":")
        try:
            task, share = int(number), float(weight or 1)
        except ValueError as error:
            raise InputError(f"'{word}' is no task. {usage}") from error
        find_task(task)
        if not 0 < share < math.inf:
            raise InputError(f"Task {task} has the weight {weight}. {usage}")
        weights[task] = weights.get(task, 0) + share
    if not weights:
        raise InputError(f"--tasks is empty. {usage}")
    return dict(sorted(weights.items()))


def assign_tasks(weights: Mapping[int, float], environments: int) -> np.ndarray:
    """The task of each environment, sorted. Every task gets one, and the rest go to whichever is furthest short."""
    if environments < len(weights):
        raise InputError(f"{len(weights)} tasks need at least as many --environments, but there are {environments}.")
    tasks = sorted(weights)
    shares = np.array([weights[task] for task in tasks], float)
    counts = np.ones(len(tasks), int)
    for _ in range(environments - len(tasks)):
        counts[np.argmax(shares / shares.sum() * environments - counts)] += 1
    return np.repeat(tasks, counts)
