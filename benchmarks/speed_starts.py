"""How long a user waits for help, for the loop's first command, and for a trainer to start."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from commands import run_command
from speed_rows import Plan, Row, within
from speed_timing import Measured, measure

_PROGRAM = Path(sys.executable).with_name("real2sim")
_REPEATS = 3


def _help_s(command: list[str]) -> float:
    started_s = time.perf_counter()
    subprocess.run([_PROGRAM, *command, "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started_s


def _slowest_help_s() -> float:
    from real2sim.cli.main import _COMMANDS

    slowest = max([[], *([name] for name in _COMMANDS)], key=_help_s)
    return median(_help_s(slowest) for _ in range(_REPEATS))


def _first_command_s(folder: Path, *flags: object) -> float:
    """Until the loop reports its first step."""
    command = [str(_PROGRAM), "infer", "--steps", "1", *map(str, flags)]
    started_s, times_s = time.perf_counter(), []
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if line.startswith("step 0"):
                times_s.append(time.perf_counter() - started_s)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return times_s[0]


def starting(plan: Plan) -> Iterator[Row]:
    """Each command but --help runs twice, and the first run compiles its kernels."""
    yield within("--help, of the slowest command", measure(_slowest_help_s), 0.3)
    real, translator, policy = (plan.folder / name for name in ("real", "translator", "policy"))
    run_command("record", "--camera", "rig", "--frames", 2, "--out", real)
    trainers: dict[str, tuple[object, ...]] = {
        "train-cyclegan": ("--domains", real, "sim", "--out", translator),
        "train-policy": ("--translator", translator, "--out", policy),
    }
    for trainer, flags in trainers.items():
        *_, run = (run_command(trainer, *flags, "--steps", 1, "--overwrite") for _ in range(2))
        yield within(
            f"A second start of {trainer}", Measured(run["seconds"], run["peak_gb"], "a whole run of --steps 1"), 8
        )
    flags = "--camera", real, "--policy", policy, "--translator", translator
    *_, first_command = (measure(_first_command_s, plan.folder, *flags) for _ in range(2))
    yield within("The first command of infer", first_command, 3)
