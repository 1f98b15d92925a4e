"""`open_frames`: the one way in for every file input."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from real2sim.core.devices import Frame, Origin
from real2sim.core.errors import InputError, require_positive
from real2sim.frames.images import DEPTH_ENDING, IMAGE_SUFFIXES, read_frame
from real2sim.frames.recording import Header, read_header
from real2sim.frames.video import VIDEO_SUFFIXES, count_video_frames, read_video


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


@dataclass(frozen=True)
class FrameFiles:
    """Images and videos in natural order. They are decoded one frame at a time."""

    files: tuple[Path, ...]
    headers: dict[Path, Header]  # By folder.
    depth_scale_m: float | None  # None: as each folder says.

    @property
    def origin(self) -> Origin:
        return "rig" if any(header.origin == "rig" for header in self.headers.values()) else "camera"

    @functools.cached_property
    def _counts(self) -> list[int]:
        return [count_video_frames(path) if is_video(path) else 1 for path in self.files]

    def __len__(self) -> int:
        return sum(self._counts)

    def __iter__(self) -> Iterator[Frame]:
        return self.spread(len(self))

    def spread(self, most: int) -> Iterator[Frame]:
        """At most `most` frames, evenly spaced over all the files."""
        return (frame for _, frame in self.with_files(-(-len(self) // most)))

    def with_files(self, stride: int = 1) -> Iterator[tuple[Path, Frame]]:
        """Every `stride`th frame, with the file that it is from."""
        first = 0
        for path, count in zip(self.files, self._counts, strict=True):
            if first < count and is_video(path):
                yield from ((path, frame) for frame in read_video(path, first, stride))
            elif first < count:
                yield path, read_frame(path, self.depth_scale_m or self.headers[path.parent].depth_scale_m)
            first = (first - count) % stride


def _natural_order(path: Path) -> list[str | int]:
    """2.png before 10.png."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", str(path)))]


def _is_frames(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not path.name.endswith(DEPTH_ENDING)


def _walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, but for hidden ones such as macOS's ._x.jpg."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def open_frames(source: str | Path, depth_scale_m: float | None = None) -> FrameFiles:
    """An image, a video, a recording, or a folder with any of these below it."""
    require_positive(depth_scale=depth_scale_m)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give an image, a video, or a folder of them.")
    files = sorted(filter(_is_frames, _walk(path) if path.is_dir() else [path]), key=_natural_order)
    headers = {folder: read_header(folder) for folder in {file.parent for file in files}}
    frames = FrameFiles(tuple(files), headers, depth_scale_m)
    if not len(frames):
        endings = " ".join(sorted(IMAGE_SUFFIXES) + sorted(VIDEO_SUFFIXES))
        raise InputError(f"{path} holds no colour images or video frames. These endings are read: {endings}.")
    return frames
