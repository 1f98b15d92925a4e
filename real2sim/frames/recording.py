"""A recording: numbered PNG frames, `log.jsonl` with a line for each, and `recording.json`."""

import json
from pathlib import Path
from typing import Any

from pydantic import PositiveFloat

from real2sim.core.devices import Frame, Origin
from real2sim.core.runs import make_empty_folder
from real2sim.core.schema import Settings, read_versioned
from real2sim.frames.images import MILLIMETRE_M, write_frame

FORMAT_VERSION = 1
_HEADER_FILE = "recording.json"
_DEPTH_SCALE_M = MILLIMETRE_M / 10


class Header(Settings):
    format_version: int = FORMAT_VERSION
    origin: Origin = "camera"
    depth_scale_m: PositiveFloat | None = None


def read_header(folder: Path) -> Header:
    """What a folder says of its frames. One that is no recording holds camera frames, and names no depth scale."""
    path = folder / _HEADER_FILE
    return read_versioned(Header, path, FORMAT_VERSION) if path.exists() else Header()


class RecordingWriter:
    """Each frame is whole on disk before the next is taken, so a kill loses at most one."""

    def __init__(self, folder: Path, origin: Origin) -> None:
        make_empty_folder(folder)
        self._folder = folder
        self._header = Header(origin=origin, depth_scale_m=_DEPTH_SCALE_M)
        self.count = 0

    def add(self, frame: Frame, facts: dict[str, Any]) -> None:
        if not self.count:
            (self._folder / _HEADER_FILE).write_text(self._header.model_dump_json(indent=1))
        name = f"{self.count:06d}.png"
        write_frame(self._folder / name, frame, _DEPTH_SCALE_M)
        with (self._folder / "log.jsonl").open("a") as log:
            print(json.dumps({"frame": name, **facts}), file=log)
        self.count += 1
