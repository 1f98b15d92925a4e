"""Questions to the person at the cell. They answer in millimetres, as a pendant shows them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from real2sim.core.arm import Arm
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.deploy import operator
from real2sim.deploy.guard import GuardStop, require_finite

T = TypeVar("T")
_TRIES = 5  # So that a script which always gives the same answer comes to an end.
_LONGEST_REACH_M = 5


class Again(Exception):
    """An answer will not do. The message says why."""


def ask(question: str, read: Callable[[str], T], default: str = "") -> T:
    """Until `read` takes the answer. Enter alone gives the default."""
    for _ in range(_TRIES):
        if (line := operator.answer(f"{question} [{default}]" if default else question)) is None:
            raise GuardStop("declined", "the input ended before the last question")
        try:
            return read(line or default)
        except Again as fault:
            say(reason := str(fault))
    raise InputError(f"{reason} That was the last of {_TRIES} tries. Run `real2sim teach` again to go on from here.")


def numbers(line: str, count: int) -> np.ndarray:
    try:
        values = np.array([float(word.rstrip(",")) for word in line.split()])
    except ValueError:
        values = np.empty(0)
    if len(values) != count or not np.isfinite(values).all():
        wanted = "one number" if count == 1 else f"{count} numbers with spaces between them"
        raise Again(f"Give {wanted}, with a point for decimals and no unit.")
    return values


def in_mm(lengths_m: Sequence[float] | np.ndarray) -> str:
    return " ".join(f"{round(1000 * length_m, 2) + 0.0:g}" for length_m in np.ravel(lengths_m))


def ask_number(question: str, default: float, least: float, most: float) -> float:
    def read(line: str) -> float:
        if not least <= (value := float(numbers(line, 1)[0])) <= most:
            raise Again(f"It must be from {least:g} to {most:g}.")
        return value

    return ask(question, read, f"{default:g}")


def ask_yes(question: str, default: bool) -> bool:
    def read(line: str) -> bool:
        if line not in ("y", "yes", "n", "no"):
            raise Again("Answer y or n.")
        return line.startswith("y")

    return ask(f"{question} (y or n)", read, "y" if default else "n")


@dataclass(frozen=True)
class Pendant:
    """The user moves the arm, and teaching only reads where it is."""

    arm: Arm
    jog_rig: Callable[[np.ndarray], object] | None = None  # Puts the rig's tip at a point of the scene.

    def read(self, like_m: np.ndarray) -> np.ndarray:
        """The flange's pose. The rig has no pendant, and first goes by itself to `like_m`, as a person would jog it."""
        if self.jog_rig:
            self.jog_rig(like_m)
        require_finite(pose := self.arm.read().flange_to_base)
        if (reach_m := math.hypot(*pose[:3, 3])) > _LONGEST_REACH_M:
            raise InputError(f"The arm puts its flange {reach_m:.0f} m from its base. Its driver must report metres.")
        return pose

    def ask(self, task: str, like_m: np.ndarray, read: Callable[[np.ndarray], T]) -> T:
        """`read` is given the flange's pose, and may refuse it."""

        def confirmed(line: str) -> T:
            if line not in ("", "y", "yes"):
                raise Again("Press Enter alone, or Ctrl-C to stop.")
            return read(self.read(like_m))

        return ask(f"{task}. Then press Enter.", confirmed)
