"""Work on a stream of frames that runs on other threads, a little ahead of its use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

# OpenCV counts only the cores that this process may use. More than eight threads would wait for the GIL.
THREADS = min(8, cv2.getNumberOfCPUs())
AHEAD = 2 * THREADS  # Jobs that are begun before they are asked for. This bounds the memory.

Label = TypeVar("Label")
Result = TypeVar("Result")


def run_ahead(jobs: Iterable[tuple[Label, Callable[[], Result]]]) -> Iterator[tuple[Label, Callable[[], Result]]]:
    """The same jobs in the same order, already begun. It pays for those that release the GIL."""
    running: deque[tuple[Label, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(THREADS)
    try:
        for label, job in jobs:
            running.append((label, pool.submit(job)))
            if len(running) > AHEAD:
                oldest, future = running.popleft()
                yield oldest, future.result
        yield from ((label, future.result) for label, future in running)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
