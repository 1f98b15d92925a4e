"""Slow work for the loop's sinks, done on a thread of its own."""

import queue
import threading
from collections.abc import Callable

from real2sim.core.progress import say

_CLOSING_TIMEOUT_S = 10.0


class Background:
    """Runs jobs in order. If one fails, that is said once and no more are run: a robot's task goes on without them.

    :param name: for that message, such as "The viewer".
    :param most_waiting: further jobs are dropped.
    """

    def __init__(self, name: str, most_waiting: int) -> None:
        self._name, self._most_waiting, self._failed = name, most_waiting, False
        self._jobs: queue.Queue[Callable[[], object] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._jobs.qsize()

    def submit(self, job: Callable[[], object], *, wait: bool = False) -> None:
        if self.waiting < self._most_waiting:
            self._jobs.put(job)
        if wait:
            self._jobs.join()

    def close(self) -> None:
        """Finishes the jobs, unless they hang."""
        self._jobs.put(None)
        self._thread.join(_CLOSING_TIMEOUT_S)

    def _work(self) -> None:
        while job := self._jobs.get():
            try:
                if not self._failed:
                    job()
            except Exception as error:
                self._failed = True
                say(f"{self._name} has stopped, and the run goes on: {error}")
            self._jobs.task_done()
