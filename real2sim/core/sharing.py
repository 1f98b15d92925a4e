"""Sharing out work that runs without Python's lock, such as MuJoCo's and numba's."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

# The cores that this process may run on, unless the environment variable NUMBA_NUM_THREADS says fewer.
THREADS: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
Job = TypeVar("Job")
# Plain threads start with the first job, and sleep between jobs. numba's OpenMP threads would spin, and slow torch's.
_HELPERS = ThreadPoolExecutor(THREADS)


def share_out(work: Callable[[int, Job], None], jobs: Sequence[Job]) -> None:
    """Call `work` with a thread's number, below THREADS, and each job. A thread that is free takes the next."""
    waiting = iter(jobs)

    def take_turns(thread: int) -> None:
        for job in waiting:
            work(thread, job)

    helpers = [_HELPERS.submit(take_turns, thread) for thread in range(1, min(THREADS, len(jobs)))]
    try:
        take_turns(0)
    finally:
        for helper in helpers:
            if not helper.cancel():  # One that has yet to wake has nothing left to do.
                helper.result()


def in_turns(work: Callable[[int, int], None], count: int) -> None:
    """Call `work` on each thread with a first item and a stride, so that a run of costly items is shared."""
    stride = min(count, THREADS)
    share_out(lambda _, first: work(first, stride), range(stride))
