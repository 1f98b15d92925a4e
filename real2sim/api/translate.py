"""`real2sim translate`."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.progress import progress
from real2sim.core.runs import make_empty_folder, make_folder

_BATCH_PIXELS = 16 * 128 * 128  # Of the network's input.
_BATCH_BYTES = 30_000_000  # Of the frames as they are read.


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
    from real2sim.frames.ahead import run_ahead
    from real2sim.frames.images import write_frame
    from real2sim.frames.source import open_frames
    from real2sim.frames.stills import Still
    from real2sim.frames.video import Video, VideoWriter
    from real2sim.models.frozen import torch_threads
    from real2sim.models.tensors import fast_math
    from real2sim.models.translator import Translator

    started_s, out, done = time.monotonic(), Path(out), 0
    frames = open_frames(source, depth_scale)
    model = Translator.load(model_folder(translator, scene, "translator"))
    make_empty_folder(out)

    image = model.spec.preparation.image
    sequences = {Path(clip.path): clip for clip in frames.clips if not isinstance(clip, Still)}

    def translate_batch(originals: tuple[Frame, ...], *, is_video: bool) -> list[Frame]:
        with fast_math(model.generators.device) if is_video else nullcontext():  # H.264 loses more than bfloat16 does.
            return model.translate_frames(originals, to)

    def jobs() -> Iterator[tuple[tuple[Path, ...], Callable[[], list[Frame]]]]:
        remaining = frames.with_files(needed=model.spec.preparation.needed)
        for is_video, alike in groupby(remaining, key=lambda item: isinstance(sequences.get(item[0]), Video)):
            for first in alike:
                count = min(_BATCH_PIXELS // (image.width * image.height), _BATCH_BYTES // first[1].rgb.nbytes)
                paths, originals = zip(first, *islice(alike, max(0, count - 1)), strict=True)  # noqa: B031
                yield paths, partial(translate_batch, originals, is_video=is_video)

    def translated() -> Iterator[tuple[Path, Frame]]:
        nonlocal done
        for paths, results in run_ahead(jobs()):
            yield from zip(paths, results(), strict=True)
            report(done := done + len(paths))

    def name(path: Path) -> Path:
        """Its place below the source. A bag or data set that is the source itself has the place of a file."""
        place = Path(os.path.relpath(path, frames.root))
        return Path(path.resolve().name) if not place.parts or ".." in place.parts else place

    stems = Counter(str(name(Path(clip.path)).with_suffix("")).lower() for clip in frames.clips)
    # Whole batches run side by side, while others are decoded and encoded. No thread then waits for another.
    with torch_threads(1), progress("frames", len(frames)) as report:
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
