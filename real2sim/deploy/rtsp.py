"""Network cameras that speak RTSP."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager

import av
from av.container import InputContainer

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.urls import redacted
from real2sim.deploy.newest import FIRST_FRAME_TIMEOUT_S, LazyFrame, NewestFrame, draining

# Over UDP a lost packet smears the picture up to the next key frame. Probing would queue seconds of video.
_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video", "probesize": "32", "max_delay": "0"}
_CAUGHT_UP_S = 0.002  # A packet that took this long to fetch was not waiting in the socket.


def _connect(url: str, timeout_s: float) -> InputContainer:
    av.logging.set_level(None)  # FFmpeg's messages quote the address with its password.
    try:
        container = av.open(url, format="rtsp", options=_OPTIONS, timeout=timeout_s, metadata_errors="ignore")
        if container.streams.video and container.streams.video[0].codec_context:
            return container
        container.close()
        why = "it has no video that FFmpeg can decode"
    except av.FFmpegError as error:
        why = "it does not answer" if isinstance(error, av.ExitError) else str(error.strerror)
    # Out here, so that the error above, which quotes the address, is not chained to this one.
    raise InputError(f"Cannot open {redacted(url)}: {why}. Check the address, the user name and the password.")


def _converted(picture: av.VideoFrame, name: str, arrived_s: float) -> Frame:
    return Frame(picture.to_ndarray(format="rgb24").copy(), None, name, arrived_s=arrived_s)


def _frames(container: InputContainer, name: str) -> Iterator[LazyFrame]:
    """Every packet must be decoded, so on a busy computer they pile up in the socket. Such frames are dated back."""
    stream = container.streams.video[0]
    stream.thread_type = "SLICE"  # Each thread for whole frames would hold one back.
    asked_s, stream_start_s = time.monotonic(), None
    for packet in container.demux(stream):
        arrived_s = time.monotonic()
        if packet.dts is not None and packet.time_base:
            sent_s = float(packet.dts * packet.time_base)
            if stream_start_s is None or arrived_s - asked_s > _CAUGHT_UP_S:
                stream_start_s = arrived_s - sent_s
            arrived_s = min(arrived_s, stream_start_s + sent_s)
        try:
            pictures = stream.decode(packet)
        except av.InvalidDataError:  # As before the first key frame.
            pictures = []
        for picture in pictures:
            if not picture.is_corrupt:
                yield functools.partial(_converted, picture, name, arrived_s)
        asked_s = time.monotonic()


@contextmanager
def open_rtsp(url: str, timeout_s: float) -> Iterator[NewestFrame]:
    name, container = redacted(url), _connect(url, max(timeout_s, FIRST_FRAME_TIMEOUT_S))
    with draining(NewestFrame(name, timeout_s), _frames(container, name), container.close) as newest:
        yield newest
