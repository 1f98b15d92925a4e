"""The log that every run leaves: a recording that forgets its oldest frames, in a folder that forgets old runs."""

import functools
import itertools
import os
import re
import shutil
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from real2sim.core.devices import Camera, Frame
from real2sim.core.progress import say
from real2sim.core.runs import make_folder
from real2sim.deploy.background import Background
from real2sim.deploy.cameras import FileCamera, locks_of
from real2sim.deploy.loop import Step
from real2sim.deploy.sinks import step_facts
from real2sim.frames.recording import HEADER_FILE, LOG_FILE, RecordingWriter

RUNS_FOLDER = Path("runs")
_MARK_FILE = ".run-log"  # Holds its folder's name, so a run that the user has renamed is no longer ours.
_OLDER_LOG_FILE = "log.older.jsonl"
_FRAME_FILE = re.compile(r"\.?(\d{6,})(_depth)?\.png")
_MOST_WAITING_FRAMES, _MOST_WAITING_LINES = 16, 10_000
_LINES_SHARE = 0.05  # Of a run's bytes, for each of its two files of lines.


@dataclass(frozen=True)
class LogLimits:
    run_bytes: int = 10**9
    all_runs_bytes: int = 4 * 10**9
    free_bytes: int = 10**9  # The log stops when the disk has less left.


def _own_files(folder: Path) -> list[Path]:
    """What a run log wrote in this folder, with its mark last. Nothing, if it is no run log."""
    mark = folder / _MARK_FILE
    if folder.is_symlink() or not mark.is_file() or mark.read_bytes() != os.fsencode(folder.name):
        return []
    texts = [path for name in (HEADER_FILE, _OLDER_LOG_FILE, LOG_FILE) if (path := folder / name).is_file()]
    numbers = (int(number) for path in texts for number in re.findall(rb'"frame": "(\d+)\.png"', path.read_bytes()))
    last = max(numbers, default=-1) + 1  # A kill may have come between a frame and its line.
    frames = [path for path in folder.iterdir() if (name := _FRAME_FILE.fullmatch(path.name)) and int(name[1]) <= last]
    return [*frames, *texts, mark]


def _delete(folder: Path, files: list[Path]) -> None:
    for path in files:
        path.unlink(missing_ok=True)
    with suppress(OSError):  # The user has put something in it.
        folder.rmdir()


def _delete_old_runs(root: Path, most_bytes: int, in_use: set[Path]) -> None:
    """Those that were last written longest ago go first."""
    runs = []
    for folder in root.iterdir():
        with suppress(OSError):  # Another user's, or another run deletes it just now.
            if files := _own_files(folder):
                stats = [path.lstat() for path in files]
                runs.append((max(s.st_mtime_ns for s in stats), sum(s.st_size for s in stats), folder, files))
    total_bytes = sum(size_bytes for _, size_bytes, _, _ in runs)
    for _, size_bytes, folder, files in sorted(runs):
        if total_bytes > most_bytes and folder.resolve() not in in_use:
            with suppress(OSError):
                _delete(folder, files)
                total_bytes -= size_bytes


def _new_folder(root: Path) -> Path:
    stamp = time.strftime("%Y-%m-%d_%H-%M-%S")
    for count in itertools.count(1):
        with suppress(FileExistsError):
            (folder := root / (stamp if count == 1 else f"{stamp}_{count}")).mkdir()
            break
    return folder


class RunLog:
    """A sink. It writes on another thread, and leaves frames out rather than keep a live camera's loop waiting."""

    def __init__(self, folder: Path, camera: Camera, limits: LogLimits) -> None:
        self.folder, self._limits = folder, limits
        self._recording = RecordingWriter(folder, camera.origin, locks_of(camera))
        (folder / _MARK_FILE).write_bytes(os.fsencode(folder.name))
        self._frames: deque[tuple[list[Path], int]] = deque()  # The files of each frame that is kept, and their size.
        self._frames_bytes = self._left_out = 0
        self._background = Background("The run log", _MOST_WAITING_LINES)

    def __call__(self, step: Step) -> None:
        has_room = self._background.waiting < _MOST_WAITING_FRAMES
        self._left_out += not has_room
        job = functools.partial(self._write, step.frame if has_room else None, step_facts(step))
        self._background.submit(job, wait=step.frame.arrived_s is None)  # Files can wait, and so lose no frame.

    def note(self, facts: dict[str, Any]) -> None:
        """A line with no frame, such as how an episode ended."""
        self._background.submit(functools.partial(self._write, None, facts))

    def close(self) -> None:
        self._background.close()
        if self._left_out:
            say(f"The disk was too slow for {self._left_out} frames. The run log has only their lines.")

    def _write(self, frame: Frame | None, facts: dict[str, Any]) -> None:
        if shutil.disk_usage(self.folder).free < self._limits.free_bytes:
            raise OSError(f"the disk of {self.folder} has less than {self._limits.free_bytes / 1e9:g} GB free.")
        if files := self._recording.add(frame, facts):
            self._frames.append((files, sum(path.stat().st_size for path in files)))
            self._frames_bytes += self._frames[-1][1]
        # The last frames before a stop are the ones that explain it.
        while self._frames_bytes > (1 - 2 * _LINES_SHARE) * self._limits.run_bytes:
            files, size_bytes = self._frames.popleft()
            self._frames_bytes -= size_bytes
            for path in reversed(files):
                path.unlink(missing_ok=True)
        if (self.folder / LOG_FILE).stat().st_size > _LINES_SHARE * self._limits.run_bytes:
            (self.folder / LOG_FILE).replace(self.folder / _OLDER_LOG_FILE)


@contextmanager
def open_run_log(camera: Camera, root: Path = RUNS_FOLDER, limits: LogLimits | None = None) -> Iterator[RunLog]:
    """A sink that logs to a new folder below `root`, its `folder`. Open it before the robot moves, and close it after.

    To make room it deletes the oldest run logs there, but never one that `camera` replays, nor any other file.
    """
    limits = limits or LogLimits()
    make_folder(root)
    replayed = {Path(clip.path).parent for clip in camera.files.clips} if isinstance(camera, FileCamera) else set()
    _delete_old_runs(root, limits.all_runs_bytes - limits.run_bytes, {folder.resolve() for folder in replayed})
    log = RunLog(_new_folder(root), camera, limits)
    try:
        yield log
    finally:
        log.close()
