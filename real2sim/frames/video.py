"""Video files, read and written. PyAV is imported only when one is met, since it loads all of FFmpeg."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

import cv2
import numpy as np

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.clip import Job, require_few_pixels
from real2sim.frames.packets import PacketIndex

if TYPE_CHECKING:
    import av
    from av.container import InputContainer
    from av.video.codeccontext import VideoCodecContext

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}


@contextmanager
def _opened(path: str) -> Iterator[InputContainer]:
    import av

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


def _packets(container: InputContainer) -> Iterator[av.Packet]:
    return (packet for packet in container.demux(video=0) if packet.size)


def _decoded(decoder: VideoCodecContext, packets: Iterable[av.Packet], times: set[int]) -> Iterator[av.VideoFrame]:
    """The frames with these time stamps, from packets that start at a key frame."""
    for packet in chain(packets, [None]):
        if packet is not None and decoder.name == "h264":  # Only there is it certain that no frame refers to these.
            decoder.skip_frame = "DEFAULT" if packet.pts in times else "NONREF"
        yield from (picture for picture in decoder.decode(packet) if picture.pts in times)
    decoder.flush_buffers()


class Video:
    def __init__(self, path: str) -> None:
        self.path = path
        with _opened(path) as container:
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError(f"{path} is in a codec that FFmpeg cannot decode. Export it as H.264.")
            require_few_pixels(path, stream.width, stream.height)
            self.rate_hz, self.frame_pixels = float(stream.guessed_rate or 30), stream.width * stream.height
            self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
            # From the packets, without decoding them. The count in the header is often missing or wrong.
            self._packets = PacketIndex(_packets(container), reordered=stream.codec_context.has_b_frames)

    def __len__(self) -> int:
        return self._packets.frames

    def pictures(self, first: int, stride: int) -> Iterator[av.VideoFrame]:
        """Frames `first`, `first + stride` and so on."""
        if first or stride > 1:
            for picture in self._picked(first, stride):
                yield picture
                first += stride
        if first < len(self):
            with _opened(self.path) as container:
                container.streams.video[0].thread_type = "AUTO"
                yield from islice(container.decode(video=0), first, None, stride)

    def _picked(self, first: int, stride: int) -> Iterator[av.VideoFrame]:
        """The same frames from only the packets that they need, for as long as the time stamps bear that out."""
        import av

        times, runs = self._packets.plan(first, stride)
        wanted, due = set(times), iter(times)
        with _opened(self.path) as container, suppress(av.FFmpegError):  # A full decode shows whether it is damage.
            decoder, packets, read = container.streams.video[0].codec_context, _packets(container), 0
            decoder.thread_type = "AUTO"
            for run in runs:
                found = 0
                for picture in _decoded(decoder, islice(packets, run.start - read, run.end - read), wanted):
                    if picture.pts != next(due, None) or picture.is_corrupt:
                        return
                    found += 1
                    yield picture
                if found < run.frames:
                    return
                read = run.end

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        for number, picture in enumerate(self.pictures(first, stride)):
            yield functools.partial(self._frame, first + number * stride, picture)

    def _frame(self, index: int, picture: av.VideoFrame) -> Frame:
        rgb: np.ndarray = picture.to_ndarray(format="rgb24", threads=1)  # Frames run side by side already.
        if self._pixel_aspect != 1:  # Camcorders and capture cards store pixels that are not square.
            rgb = cv2.resize(rgb, (round(picture.width * self._pixel_aspect), picture.height))
        # Phones store a portrait video on its side, with a tag that says so.
        rgb = np.rot90(rgb, round(picture.rotation / 90))
        return Frame(np.ascontiguousarray(rgb), None, f"{self.path}, frame {index}")


class VideoWriter:
    """H.264 in a fragmented MP4, which still plays if the program is killed while writing it."""

    def __init__(self, path: Path, rate_hz: float) -> None:
        import av

        self._container = av.open(str(path.absolute()), "w", "mp4", {"movflags": "frag_keyframe+empty_moov"})
        options = {"crf": "17", "preset": "veryfast", "tune": "zerolatency", "g": "30"}
        self._stream = self._container.add_stream("h264", Fraction(rate_hz).limit_denominator(1001), options)
        self._stream.codec_context.thread_count = 1  # Frames are small, and the other cores are making the next ones.
        self._converter, self._started = av.video.reformatter.VideoReformatter(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._started:
            self._container.mux(self._stream.encode())
        self._container.close()

    def write(self, rgb: np.ndarray) -> None:
        import av

        if len(rgb) % 2 or rgb.shape[1] % 2:  # H.264 needs even sides.
            rgb = np.pad(rgb, ((0, len(rgb) % 2), (0, rgb.shape[1] % 2), (0, 0)), "edge")
        if not self._started:
            self._stream.height, self._stream.width = rgb.shape[:2]
            self._started = True
        picture = self._converter.reformat(av.VideoFrame.from_ndarray(rgb, format="rgb24"), format="yuv420p", threads=1)
        self._container.mux(self._stream.encode(picture))
