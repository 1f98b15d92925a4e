"""`real2sim locate`."""

import os
import time
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.progress import progress

_PIXELS_TOGETHER = 128 * 128 * 128


def locate(
    source: Path, /, *, translator: Path | None = None, scene: str = DEFAULT_SCENE, depth_scale: float | None = None
) -> dict[str, Any]:
    """Say where the translator sees the object in each frame, in metres, or that it sees none.

    From a fixed camera that is the object's middle in the scene's world. From one on the wrist it is hole minus tip.

    :param source: an image, a video, a bag, a LeRobot data set, a folder with any of these below it, or a glob.
    :param translator: its folder. By default checkpoints/SCENE/translator.
    :param scene: whose default translator to use.
    :param depth_scale: metres per unit of depth. By default a recording's own, else 0.001, or 1 for floats.
    """
    import numpy as np

    from real2sim.evaluation.locator import Locator
    from real2sim.frames.source import open_frames
    from real2sim.frames.stills import Still
    from real2sim.models.translator import Translator

    started_s, frames = time.monotonic(), open_frames(source, depth_scale)
    model = Translator.load(model_folder(translator, scene, "translator"))
    locator, prepare = Locator(model), model.spec.preparation
    stills, seen = {Path(clip.path) for clip in frames.clips if isinstance(clip, Still)}, Counter[Path]()

    def name(path: Path) -> str:
        """Its place below the source, and for a frame of a video, bag or data set its number there."""
        place = Path(os.path.relpath(path, frames.root))
        text = (Path(path.resolve().name) if not place.parts or ".." in place.parts else place).as_posix()
        seen[path] += 1
        return text if path in stills else f"{text}#{seen[path] - 1}"

    prepared = ((name(path), prepare(frame)) for path, frame in frames.with_files(needed=prepare.needed))
    positions_m: dict[str, list[float] | None] = {}
    with progress("frames", len(frames)) as report:
        while some := dict(islice(prepared, _PIXELS_TOGETHER // (prepare.image.width * prepare.image.height))):
            images = list(some.values())
            places_m = locator.positions_m({key: np.concatenate([one[key] for one in images]) for key in images[0]})
            positions_m |= zip(some, (None if place is None else place.tolist() for place in places_m), strict=True)
            report(len(positions_m))
    return {"positions_m": positions_m, "frames": len(positions_m), "seconds": time.monotonic() - started_s}
