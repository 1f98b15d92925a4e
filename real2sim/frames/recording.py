"""A recording: numbered PNG frames, `log.jsonl` with a line for each, and `recording.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from real2sim.core.capture import CaptureSettings, Locks
from real2sim.core.devices import Frame, Origin
from real2sim.core.runs import make_empty_folder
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
        self.size_bytes = 0

    def add(self, frame: Frame | None, facts: dict[str, Any]) -> None:
        """With no frame, only the line is written."""
        name = self._write(frame) if frame else None
        with (self._folder / LOG_FILE).open("a") as log:
            self.size_bytes += log.write(json.dumps({"frame": name, **facts}) + "\n")

    def _write(self, frame: Frame) -> str:
        name = f"{self.count:06d}.png"
        hidden = self._folder / f".{name}"  # Readers pass over hidden files.
        # Colour comes last, so that no frame is seen without its depth or its header.
        parts = [] if frame.depth_m is None else [hidden.with_stem(f"{hidden.stem}_depth")]
        if not self.count:
            parts.append(self._folder / f".{HEADER_FILE}")
            parts[-1].write_text(self._header(frame).model_dump_json(indent=1))
        write_frame(hidden, frame, FINE_DEPTH_SCALE_M)
        for part in *parts, hidden:
            self.size_bytes += part.rename(part.with_name(part.name[1:])).stat().st_size
        self.count += 1
        return name

    def _header(self, frame: Frame) -> Header:
        capture = None
        if self._origin == "camera" and frame.arrived_s is not None:
            capture = CaptureSettings(size_px=(frame.rgb.shape[1], frame.rgb.shape[0]), locks=self._locks)
        return Header(origin=self._origin, depth_scale_m=FINE_DEPTH_SCALE_M, capture=capture)
