"""What the simulator does differently in each of the seven tasks."""

from dataclasses import dataclass
from enum import IntEnum

from real2sim.core.errors import InputError


class Look(IntEnum):
    PLAIN = 0  # The model's own colours without the cover: what the translator aims for.
    COVERED = 1
    RECOLOURED = 2
    WILD = 3
    HOSTILE = 4  # Wild, and also dark or camouflaged. The translator trains on it; no task uses it.


@dataclass(frozen=True)
class Task:
    look: Look
    easy: bool = False  # One fixed start, and a fence round the search area.
    imperfect: bool = False  # The camera mount and the arm are off, as real ones are.


# Tasks 5-7 stand for a real camera. Their frames leave the simulator plain, and `rl` translates them.
TASKS = {
    1: Task(Look.COVERED, easy=True),
    2: Task(Look.PLAIN),
    3: Task(Look.RECOLOURED),
    4: Task(Look.WILD, imperfect=True),
    5: Task(Look.PLAIN, imperfect=True),
    6: Task(Look.PLAIN, imperfect=True),
    7: Task(Look.PLAIN, imperfect=True),
}
TRANSLATED_TASKS = (5, 6, 7)


def find_task(number: int) -> Task:
    if number not in TASKS:
        raise InputError(f"There is no task {number}. The tasks are 1 to {len(TASKS)}.")
    return TASKS[number]
