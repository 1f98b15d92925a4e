"""The person at the cell, or the command that stands in for them. The arm is at rest whenever they are asked."""

import os
import shlex
import shutil
import subprocess
import sys

from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.deploy.guard import GuardStop


def answer(question: str) -> str | None:
    """None: the input has ended."""
    if os.name == "posix" and sys.stdin.isatty():
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A key pressed earlier is no answer to this question.
    say(question)
    return line.strip().lower() if (line := sys.stdin.readline()) else None


def confirm(move: str) -> bool:
    return answer(f"{move}? Press Enter to go on, or n and Enter to stop.") in ("", "y", "yes")


def ask(task: str) -> None:
    if not confirm(f"{task}. Ready"):
        raise GuardStop("declined", "the question was not answered with Enter")


class Reset:
    """Readies the cell for the next episode, by a `command` that is run with no shell, or else by asking."""

    def __init__(self, command: str | None) -> None:
        try:
            self._words = shlex.split(command or "", posix=os.name == "posix")
        except ValueError as error:
            raise InputError(f"--reset is no command line: {error}. Check its quotes.") from error
        if command is not None and not (self._words and shutil.which(self._words[0])):
            raise InputError(f"--reset must start with a program that can be run, but is '{command}'.")
        self.is_attended = command is None

    def __call__(self, task: str) -> None:
        if self.is_attended:
            ask(f"{task}, and stand clear")
        elif code := subprocess.run(self._words, stdout=2, check=False).returncode:  # Standard output is for --json.
            raise GuardStop("reset", f"the --reset command ended with exit code {code}")
