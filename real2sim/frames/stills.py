"""The images of a folder: which are colour, and which depth file belongs to each."""

import bisect
import functools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.frames import names
from real2sim.frames.clip import Job, wants_depth
from real2sim.frames.depth import ARRAY_SUFFIXES, DEPTH_SUFFIXES, could_be_depth, read_depth_m
from real2sim.frames.images import IMAGE_SUFFIXES, read_rgb

_SUFFIXES = {*IMAGE_SUFFIXES, *ARRAY_SUFFIXES}
_ROLE_LEVELS = 2  # rgb/ and depth/ are a file's folder or the one above, as in rgb/wrist/0.png.

Listing = Callable[[Path], tuple[list[str], list[str]]]  # `list_folder`, or a cache of it.


@dataclass(slots=True)
class Still:
    """There may be 50,000. A Path would take several times a string's memory, and a frozen class longer to build."""

    path: str
    depth_path: str | None
    depth_scale_m: float | None

    def __len__(self) -> int:
        return 1

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        yield functools.partial(self._read, needed)

    def _read(self, needed: ImageFormat | None) -> Frame:
        if self.depth_path and wants_depth(needed):  # Colour keeps its size here, or the two would seem unaligned.
            return Frame(read_rgb(self.path), read_depth_m(Path(self.depth_path), self.depth_scale_m), self.path)
        return Frame(read_rgb(self.path, needed=needed), None, self.path)


def split_suffix(name: str) -> tuple[str, str]:
    stem, dot, ending = name.rpartition(".")
    return (stem, dot + ending.lower()) if dot else (name, "")


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """Its folders and its files, but for hidden ones such as macOS's ._x.jpg and Synology's thumbnails."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.name.startswith((".", "@eaDir")):
                (folders if entry.is_dir() else files).append(entry.name)
    return folders, files


def _role_folders(folder: Path) -> tuple[str, ...]:
    return Path(os.path.normpath(folder.absolute())).parts[-_ROLE_LEVELS:]


def _is_depth_folder(name: str) -> bool:
    """depth/ or aligned_depth_to_color/, but not my_depth_tests/, which may hold colour too."""
    return names.says_depth(name) and not names.view(name)


def shows_depth(path: Path) -> bool:
    """Whether the name alone rules out colour."""
    if _is_depth_folder(role := _role_folders(path.parent)[-1]) or names.says_preview(role):
        return names.says_depth(path.stem) or not names.says_colour(path.stem)
    return names.says_preview(path.stem) or (names.says_depth(path.stem) and not names.says_colour(path.stem))


def _sort_out(folder: Path, files: list[str]) -> tuple[list[str], list[str]]:
    """The names of a folder's colour images and of its depth files. Previews of depth are in neither."""
    in_doubt = any(map(names.says_depth, _role_folders(folder)))

    @functools.cache
    def views() -> Counter[str]:
        """Not for a folder of JPEGs, where it would be most of the work."""
        stems = (stem for stem, suffix in map(split_suffix, files) if suffix in _SUFFIXES)
        return Counter(names.view(stem) for stem in stems if not names.says_depth(stem))

    colours, depths = [], []
    for name in files:
        stem, suffix = split_suffix(name)
        if suffix not in _SUFFIXES:
            continue
        if (doubtful := in_doubt or names.says_depth(stem)) and shows_depth(folder / name):
            if suffix in DEPTH_SUFFIXES and not (names.says_preview(stem) or names.says_preview(folder.name)):
                depths.append(name)
        elif suffix in DEPTH_SUFFIXES and (doubtful or views()[names.view(stem)] > 1) and could_be_depth(folder / name):
            depths.append(name)
        elif suffix in IMAGE_SUFFIXES:
            colours.append(name)
    return colours, depths


def _stem(path: str) -> str:
    return split_suffix(path.rpartition(os.sep)[2])[0]


def _numbers(view: str) -> str:
    return " ".join(filter(str.isdecimal, view.split()))


def _by_time(colours: list[str], depths: list[str]) -> Iterator[tuple[str, str]]:
    """Each colour name with the depth path nearest in time, among those that differ from it in numbers only."""

    def camera_and_time(name: str) -> tuple[str, float | None]:
        stem = _stem(name)
        camera = " ".join(word for word in names.view(stem).split() if len(word) < 2 or word.isalpha())
        return camera, names.time_s(stem)

    series = defaultdict(list)
    for path in depths:
        camera, taken_s = camera_and_time(path)
        if taken_s is not None:
            series[camera].append((taken_s, path))
    gaps_s = {camera: names.longest_gap_s([taken_s for taken_s, _ in shots]) for camera, shots in series.items()}
    for shots in series.values():
        shots.sort(key=lambda shot: shot[0])
    for name in colours if series else ():
        camera, taken_s = camera_and_time(name)
        if taken_s is not None and (shots := series[camera]):
            after = bisect.bisect(shots, (taken_s, ""))
            gap_s, path = min((abs(shot_s - taken_s), path) for shot_s, path in shots[max(after - 1, 0) : after + 1])
            if gap_s <= gaps_s[camera]:
                yield name, path


def _pair(colours: list[str], depths: list[str]) -> dict[str, str | None]:
    """By the view in their names, else by their numbers, else by time. `depths` are paths, the best last."""
    pairs: dict[str, str | None] = dict.fromkeys(colours)
    if not depths:
        return pairs
    by_view = {names.view(_stem(path)): path for path in depths}
    views = [names.view(_stem(name)) for name in colours]
    numbers = Counter(map(_numbers, views))
    for name, view in zip(colours, views, strict=True):
        # depth_7 goes with kinect_7, unless there is a wrist_7 too.
        pairs[name] = by_view.get(view) or (by_view.get(_numbers(view)) if numbers[_numbers(view)] == 1 else None)
    if unpaired := [name for name in colours if not pairs[name]]:
        pairs.update(_by_time(unpaired, depths))
    return pairs


class Pairing:
    """Looks through folders, and remembers the depth files that it has seen but not paired."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._depth_folders: dict[Path, list[str]] = {}
        self._seen: set[str] = set()
        self._paired: set[str] = set()

    @property
    def unpaired(self) -> list[str]:
        return sorted(self._seen - self._paired)

    def _depth_folders_in(self, parent: Path, view: str) -> list[Path]:
        if parent not in self._depth_folders:  # Or a parent of 5,000 episodes would be searched 5,000 times.
            folders = self._listing(parent)[0] if os.access(parent, os.R_OK) else []
            self._depth_folders[parent] = sorted(filter(names.says_depth, folders), reverse=True)
        return [parent / name for name in self._depth_folders[parent] if names.view(name) == view]

    def _places(self, folder: Path) -> list[Path]:
        """The other folders where the depth of this one may lie: in it, beside it, or beside its parent."""
        above, own = ("", *_role_folders(folder))[-2:]
        parent, grandparent = (Path(os.path.normpath(folder / up)) for up in ("..", "../.."))
        places = [place / own for place in self._depth_folders_in(grandparent, names.view(above))]
        places += self._depth_folders_in(parent, names.view(own)) + self._depth_folders_in(folder, "")
        return [place for place in places if place.is_dir() and not place.samefile(folder)]

    def stills(self, folder: Path, files: list[str]) -> dict[str, str | None]:
        """The colour images among these files of the folder, each with the path of its depth."""

        def merit(path: str) -> tuple[bool, int, str]:
            return names.says_aligned(path), -DEPTH_SUFFIXES.index(split_suffix(path)[1]), path

        colours, own = _sort_out(folder, self._listing(folder)[1])
        depths = [os.path.normpath(folder / name) for name in own]
        if colours and not depths:
            for place in self._places(folder):
                depths += (str(place / name) for name in _sort_out(place, self._listing(place)[1])[1])
        pairs = _pair(colours, sorted(depths, key=merit))
        # Only what the user's source covers can be missed.
        self._seen.update(os.path.normpath(folder / name) for name in set(own).intersection(files))
        self._paired.update(filter(None, pairs.values()))
        return {name: pairs[name] for name in files if name in pairs}
