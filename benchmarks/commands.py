"""Runs a command as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def kept(path: Path, measure: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result in `path`, which is measured first if it is not there."""
    if not path.exists():
        path.write_text(json.dumps(measure()))
    return dict(json.loads(path.read_text()))


def run_command(*arguments: object, variant: str | None = None) -> dict[str, Any]:
    """Its JSON object, with `seconds` taken from outside, `cpu_seconds`, and `peak_gb` of memory (on Linux)."""
    program = [sys.executable, Path(__file__).with_name("variants.py"), variant]
    command = [
        *map(str, (program if variant else [Path(sys.executable).with_name("real2sim")]) + [*arguments]),
        "--json",
    ]
    started_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command, output)
    costs = {"cpu_seconds": usage.ru_utime + usage.ru_stime, "peak_gb": usage.ru_maxrss * 1024 / 1e9}
    return dict(json.loads(output), seconds=time.monotonic() - started_s, **costs)
