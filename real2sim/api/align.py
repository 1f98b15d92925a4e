"""`real2sim align`."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from real2sim.api.record import record_or_stop
from real2sim.api.wiring import DEFAULT_SCENE, CameraSource, open_devices
from real2sim.core.errors import InputError, require_positive
from real2sim.core.progress import say

if TYPE_CHECKING:
    from real2sim.cell.align_points import Point
    from real2sim.cell.align_sketch import Fit, Sketcher
    from real2sim.frames.source import FrameFiles


@contextmanager
def _frame_files(source: str, scene: str, count: int, depth_scale_m: float | None) -> Iterator["FrameFiles"]:
    """Files as they are, or a recording of a live camera that lasts as long as the block."""
    from real2sim.core.devices import rig_seed
    from real2sim.deploy.cameras import names_live_camera
    from real2sim.frames.source import open_frames

    is_live = names_live_camera(source)
    if not is_live and rig_seed(source) is None:
        yield open_frames(source, depth_scale_m)
        return
    if is_live and count > 1:
        say(f"Taking {count} frames. Move the hand all over the work area meanwhile.")
    with TemporaryDirectory() as folder:
        record_or_stop(camera=source, frames=count, out=Path(folder), scene=scene)
        yield open_frames(folder)


def _watch(source: str, sketcher: "Sketcher", out: Path, most_frames: float) -> int:
    """Lay the scene's still things over each new frame. Returns the number of frames."""
    from real2sim.cell.align_overlay import write_overlay
    from real2sim.core.devices import CameraLost
    from real2sim.models.preparation import Preparation

    prepare, count = Preparation.for_scene(sketcher.scene), 0
    with open_devices([CameraSource(source)], sketcher.scene, 0, None) as (camera, _), suppress(KeyboardInterrupt):
        try:
            while count < most_frames and (frame := camera.read()):
                write_overlay(out, sketcher, prepare(frame)["rgb"])
                count += 1
        except CameraLost as error:
            raise InputError(f"{error}.") from error
    return count


def _by_points(
    sketcher: "Sketcher", files: "FrameFiles", known: dict[str, "Point"], out: Path
) -> tuple["Fit", dict[str, Any]]:
    import numpy as np

    from real2sim.cell.align_overlay import write_overlay
    from real2sim.cell.align_points import fit_to_points, prepared_px
    from real2sim.cell.align_trust import check_points_fit
    from real2sim.models.preparation import Preparation

    scene, frame = sketcher.scene, next(files.spread(1))  # At its full size, which the points' pixels refer to.
    rgb = Preparation.for_scene(scene)(frame)["rgb"]
    points_m = np.array([point.position_m for point in known.values()])
    seen_px = prepared_px(known, scene, frame.rgb.shape[1::-1], through_lens=frame.origin != "rig")
    fit, misses_px = fit_to_points(sketcher, points_m, seen_px)
    write_overlay(out, sketcher, rgb, fit, (points_m, seen_px))
    check_points_fit(scene, fit.change, dict(zip(known, misses_px, strict=True)))
    return fit, {"frames": 1, "rms_px": math.sqrt(np.square(misses_px).mean())}


def _by_frames(sketcher: "Sketcher", files: "FrameFiles", most: int, out: Path) -> tuple["Fit", dict[str, Any]]:
    import numpy as np

    from real2sim.cell.align_frames import FITTED_FRAMES, fit_to_frames, most_different
    from real2sim.cell.align_overlay import write_overlay
    from real2sim.cell.align_trust import check_frames_fit
    from real2sim.core.sim_batch import take
    from real2sim.models.preparation import Preparation

    prepare = Preparation.for_scene(sketcher.scene)
    images = prepare.batch(files.spread(most, prepare.needed))
    images = take(images, np.array(most_different(images["rgb"], FITTED_FRAMES)))
    fit, explained = fit_to_frames(sketcher, images)
    write_overlay(out, sketcher, images["rgb"], fit)
    check_frames_fit(fit.change / sketcher.reach, explained)
    return fit, {"frames": len(images["rgb"]), "explained": explained}


def align(
    source: str,
    /,
    *,
    scene: str = DEFAULT_SCENE,
    points: Path | None = None,
    within_m: float = 0.04,
    within_deg: float = 6.0,
    frames: int = 200,
    show: bool = False,
    watch: bool = False,
    out: Path = Path("align.png"),
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Lay the simulator over real frames, fit the camera's pose to them, and write it to the scene.

    :param source: frames in files, any live camera that `infer` takes, or rig[:SEED].
    :param scene: its camera is the first guess. A scene file gets the fitted pose; a built-in scene is never edited.
    :param points: fit to this TOML file of pixels and their known places. Without it, the frames alone decide.
    :param within_m: the farthest that the real camera may be from the scene's, for a fit to frames alone.
    :param within_deg: the most that it may be turned from the scene's.
    :param frames: how many to read or take. The 32 that differ most are fitted.
    :param show: fit nothing, and overlay the scene's camera on one frame.
    :param watch: as --show, and renew the picture with each frame until Ctrl-C.
    :param out: the overlay, a PNG file.
    :param depth_scale: metres per unit of depth files.
    """
    import numpy as np

    from real2sim.cell.align_overlay import require_free
    from real2sim.cell.align_points import read_points
    from real2sim.cell.align_sketch import Sketcher
    from real2sim.cell.align_trust import check_error
    from real2sim.cell.scene_file import own_scene, write_camera
    from real2sim.sim.scenes import load_scene

    require_positive(within_m=within_m, within_deg=within_deg, frames=frames)
    if points and (show or watch):
        raise InputError("--show and --watch fit nothing, so they take no --points. Leave out one or the other.")
    source, out, cell = str(source), Path(out), load_scene(scene)
    known = read_points(Path(points)) if points else {}
    require_free(out)
    if known or show or watch:  # Only a fit to frames needs depth, and most cameras have none.
        cell = cell.model_copy(update={"image": cell.image.model_copy(update={"depth_range_m": None})})
    sketcher = Sketcher(cell, within_m, within_deg)
    if watch:
        say(f"Open {out} in a viewer that reloads it. Ctrl-C stops.")
    if show or watch:
        return {"frames": _watch(source, sketcher, out, math.inf if watch else 1), "overlay": str(out)}

    with _frame_files(source, scene, 1 if known else frames, depth_scale) as files:
        fit, result = _by_points(sketcher, files, known, out) if known else _by_frames(sketcher, files, frames, out)
    check_error(cell, fit.error_px)
    camera_to_body = sketcher.camera_to_body(fit.change)[0]
    moved_rad, moved_m = np.linalg.norm(fit.change.reshape(2, 3), axis=1).tolist()
    moved_px = float(sketcher.apart_px(fit.change, np.zeros(6))[0])
    say(
        f"The camera is {1000 * moved_m:.1f} mm and {math.degrees(moved_rad):.1f} degrees from the scene's, which "
        f"moves the work area by {moved_px:.1f} px. An error of about {fit.error_px:.1f} px remains, in the scene's "
        f"{cell.image.width}x{cell.image.height} image."
    )
    result |= {"error_px": fit.error_px, "moved_px": moved_px, "camera_to_body": camera_to_body.tolist()}
    result["overlay"] = str(out)
    try:
        own_scene(scene)
    except InputError as refusal:
        say(f"Nothing is saved: {refusal}")
        return result
    return result | {"out": str(scene)} | write_camera(Path(scene), cell.camera.moved_to(camera_to_body)).report()
