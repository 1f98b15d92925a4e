"""`real2sim translate`."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.progress import progress
from real2sim.core.runs import make_empty_folder, make_folder

_BATCH_FRAMES, _BATCH_BYTES = 16, 100_000_000


def translate(
    source: Path,
    /,
    *,
    out: Path,
    to: Literal["sim", "real"] = "sim",
    translator: Path | None = None,
    scene: str = DEFAULT_SCENE,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Translate frames. They come out at the translator's size, under their own names.

    An image becomes a PNG, a video an MP4, and a bag or data set a folder of numbered PNGs.

    :param source: an image, a video, a bag, a LeRobot data set, a folder with any of these below it, or a glob in
        quotes. SOURCE@NAME chooses one of several cameras.
    :param out: a new or empty folder.
    :param to: the domain to translate into.
    :param translator: its folder. By default checkpoints/SCENE/translator.
    :param scene: whose default translator to use.
    :param depth_scale: metres per unit of depth. By default a recording's own, else 0.001, or 1 for floats.
    """
    from real2sim.core.devices import Frame
    from real2sim.frames.images import write_frame
    from real2sim.frames.source import open_frames
    from real2sim.frames.stills import Still
    from real2sim.frames.video import Video, VideoWriter
    from real2sim.models.translator import Translator

    started_s, out, done = time.monotonic(), Path(out), 0
    frames = open_frames(source, depth_scale)
    model = Translator.load(model_folder(translator, scene, "translator"))
    make_empty_folder(out)

    def translated() -> Iterator[tuple[Path, Frame]]:
        nonlocal done
        remaining = frames.with_files(needed=model.spec.preparation.image)
        for first in remaining:
            more = min(_BATCH_FRAMES - 1, _BATCH_BYTES // first[1].rgb.nbytes)
            paths, originals = zip(first, *islice(remaining, more), strict=True)
            yield from zip(paths, model.translate_frames(originals, to), strict=True)
            report(done := done + len(paths))

    def name(path: Path) -> Path:
        """Its place below the source. A bag or data set that is the source itself has the place of a file."""
        place = Path(os.path.relpath(path, frames.root))
        return Path(path.resolve().name) if not place.parts or ".." in place.parts else place

    stems = Counter(str(name(Path(clip.path)).with_suffix("")).lower() for clip in frames.clips)
    sequences = {Path(clip.path): clip for clip in frames.clips if not isinstance(clip, Still)}
    with progress("frames", len(frames)) as report:
        for path, results in groupby(translated(), key=lambda result: result[0]):
            stem = name(path).with_suffix("")
            # a.jpg beside a.png must not come out under one name.
            target = out / (name(path) if stems[str(stem).lower()] > 1 else stem)
            make_folder(target.parent)
            if (clip := sequences.get(path)) is None:
                write_frame(Path(f"{target}.png"), next(results)[1])
            elif isinstance(clip, Video):
                with VideoWriter(Path(f"{target}.mp4"), clip.rate_hz) as video:
                    for _, frame in results:
                        video.write(frame.rgb)
            else:
                make_empty_folder(target)
                for index, (_, frame) in enumerate(results):
                    write_frame(target / f"{index:06d}.png", frame)
    return {"frames": done, "out": str(out), "seconds": time.monotonic() - started_s}
