"""Taking a measurement in fresh processes, which gives it its own peak memory and thread pools.

A process starts with the peak memory of its parent. So the speed modules import what is large only where they use it.
"""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier
from typing import Any, NamedTuple

CORES = len(os.sched_getaffinity(0))
_together: Barrier | None = None


class Measured(NamedTuple):
    value: float | None  # None: it did not run, or did not get there.
    peak_gb: float | None = None
    note: str = ""


def rate(work: Callable[[], object], seconds: float) -> float:
    """Calls a second, after one to warm up. The processes of one measurement start their clocks together."""
    work()
    if _together:
        _together.wait()
    started_s, calls = time.perf_counter(), 0
    while (elapsed_s := time.perf_counter() - started_s) < seconds:
        work()
        calls += 1
    return calls / elapsed_s


def _set_up(together: Barrier) -> None:
    global _together
    _together = together
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # robosuite greets on stdout, where the JSON goes.


def _with_peak(function: Callable[..., Any], arguments: tuple[object, ...]) -> tuple[Any, float]:
    try:
        result = function(*arguments)
    except BaseException:
        if _together:
            _together.abort()
        raise
    peak_kib = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return result, peak_kib * 1024 / 1e9


def apart(function: Callable[..., Any], *arguments: object, processes: int = 1) -> list[tuple[Any, float]]:
    """The result in each process, and the peak memory of that process or of the largest that it started."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _set_up, (context.Barrier(processes),)) as pool:
        runs = [pool.submit(_with_peak, function, arguments) for _ in range(processes)]
        return [run.result() for run in runs]


def measure(function: Callable[..., float | None], *arguments: object) -> Measured:
    return Measured(*apart(function, *arguments)[0])


def measure_peer(function: Callable[..., dict[str, float]], *arguments: object, processes: int = 1) -> Measured:
    """The highest of a peer's rates by setting, summed over the processes, with the setting as the note."""
    try:
        rates, peaks_gb = zip(*apart(function, *arguments, processes=processes), strict=True)
    except Exception as error:  # OSMesa, robosuite, torchvision and ONNX Runtime are optional, and fail in many ways.
        return Measured(None, note=f"did not run: {error!r}")
    best, setting = max((sum(own[setting] for own in rates), setting) for setting in rates[0])
    return Measured(best, sum(peaks_gb), setting)
