"""A recording: numbered PNG frames, `log.jsonl` with a line for each, and `recording.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from real2sim.core.capture import CaptureSettings, Locks
from real2sim.core.devices import Frame, Origin
from real2sim.core.runs import make_empty_folder, replacing
from real2sim.core.schema import Settings, read_versioned
from real2sim.frames.images import FINE_DEPTH_SCALE_M, write_frame

FORMAT_VERSION = 1
HEADER_FILE, LOG_FILE = "recording.json", "log.jsonl"


class Header(Settings):
    format_version: int = FORMAT_VERSION
    origin: Origin = "camera"
    depth_scale_m: PositiveFloat | None = None
    capture: CaptureSettings | None = None  # None: the frames came from files or from the rig.


def read_header(folder: Path) -> Header:
    """What a folder says of its frames. One that is no recording holds camera frames, and names no depth scale."""
    path = folder / HEADER_FILE
    return read_versioned(Header, path, FORMAT_VERSION) if path.exists() else Header()


class RecordingWriter:
    """A file gets its name only once it is whole, so a kill loses at most one frame and spoils none.

    :param locks: the camera's. They are stored with its resolution.
    """

    def __init__(self, folder: Path, origin: Origin, locks: Locks | None = None) -> None:
        make_empty_folder(folder)
        self._folder, self._origin, self._locks = folder, origin, locks
        self.count = 0  # Of frames.

    def add(self, frame: Frame | None, facts: dict[str, Any]) -> list[Path]:
        """Returns the frame's files. With no frame, only the line is written."""
        files = self._write(frame) if frame else []
        with (self._folder / LOG_FILE).open("a") as log:
            log.write(json.dumps({"frame": files[-1].name if files else None, **facts}) + "\n")
        return files

    def _write(self, frame: Frame) -> list[Path]:
        if not self.count:
            with replacing(self._folder / HEADER_FILE) as path:
                path.write_text(self._header(frame).model_dump_json(indent=1))
        # Readers pass over hidden files. Colour is shown last, so that no frame is seen without its depth.
        hidden = write_frame(self._folder / f".{self.count:06d}.png", frame, FINE_DEPTH_SCALE_M)
        self.count += 1
        return [path.rename(path.with_name(path.name[1:])) for path in reversed(hidden)]

    def _header(self, frame: Frame) -> Header:
        capture = None
        if self._origin == "camera" and frame.arrived_s is not None:
            capture = CaptureSettings(size_px=(frame.rgb.shape[1], frame.rgb.shape[0]), locks=self._locks)
        return Header(origin=self._origin, depth_scale_m=FINE_DEPTH_SCALE_M, capture=capture)
