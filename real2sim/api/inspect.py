"""`real2sim inspect`."""

import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Any

from real2sim.core.errors import InputError
from real2sim.core.progress import progress, say
from real2sim.core.runs import make_folder

_MOST_NAMED = 20  # Damaged frames.


def inspect(
    source: Path, /, *, depth: Path | None = None, depth_scale: float | None = None, out: Path | None = None
) -> dict[str, Any]:
    """Show what is read from a source of frames, with a contact sheet, and warn of what would spoil training.

    :param source: an image, a video, a bag, a LeRobot data set, a folder with any of these below it, or a glob in
        quotes. SOURCE@NAME chooses one of several cameras.
    :param depth: the depth file of a single image, if their names do not pair them.
    :param depth_scale: metres per unit of depth. By default a recording's own, else 0.001, or 1 for floats.
    :param out: a new PNG or JPEG file for the contact sheet. By default one in the temporary folder.
    """
    from real2sim.frames.bags import Bag
    from real2sim.frames.contact_sheet import ContactSheet
    from real2sim.frames.lerobot import DataSet
    from real2sim.frames.search import domain_folder
    from real2sim.frames.source import open_frames
    from real2sim.frames.stills import Still
    from real2sim.frames.survey import Survey

    if out is not None and (Path(out).exists() or Path(out).suffix.lower() not in (".png", ".jpg", ".jpeg")):
        raise InputError(f"--out must name a new .png or .jpg file, so that nothing is lost. {out} is none.")
    frames = open_frames(source, depth_scale)
    if depth is not None:
        if len(frames) > 1 or not isinstance(still := frames.clips[0], Still):
            raise InputError(f"--depth goes with a single image, and {source} is none. Leave it out to pair by name.")
        if not Path(depth).is_file():
            raise InputError(f"{depth} is no file. Give --depth a 16-bit PNG, PGM or TIFF, an EXR or a .npy file.")
        frames = dataclasses.replace(frames, clips=[dataclasses.replace(still, depth_path=str(depth))], passed_over=[])

    survey, sheet = Survey(), ContactSheet(len(frames))
    damaged: list[str] = []
    with progress("frames", len(frames)) as report:
        for _, frame in frames.with_files(on_damage=lambda error: damaged.append(str(error))):
            survey.add(frame)
            sheet.add(frame, frame.name.removeprefix(f"{frames.root}{os.sep}"))
            report(survey.frames + len(damaged))
    if not survey.frames:
        raise InputError("\n".join(damaged[:_MOST_NAMED]) or f"No frame of {source} can be decoded. Copy it again.")

    warnings = survey.warnings()
    if damaged:
        warnings["damaged"] = "\n  ".join([f"{len(damaged)} frame(s) cannot be read:", *damaged[:_MOST_NAMED]])
    if frames.passed_over:
        warnings["passed_over"] = "\n".join(frames.passed_over)
    if domain_folder(Path(source), "real") != Path(source):
        warnings["two_domains"] = "These figures pool trainA and trainB. Inspect each of the two for its own."
    streams: dict[str, str] = {}
    for clip in frames.clips:
        if isinstance(clip, Bag | DataSet):
            streams |= {name: "unused" for name in clip.kinds if name not in streams} | {clip.colour: "colour"}
            streams |= {clip.depth: "depth"} if clip.depth else {}
        if isinstance(clip, Bag) and clip.misalignment:
            warnings.setdefault("unaligned_depth", clip.misalignment)
    for name, use in streams.items():
        say(f"{use}: {name}")
    for message in warnings.values():
        say(f"Warning: {message}")

    if out is None:
        handle, name = tempfile.mkstemp(".png", "real2sim-inspect-")
        os.close(handle)
        out = Path(name)
    make_folder(Path(out).parent)
    sheet.image().save(out)
    found = {"origin": frames.origin, "streams": streams, "damaged": len(damaged), "warnings": warnings}
    return survey.figures() | found | {"out": str(out)}
