"""Video files, read and written."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np
from av.container import InputContainer

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.clip import Job, require_few_pixels

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}


@contextmanager
def _opened(path: str) -> Iterator[InputContainer]:
    try:
        # Absolute, or FFmpeg would take a name with a colon for a URL.
        with av.open(
            str(Path(path).absolute()), options={"protocol_whitelist": "file"}, metadata_errors="ignore"
        ) as container:
            if not container.streams.video:
                raise InputError(f"{path} has no video stream. Give a video file.")
            yield container
    except av.FFmpegError as error:
        raise InputError(f"{path} is truncated or not a video ({error.strerror}). Copy it again.") from error


class Video:
    def __init__(self, path: str) -> None:
        self.path = path
        with _opened(path) as container:
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"{path} is in a codec that FFmpeg cannot decode. Export it as H.264.")
            require_few_pixels(path, stream.width, stream.height)
            self.rate_hz = float(stream.guessed_rate or 30)
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            # From the packets, without decoding them. The count in the header is often missing or wrong.
            self._count = sum(packet.size > 0 and not packet.is_discard for packet in container.demux(stream))

    def __len__(self) -> int:
        return self._count

    def pictures(self, first: int, stride: int) -> Iterator[av.VideoFrame]:
        with _opened(self.path) as container:
            container.streams.video[0].thread_type = "AUTO"
            yield from islice(container.decode(video=0), first, None, stride)

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        for number, picture in enumerate(self.pictures(first, stride)):
            yield functools.partial(self._frame, first + number * stride, picture)

    def _frame(self, index: int, picture: av.VideoFrame) -> Frame:
        rgb: np.ndarray = picture.to_ndarray(format="rgb24")
        if self._pixel_aspect != 1:  # Camcorders and capture cards store pixels that are not square.
            rgb = cv2.resize(rgb, (round(picture.width * self._pixel_aspect), picture.height))
        # Phones store a portrait video on its side, with a tag that says so.
        rgb = np.rot90(rgb, round(picture.rotation / 90))
        return Frame(np.ascontiguousarray(rgb), None, f"{self.path}, frame {index}")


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
