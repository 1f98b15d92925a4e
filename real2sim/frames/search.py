"""From the text that names a source to the files that it stands for."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from real2sim.frames.bags import is_bag_folder
from real2sim.frames.lerobot import is_data_set
from real2sim.frames.stills import Listing, list_folder
from real2sim.frames.streams import CHOICE_MARK

_DOMAIN_FOLDERS = {"real": "traina", "sim": "trainb"}


class Matches(NamedTuple):
    root: Path  # Outputs are named by their place below it.
    paths: list[str]
    choice: str  # Of a camera, from after the @.


def match(source: str | Path) -> Matches:
    """A path that exists is taken as it is, whatever marks it holds."""
    text = os.path.expanduser(source)  # noqa: PTH111 - Path.expanduser raises on ~photos, which may be a file.
    place, _, choice = text.rpartition(CHOICE_MARK)
    for pattern, chosen in (text, ""), (place, choice):
        if pattern and os.path.exists(pattern):  # noqa: PTH110 - Path.exists raises on a name that is too long.
            return Matches(Path(pattern) if Path(pattern).is_dir() else Path(pattern).parent, [pattern], chosen)
        if paths := glob.glob(pattern, recursive=True):  # noqa: PTH207 - Path.glob takes no absolute pattern.
            return Matches(Path(re.split(r"[*?[]", pattern)[0] + "_").parent, paths, chosen)
    return Matches(Path(), [], "")


def source_exists(source: str | Path) -> bool:
    """`Path.exists` for a source, which may be a glob or may name a camera."""
    return bool(match(source).paths)


def domain_folder(source: Path, domain: Literal["real", "sim"]) -> Path:
    """Of a folder that has trainA and trainB, trainA for real and trainB for sim. Any other source is its own."""
    folders = {name.lower(): name for name in list_folder(source)[0]} if source.is_dir() else {}
    has_both = folders.keys() >= {*_DOMAIN_FOLDERS.values()}
    return source / folders[_DOMAIN_FOLDERS[domain]] if has_both else source


def walk(paths: list[str], listing: Listing) -> Iterator[tuple[Path, list[str] | None]]:
    """Each folder once, with the names of its files that `paths` cover. None for a ROS 2 bag or a data set."""
    waiting: list[Path] = []
    named: dict[Path, list[str]] = {}
    for path in map(Path, sorted(paths, reverse=True)):
        if path.is_dir():
            waiting.append(path)
        else:
            named.setdefault(path.parent, []).append(path.name)
    seen: set[Path] = set()  # Links are followed, and may form a loop.
    wholes: set[Path] = set()
    while waiting:
        folder = waiting.pop()
        if (place := folder.resolve()) not in seen and wholes.isdisjoint(place.parents):
            seen.add(place)
            folders, files = listing(folder)
            if is_bag_folder(files) or is_data_set(folder):
                wholes.add(place)
                yield folder, None
            else:
                waiting += (folder / name for name in sorted(folders, reverse=True))
                yield folder, files
    for folder, files in named.items():
        if (place := folder.resolve()) not in seen and wholes.isdisjoint(place.parents):
            yield folder, files
