"""`open_frames`: the one way in for every file input."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse
from operator import attrgetter
from pathlib import Path

from real2sim.core.camera import ImageFormat
from real2sim.core.capture import CaptureSettings
from real2sim.core.devices import Frame, Origin
from real2sim.core.errors import InputError, require_positive
from real2sim.core.progress import say
from real2sim.core.urls import redacted
from real2sim.frames.ahead import run_ahead
from real2sim.frames.bags import BAG_SUFFIXES, Bag
from real2sim.frames.clip import Clip, NoImages, strided
from real2sim.frames.images import IMAGE_SUFFIXES
from real2sim.frames.lerobot import DataSet, is_data_set
from real2sim.frames.names import in_natural_order
from real2sim.frames.recording import read_header
from real2sim.frames.search import match, walk
from real2sim.frames.stills import Pairing, Still, list_folder, shows_depth, split_suffix
from real2sim.frames.streams import CHOICE_MARK
from real2sim.frames.video import VIDEO_SUFFIXES, Video


@dataclass(frozen=True)
class FrameFiles:
    """The frames of a source, in natural order. Only a few are in memory at a time."""

    clips: list[Clip]
    root: Path  # All the clips lie below it.
    origin: Origin
    passed_over: list[str]  # What a user might expect to be used, and why it is not.
    captures: dict[str, CaptureSettings]  # Of each folder that is a recording of a live camera.

    def capture_settings(self) -> CaptureSettings | None:
        """What a translator that learns from these frames needs of its camera. The last recording by name decides."""
        folders = in_natural_order(list(self.captures))
        sizes = {"{}x{}".format(*self.captures[folder].size_px): folder for folder in folders}
        if len(sizes) > 1:
            found = " and ".join(f"{folder} is {size}" for size, folder in sizes.items())
            raise InputError(f"The recordings differ in resolution: {found}. Use those of one resolution.")
        return self.captures[folders[-1]] if folders else None

    @functools.cached_property
    def _count(self) -> int:
        return sum(map(len, self.clips))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Frame]:
        return self.spread(len(self))

    def spread(self, most: int, needed: ImageFormat | None = None) -> Iterator[Frame]:
        """At most `most` frames, evenly spaced over all the files. See `with_files` for `needed`."""
        return (frame for _, frame in self.with_files(-(-len(self) // most), needed))

    def with_files(
        self, stride: int = 1, needed: ImageFormat | None = None, on_damage: Callable[[InputError], None] | None = None
    ) -> Iterator[tuple[Path, Frame]]:
        """Every `stride`th frame, with the file that it is from.

        :param needed: what the frames will be prepared to. Large JPEGs then come reduced. For RGB no depth is read,
            and for RGB-D the frames that lack depth are left out, unless all do.
        :param on_damage: takes the error of a frame that cannot be decoded, and reading goes on.
        """
        starts = strided(self.clips, 0, stride)
        jobs = ((clip, job) for clip, first in starts for job in clip.jobs(first, stride, needed))
        used, left_out, example = 0, 0, None
        for clip, result in run_ahead(jobs):
            try:
                frame = result()
            except InputError as error:
                if on_damage is None:
                    raise
                on_damage(error)
                continue
            if needed and needed.has_depth and frame.depth_m is None:  # Sensors start apart, and drop frames.
                left_out, example = left_out + 1, example or (Path(clip.path), frame)
            else:
                used += 1
                yield Path(clip.path), replace(frame, origin=self.origin)
        if example and used:
            say(f"Left out {left_out} of {left_out + used} frames that have no depth, such as {example[1].name}.")
        elif example:
            yield example  # The preparation refuses it, and says what the model takes.


def open_frames(source: str | Path, depth_scale_m: float | None = None) -> FrameFiles:
    """An image, a video, a bag, a LeRobot data set, a recording, a folder with any of these below it, or a glob.

    SOURCE@NAME chooses among the cameras of a bag or data set.
    """
    require_positive(depth_scale=depth_scale_m)
    root, paths, choice = match(source)
    if not paths:
        fix = "Give an image, a video, a bag, a folder of them, or a glob."
        raise InputError(f"{redacted(source)} does not exist. {fix}")
    clips: list[Clip] = []
    passed_over: list[str] = []
    captures: dict[str, CaptureSettings] = {}
    listing = functools.cache(list_folder)  # A folder is asked for up to three times, and may hold 50,000 files.
    pairing, origins = Pairing(listing), set()

    def add_camera(kind: type[Bag | DataSet], path: Path) -> None:
        try:
            clips.append(kind(str(path), choice, depth_scale_m))
        except NoImages as error:  # No fault, if it lies among frames.
            passed_over.append(str(error))

    for folder, files in walk(paths, listing):
        if files is None:
            add_camera(DataSet if is_data_set(folder) else Bag, folder)
            continue
        header, stills = read_header(folder), pairing.stills(folder, files)
        origins.add(header.origin)
        if header.capture and stills:
            captures[str(folder)] = header.capture
        prefix = str(folder / "_")[:-1]  # Joining 50,000 Paths would take as long as all the rest.
        scale_m = depth_scale_m or header.depth_scale_m
        clips += [Still(prefix + name, depth, scale_m) for name, depth in stills.items()]
        for name in filterfalse(stills.__contains__, files):
            if (suffix := split_suffix(name)[1]) in BAG_SUFFIXES:
                add_camera(Bag, folder / name)
            elif suffix in VIDEO_SUFFIXES and not shows_depth(folder / name):
                clips.append(Video(str(folder / name)))
    if unpaired := pairing.unpaired:
        passed_over.append(
            f"No colour image goes with {len(unpaired)} depth file(s), such as {unpaired[0]}. "
            "Name a pair NAME.png and NAME_depth.png, or put them under one name in rgb/ and depth/."
        )
    clips = in_natural_order(clips, attrgetter("path"))
    frames = FrameFiles(clips, root, "rig" if "rig" in origins else "camera", passed_over, captures)
    if not len(frames):
        endings = " ".join(sorted(IMAGE_SUFFIXES) + sorted(VIDEO_SUFFIXES) + sorted(BAG_SUFFIXES))
        why = "\n".join(passed_over) or f"A file named as depth is no colour image. These endings are read: {endings}."
        raise InputError(f"{source} holds no colour images or video frames. {why}")
    if choice and not any(isinstance(clip, Bag | DataSet) for clip in clips):
        raise InputError(f"{source} holds no bag or data set for {CHOICE_MARK}{choice} to choose from. Use a glob.")
    return frames
