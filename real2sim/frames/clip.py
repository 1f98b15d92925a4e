"""What every kind of file offers to `open_frames`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError

MOST_PIXELS = 89_000_000  # Of one frame. It is checked before decoding, so a refusal takes no time or memory.

Job = Callable[[], Frame]  # The costly part of reading one frame. It may run on any thread.


class Counted(Protocol):
    def __len__(self) -> int: ...


class Clip(Counted, Protocol):
    """An image, a video, or one camera of a bag or data set."""

    @property
    def path(self) -> str: ...

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        """For frames `first`, `first + stride` and so on. What `needed` has no use for may be left undecoded."""


class NoImages(InputError):
    """A sound bag or data set that has no colour camera."""


Part = TypeVar("Part", bound=Counted)


def strided(parts: Iterable[Part], first: int, stride: int) -> Iterator[tuple[Part, int]]:
    """Takes every `stride`th frame across the parts: each part that has one, and its index there."""
    for part in parts:
        if first < (count := len(part)):
            yield part, first
            first = (first - count) % stride
        else:
            first -= count


def wants_depth(needed: ImageFormat | None) -> bool:
    return needed is None or needed.has_depth


def require_few_pixels(name: object, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{name} is {width}x{height}, over the limit of {MOST_PIXELS:,} pixels. Scale it down first.")
