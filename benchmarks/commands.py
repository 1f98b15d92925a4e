"""Runs a command as a user does, in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any


def run_command(*arguments: object) -> dict[str, Any]:
    """Its JSON object, with `seconds` taken from outside and with its peak memory as `peak_gb` (on Linux)."""
    command = [str(Path(sys.executable).with_name("real2sim")), *map(str, arguments), "--json"]
    started_s = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command, output)
    return dict(json.loads(output), seconds=time.monotonic() - started_s, peak_gb=usage.ru_maxrss * 1024 / 1e9)
