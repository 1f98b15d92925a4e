"""Which of a video's packets must be decoded to get only some of its frames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import av

_NO_TIME = np.iinfo(np.int64).min
_ROW = np.dtype([("time", np.int64), ("key", bool), ("shown", bool)])


class Run(NamedTuple):
    """Packets from a key frame on, numbered in the order in which they are stored."""

    start: int
    end: int
    frames: int  # Of the wanted ones.


class PacketIndex:
    """It keeps ten bytes for each packet.

    :param reordered: the codec says that frames are not stored in the order in which they are shown.
    """

    def __init__(self, packets: Iterable["av.Packet"], *, reordered: bool) -> None:
        rows = ((_NO_TIME if one.pts is None else one.pts, one.is_keyframe, not one.is_discard) for one in packets)
        self._rows, self._reordered = np.fromiter(rows, _ROW), reordered
        self.frames = int(self._rows["shown"].sum())

    def plan(self, first: int, stride: int) -> tuple[list[int], list[Run]]:
        """The time stamps of frames `first`, `first + stride` and so on, and the runs that hold them.

        There are none unless the video starts with a key frame, and its time stamps tell the order of its frames.
        """
        times, keys = self._rows["time"], np.flatnonzero(self._rows["key"])
        order = np.argsort(times)
        in_order = len(keys) and keys[0] == order[0] == 0 and (np.diff(times[keys]) > 0).all()
        made_up = self._reordered and (np.diff(order) == 1).all()  # AVI stores none, so FFmpeg numbers the packets.
        if not in_order or made_up or times[0] == _NO_TIME or not np.diff(times[order]).all():
            return [], []
        wanted = order[self._rows["shown"][order]][first::stride]
        # By time, since a frame that is stored after a key frame but shown before it needs the key frame before that.
        starts = keys[np.searchsorted(times[keys], times[wanted], "right") - 1]
        if (starts > wanted).any():
            return [], []
        runs: list[Run] = []
        for start, packet in zip(starts.tolist(), wanted.tolist(), strict=True):
            run = runs.pop() if runs and start <= runs[-1].end else Run(start, start, 0)
            runs.append(Run(run.start, max(run.end, packet + 1), run.frames + 1))
        return times[wanted].tolist(), runs
