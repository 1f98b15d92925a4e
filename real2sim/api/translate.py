"""`real2sim translate`."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.progress import progress
from real2sim.core.runs import make_empty_folder, make_folder

_BATCH = 16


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
    """Translate images or videos. They come out at the translator's size, as PNG and MP4 under their own names.

    :param source: an image, a video, or a folder with either below it.
    :param out: a new or empty folder.
    :param to: the domain to translate into.
    :param translator: its folder. By default checkpoints/SCENE/translator.
    :param scene: whose default translator to use.
    :param depth_scale: metres per unit in depth files. By default a recording's own, else 0.001.
    """
    from real2sim.core.devices import Frame
    from real2sim.frames.images import write_frame
    from real2sim.frames.source import is_video, open_frames
    from real2sim.frames.video import VideoWriter, video_rate_hz
    from real2sim.models.translator import Translator

    started_s, source, out = time.monotonic(), Path(source), Path(out)
    frames = open_frames(source, depth_scale)
    model = Translator.load(model_folder(translator, scene, "translator"))
    make_empty_folder(out)

    def translated() -> Iterator[tuple[Path, Frame]]:
        remaining, done = frames.with_files(), 0
        while batch := list(islice(remaining, _BATCH)):
            paths, originals = zip(*batch, strict=True)
            yield from zip(paths, model.translate_frames(originals, to), strict=True)
            report(done := done + len(batch))

    names = {path: path.relative_to(source) if source.is_dir() else Path(path.name) for path in frames.files}
    stems = Counter(str(name.with_suffix("")).lower() for name in names.values())
    with progress("frames", len(frames)) as report:
        for path, results in groupby(translated(), key=lambda result: result[0]):
            stem = names[path].with_suffix("")
            if stems[str(stem).lower()] > 1:  # a.jpg beside a.png must not come out under one name.
                stem = names[path]
            make_folder((out / stem).parent)
            if is_video(path):
                with VideoWriter(out / f"{stem}.mp4", video_rate_hz(path)) as video:
                    for _, frame in results:
                        video.write(frame.rgb)
            else:
                write_frame(out / f"{stem}.png", next(results)[1])
    return {"frames": len(frames), "out": str(out), "seconds": time.monotonic() - started_s}
