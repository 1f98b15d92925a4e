"""Flags in, exit codes out. A command's flags and help are its API function's arguments and docstring."""

import atexit
import gc
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any

import tyro

import real2sim
from real2sim.cli.summary import summarise
from real2sim.core.errors import Real2SimError
from real2sim.core.launch import is_first_rank
from real2sim.core.progress import say

BAD_INPUT, SAFETY_STOP, INTERRUPTED = 2, 3, 130
_RENAMED = {"import_cyclegan": "import"}  # No function can be named after a keyword.
_COMMANDS = {_RENAMED.get(name, name.replace("_", "-")): getattr(real2sim, name) for name in real2sim.COMMANDS}
_DESCRIPTION = "From a camera's frames to a working vision policy. Add --json to any command for one object on stdout."


def _with_camera_value(arguments: list[str]) -> list[str]:
    """A bare --camera is device 0."""
    if "--camera" in arguments:
        after = arguments.index("--camera") + 1
        if after == len(arguments) or arguments[after].startswith("--"):
            return [*arguments[:after], "0", *arguments[after:]]
    return arguments


@contextmanager
def _rare_full_collections() -> Iterator[None]:
    """Walking all of torch's objects again and again, while it is imported, is a quarter of a command's start."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], 1000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def _run(arguments: list[str]) -> tuple[dict[str, Any], int]:
    try:
        result = tyro.extras.subcommand_cli_from_dict(
            _COMMANDS,
            prog="real2sim",
            description=_DESCRIPTION,
            args=_with_camera_value(arguments),
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except (Real2SimError, OSError) as error:  # A full disk or a locked folder is no fault of the program either.
        say(f"Error: {error}", on_any_rank=True)
        return {"error": str(error)}, BAD_INPUT
    except SystemExit as stop:
        if not stop.code:  # --help
            raise
        return {"error": "The command line is not valid. See stderr."}, BAD_INPUT
    except KeyboardInterrupt:
        return {"error": "interrupted"}, INTERRUPTED
    if result.get("safety_stop"):
        say(f"Safety stop: {result['safety_stop']}.")
        return result, SAFETY_STOP
    return result, 0


def main(arguments: Sequence[str] | None = None) -> int:
    # After each torch operation its threads would spin for milliseconds, on the cores that the simulator needs.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    as_json = "--json" in arguments
    atexit.register(gc.freeze)  # Or Python would spend over half a second on collections as it exits.
    # In the demo, full collections may free what one stage leaves before the next.
    collections = nullcontext() if arguments[:1] == ["demo"] else _rare_full_collections()
    with collections, redirect_stdout(sys.stderr if as_json else sys.stdout):
        result, code = _run([argument for argument in arguments if argument != "--json"])
    if not is_first_rank():
        return code
    if as_json:
        print(json.dumps(result))
    elif "error" not in result:
        print(summarise(result))
    return code
