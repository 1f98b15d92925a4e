"""Video files, read and written."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Self

import av
import numpy as np
from av.container import InputContainer

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm"}


@contextmanager
def _opened(path: Path) -> Iterator[InputContainer]:
    try:
        # Absolute, or FFmpeg would take a name with a colon for a URL.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream. Give a video file.")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated or not a video ({error.strerror}). Copy it again.") from error


def video_rate_hz(path: Path) -> float:
    with _opened(path) as container:
        return float(container.streams.video[0].guessed_rate or 30)


def count_video_frames(path: Path) -> int:
    """From the packets, without decoding them."""
    with _opened(path) as container:
        return sum(packet.size > 0 and not packet.is_discard for packet in container.demux(video=0))


def read_video(path: Path, first: int = 0, stride: int = 1) -> Iterator[Frame]:
    with _opened(path) as container:
        container.streams.video[0].thread_type = "AUTO"
        for index, picture in islice(enumerate(container.decode(video=0)), first, None, stride):
            # Phones store a portrait video on its side, with a tag that says so.
            rgb = np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90))
            yield Frame(np.ascontiguousarray(rgb), None, f"{path}, frame {index}")


class VideoWriter:
    """H.264 in a fragmented MP4, which still plays if the program is killed while writing it."""

    def __init__(self, path: Path, rate_hz: float) -> None:
        self._container = av.open(str(path.absolute()), "w", "mp4", {"movflags": "frag_keyframe+empty_moov"})
        options = {"crf": "17", "preset": "veryfast", "tune": "zerolatency", "g": "30"}
        self._stream = self._container.add_stream("h264", Fraction(rate_hz).limit_denominator(1001), options)
        self._started = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started:
            self._container.mux(self._stream.encode())
        self._container.close()

    def write(self, rgb: np.ndarray) -> None:
        rgb = np.pad(rgb, ((0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")  # H.264 needs even sides.
        if not self._started:
            self._stream.height, self._stream.width = rgb.shape[:2]
            self._started = True
        self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(rgb, format="rgb24")))
