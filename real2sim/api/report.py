"""`real2sim report`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from real2sim.api.train_cyclegan import find_domain, rig_recording
from real2sim.api.wiring import DEFAULT_SCENE, model_folder
from real2sim.core.errors import InputError, require_positive
from real2sim.core.runs import MODEL_FILE


def report(
    source: str = "real",
    /,
    *,
    translator: Path | None = None,
    policy: Path | None = None,
    scene: str = DEFAULT_SCENE,
    frames: int = 64,
    out: Path = Path("report.html"),
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Write a page that shows what a translator does to real frames, with a verdict that needs no label.

    :param source: a folder under data/, or any frames. Fresh ones are the harder test, and show a moved camera.
    :param translator: its folder. By default checkpoints/SCENE/translator.
    :param policy: its folder, to show its action on each frame. By default the one beside the translator, if any.
    :param scene: whose default translator to use.
    :param frames: the most to examine. More are thinned evenly.
    :param out: an HTML file. An earlier report there is replaced.
    :param depth_scale: metres per unit of depth. By default a recording's own, else 0.001, or 1 for floats.
    """
    from real2sim.evaluation.page import require_page_free, write_page
    from real2sim.evaluation.report import findings
    from real2sim.frames.search import domain_folder
    from real2sim.frames.source import open_frames
    from real2sim.models.pipeline import Pipeline
    from real2sim.models.translator import Translator

    started_s, out, folder = time.monotonic(), Path(out), model_folder(translator, scene, "translator")
    require_positive(frames=frames)
    require_page_free(out)
    model, pipeline = Translator.load(folder), None
    if policy is not None:
        pipeline = Pipeline(policy, folder)
    elif ((beside := folder.absolute().parent / "policy") / MODEL_FILE).exists():
        with suppress(InputError):  # It belongs to another translator, and nobody asked for it.
            pipeline = Pipeline(beside, folder)
    if (path := find_domain(str(source))) is None:
        if model.spec.origin != "rig" or model.spec.scene is None:
            raise InputError("There is no data/real. Name the frames to examine: real2sim report FRAMES.")
        path = rig_recording(scene, model.spec.scene)
    files = open_frames(domain_folder(path, "real"), depth_scale)
    shown, result = findings(model, files, frames, pipeline)
    summary = f"The translator in {folder}, on the {'rig ' * (files.origin == 'rig')}frames in {path}."
    write_page(out, "real2sim report", f"{summary} No label was used.", shown)
    return result | {"report": str(out), "seconds": time.monotonic() - started_s}
