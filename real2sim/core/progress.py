"""Messages and progress for the user. All of it goes to stderr, and of several ranks only the first speaks."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from real2sim.core.launch import is_first_rank

_LOG_PERIOD_S = 15


class Report(Protocol):
    def __call__(self, done: int, status: str = "") -> None: ...


def say(message: str, *, on_any_rank: bool = False) -> None:
    if on_any_rank or is_first_rank():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Report]:
    """A bar with the time left on a terminal. In a log file, a line with the same facts now and then."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    status_column = TextColumn("{task.fields[status]}", markup=False)
    began_s = logged_s = time.monotonic()
    has_bar = console.is_terminal and is_first_rank()
    with Progress(*columns, status_column, console=console, disable=not has_bar) as bar:
        task = bar.add_task(title, total=total, completed=start, status="")

        def report(done: int, status: str = "") -> None:
            nonlocal logged_s
            bar.update(task, completed=done, status=status)
            now_s = time.monotonic()
            if bar.disable and done > start and (now_s - logged_s > _LOG_PERIOD_S or done >= total):
                logged_s = now_s
                left = timedelta(seconds=round((now_s - began_s) * (total - done) / (done - start)))
                say(f"{title}: {done}/{total}, {left} left. {status}".strip())

        yield report
