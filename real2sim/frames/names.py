"""What the name of a file, folder or topic says: colour or depth, which view, and when."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median
from typing import TypeVar

Item = TypeVar("Item")

_DEPTH = {"depth", "depths", "depthmap", "depthmaps", "depthimage", "depthimages"}
_COLOUR = {"rgb", "rgba", "rgbs", "bgr", "color", "colour", "colors", "colours"}
_ALIGNED = {"aligned", "align", "registered"}
_PREVIEW = {"vis", "viz", "visualization", "preview", "colormap", "colorized", "colored", "colourised", "coloured"}
# These do not tell one view from another. A stereo camera gives the depth of its left eye.
_FILLER = {"image", "images", "img", "imgs", "frame", "frames", "camera", "cam", "map", "maps", "left", "d", "to"}
_FILLER |= {"raw", "rect", "sync", "compressed", "observation", "png", "jpg", "mm", "m"}
_NO_VIEW = _DEPTH | _COLOUR | _ALIGNED | _FILLER
_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]", name)]


def view(name: str) -> str:
    """What a colour name and its depth name have in common: 'wrist 07' for wrist_rgb_07 and wrist-depth-07."""
    return " ".join(word for word in words(name) if word not in _NO_VIEW)


def says_depth(name: str) -> bool:
    return "depth" in name.lower() and not _DEPTH.isdisjoint(words(name))


def says_colour(name: str) -> bool:
    return not _COLOUR.isdisjoint(words(name))


def says_aligned(name: str) -> bool:
    return not _ALIGNED.isdisjoint(words(name))


def says_preview(name: str) -> bool:
    """Depth that was painted for people to look at."""
    return says_depth(name) and bool(_PREVIEW.intersection(words(name)) or re.search(r"(?i)depth[-_. ]?colou?r", name))


def in_natural_order(items: Sequence[Item], path_of: Callable[[Item], str] = str) -> list[Item]:
    """2.png before 10.png, and the time 1700000000.25 before 1700000000.5."""
    # All as one text, since a search for each of 50,000 names takes several times as long.
    text = "\0".join([*map(path_of, items), ""])
    if (shapes := text.translate(_DIGITS_TO_ZERO)) == shapes[: shapes.find("\0") + 1] * len(items):
        return sorted(items, key=path_of)  # They differ in their digits alone, as 0009.png and 0010.png do.
    parts = re.split(r"(\d\d*(?:(?<=\d{9})\.\d+)?)", text.replace("/", "\1"))  # A folder's name ends first.
    parts[1::2] = ["0" + chr(len(number.partition(".")[0])) + number for number in parts[1::2]]  # Shorter ones first.
    keys = "".join(parts).split("\0")
    return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]


def time_s(name: str) -> float | None:
    """The Unix time (in s, ms, µs or ns) or the date and time in a name."""
    if date := re.search(r"(?<!\d)(20\d\d)-?(\d\d)-?(\d\d)[-_T ]?(\d\d)[-_:.]?(\d\d)[-_:.]?(\d\d)[-_.]?(\d*)", name):
        try:
            whole = datetime.strptime("".join(date.groups()[:6]), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        except ValueError:
            return None
        return whole.timestamp() + float(f"0.{date[7]}")
    if unix := re.search(r"(?<!\d)([1-9]\d{9})(?:[._](\d+)|((?:\d{3}){1,3})(?!\d))", name):
        return float(f"{unix[1]}.{unix[2] or unix[3]}")
    return None


def longest_gap_s(depth_times_s: list[float]) -> float:
    """How far apart colour and depth may be taken and still be one frame. A slow sensor is given longer."""
    periods_s = [later - earlier for earlier, later in pairwise(sorted(set(depth_times_s)))]
    return min(max(0.75 * median(periods_s or [0]), 0.05), 0.15)
