"""`real2sim translate`."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.progress import progress
from real2sim.core.runs import make_empty_folder, make_folder

if TYPE_CHECKING:
    from real2sim.core.devices import Frame
    from real2sim.frames.source import FrameFiles
    from real2sim.models.generators import Domain
    from real2sim.models.translator import Translator

_MOST_BATCH_PIXELS = 16 * 128 * 128  # Of the network's input.
_MOST_READ_PIXELS = 10_000_000  # Of a batch's frames as they are read.


def _translated(frames: "FrameFiles", model: "Translator", to: "Domain") -> Iterator[tuple[Path, "Frame"]]:
    """Each frame with its file. Whole batches run side by side, so that no thread waits for another."""
    from real2sim.frames.ahead import run_ahead
    from real2sim.frames.clip import Job
    from real2sim.frames.video import Video
    from real2sim.models.tensors import fast_math

    image = model.spec.preparation.image
    # Videos have no depth, so for an RGB-D model they stay with the rest, to be left out or refused there.
    videos = {clip.path: clip for clip in frames.clips if isinstance(clip, Video) and not image.has_depth}
    rest = replace(frames, clips=[clip for clip in frames.clips if clip.path not in videos])

    def batch_size(frame_pixels: int) -> int:
        most_read = _MOST_READ_PIXELS // max(1, frame_pixels)  # A damaged video may state no size.
        return max(1, min(_MOST_BATCH_PIXELS // (image.width * image.height), most_read))

    def translate_video(jobs: list[Job]) -> list["Frame"]:
        """Each frame becomes RGB only when it is prepared, while it is still in the cache."""
        with fast_math(model.generators.device):  # H.264 loses more than bfloat16 does.
            return model.translate_frames((replace(job(), origin=frames.origin) for job in jobs), to)

    def batches() -> Iterator[tuple[Sequence[Path], Callable[[], list["Frame"]]]]:
        remaining = rest.with_files(needed=model.spec.preparation.needed)
        for first in remaining:
            paths, originals = zip(first, *islice(remaining, batch_size(first[1].rgb.size // 3) - 1), strict=True)
            yield paths, partial(model.translate_frames, originals, to)
        for video in videos.values():
            jobs = video.jobs(0, 1, image)
            while some := list(islice(jobs, batch_size(video.frame_pixels))):
                yield [Path(video.path)] * len(some), partial(translate_video, some)

    for paths, results in run_ahead(batches()):
        yield from zip(paths, results(), strict=True)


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
    from real2sim.frames.images import write_frame
    from real2sim.frames.source import open_frames
    from real2sim.frames.stills import Still
    from real2sim.frames.video import Video, VideoWriter
    from real2sim.models.frozen import torch_threads
    from real2sim.models.translator import Translator

    started_s, out, done = time.monotonic(), Path(out), 0
    frames = open_frames(source, depth_scale)
    model = Translator.load(model_folder(translator, scene, "translator"))
    make_empty_folder(out)

    def translated() -> Iterator[tuple[Path, "Frame"]]:
        nonlocal done
        for done, result in enumerate(_translated(frames, model, to), 1):
            report(done)
            yield result

    def name(path: Path) -> Path:
        """Its place below the source. A bag or data set that is the source itself has the place of a file."""
        place = Path(os.path.relpath(path, frames.root))
        return Path(path.resolve().name) if not place.parts or ".." in place.parts else place

    stems = Counter(str(name(Path(clip.path)).with_suffix("")).lower() for clip in frames.clips)
    sequences = {Path(clip.path): clip for clip in frames.clips if not isinstance(clip, Still)}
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
