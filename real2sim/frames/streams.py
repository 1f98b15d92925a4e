"""Choosing one camera, and its depth, among the topics of a bag or the features of a data set."""

from collections.abc import Mapping, Sequence
from typing import Literal

from real2sim.core.errors import InputError
from real2sim.frames import names

CHOICE_MARK = "@"  # run.bag@wrist, or run.bag@COLOUR,DEPTH.
Kind = Literal["colour", "grey", "depth"]


def _plain(streams: Sequence[str]) -> list[str]:
    """Without the compressed copies of streams that are there raw too."""
    return [name for name in streams if not any(name.startswith(f"{other}/compressed") for other in streams)]


def _named(streams: Sequence[str], wish: str) -> list[str]:
    return [name for name in streams if name.strip("/") == wish.strip("/")] or _plain(
        [name for name in streams if wish.lower() in name.lower()]
    )


def _the_one(source: str, found: Sequence[str], offered: Sequence[str], wish: str, form: str) -> str:
    if len(found) == 1:
        return found[0]
    fault = f"{len(found)} image streams" if found else "no image stream"
    choices = "".join(f"\n  {source}{CHOICE_MARK}{form.format(name)}" for name in found or offered)
    like = f" named like '{wish}'" if wish else ""
    raise InputError(f"{source} has {fault}{like}. Choose one, by its name or a part of it:{choices}")


def _depth_of(camera: str, cameras: Sequence[str], depths: Sequence[str]) -> str | None:
    """The depth stream whose name is closer to this camera's than to any other's. Aligned depth comes first."""

    def closeness(colour: str, depth: str) -> int:
        ours, theirs = set(names.view(colour).split()), set(names.view(depth).split())
        return len(ours & theirs) * 100 - len(ours ^ theirs) if ours & theirs or not (ours and theirs) else -1000

    rivals = [other for other in cameras if names.view(other) != names.view(camera)]
    merits = {
        depth: (closeness(camera, depth), names.says_aligned(depth), "infra" not in depth)
        for depth in _plain(depths)
        if closeness(camera, depth) > max((closeness(rival, depth) for rival in rivals), default=-1000)
    }
    return max(merits, key=merits.__getitem__, default=None)


def choose_streams(source: str, kinds: Mapping[str, Kind], choice: str) -> tuple[str, str | None]:
    """The colour stream and its depth stream. `choice` is the text after the @, which only several cameras need."""
    depths = [name for name, kind in kinds.items() if kind == "depth"]
    pictures = [name for name in kinds if name not in depths]
    # A depth sensor also publishes its infrared images, and they are no second camera.
    colours = [name for name in pictures if kinds[name] == "colour" and not names.says_preview(name)] or pictures
    wish, _, depth_wish = choice.partition(",")
    found = _named(pictures, wish) if wish else _plain(pictures)
    camera = _the_one(source, [name for name in found if name in colours] or found, pictures, wish, "{}")
    if depth_wish:
        return camera, _the_one(source, _named(depths, depth_wish), depths, depth_wish, f"{wish},{{}}")
    return camera, _depth_of(camera, colours, depths)
