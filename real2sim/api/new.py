"""`real2sim new`."""

import math
import time
from pathlib import Path
from typing import Any, Literal

from real2sim.core.errors import InputError, require_positive

Axis = Literal["x", "y", "z", "-x", "-y", "-z"]
Numbers3 = tuple[float, float, float]
_FARTHEST_M = 10


def _check_flags(skill: str, needed: dict[str, Any], foreign: dict[str, Any], lengths_m: dict[str, Any]) -> None:
    for flag, value in needed.items():
        if not value:
            raise InputError(f"`new {skill}` needs --{flag} with an STL, OBJ or GLB file.")
    for flag, value in foreign.items():
        if value:
            raise InputError(f"`new {skill}` has no use for --{flag}. Leave it out.")
    for flag, values in lengths_m.items():
        if values and not math.hypot(*values) < _FARTHEST_M:
            raise InputError(f"--{flag} is {' '.join(map(str, values))}. Give it in metres.")


def new(
    skill: Literal["insertion", "grasp"],
    /,
    *,
    out: Path,
    peg: Path | None = None,
    socket: Path | None = None,
    object: tuple[Path, ...] = (),
    name: str | None = None,
    unit: Literal["m", "cm", "mm", "inch"] | None = None,
    peg_up: Axis | None = None,
    socket_up: Axis | None = None,
    object_up: Axis | None = None,
    hole_at: tuple[float, float] | None = None,
    finger: Numbers3 | None = None,
    camera_at: Numbers3 | None = None,
    look_at: Numbers3 | None = None,
    focal: float | None = None,
) -> dict[str, Any]:
    """Make a scene from CAD files, and prove that it can be solved.

    :param skill: insertion takes --peg and --socket, and grasp takes --object.
    :param out: a new or empty folder, for scene.toml, its model and preview.png.
    :param peg: an STL, OBJ or GLB file of the part that is held.
    :param socket: the same of the part that has the hole.
    :param object: the same of each thing to grasp.
    :param name: the scene's, which its models are filed under. By default the folder's.
    :param unit: the files'. By default metres or millimetres, whichever gives a likely size.
    :param peg_up: the file's axis that points away from the peg's tip. By default z, and y in a GLB.
    :param socket_up: the file's axis that the hole faces. Write a negative one as --socket-up=-z.
    :param object_up: the files' axis that points up when the objects lie on the table.
    :param hole_at: x and y in metres from the socket's middle, to choose among several holes.
    :param finger: the thickness, width and length in metres of each finger that holds the peg.
    :param camera_at: x y z in metres, from the peg's tip or, to grasp, from the floor below the arm's base.
    :param look_at: the point in the middle of the picture, measured in the same way.
    :param focal: in pixels of the networks' image. By default the picture just holds every start.
    """
    started_s, out = time.monotonic(), Path(out)
    inserting = {"peg": peg, "socket": socket}
    lengths_m = {"hole-at": hole_at, "finger": finger, "camera-at": camera_at, "look-at": look_at}
    if skill == "insertion":
        _check_flags(skill, inserting, {"object": object, "object-up": object_up}, lengths_m)
    else:
        options = {"peg-up": peg_up, "socket-up": socket_up, "hole-at": hole_at, "finger": finger}
        _check_flags(skill, {"object": object}, inserting | options, lengths_m)
    require_positive(focal=focal, finger=min(finger) if finger else None)
    if finger and max(finger) > 0.5:
        raise InputError(f"--finger is up to {max(finger):g} m long. Give it in metres.")
    if not (name := name or out.resolve().name).isprintable() or name[:1] in "." or {"/", "\\"} & set(name):
        raise InputError(f"The scene's name {name!r} must suit a folder: no slash, no dot in front. Give --name.")

    from real2sim.cell.cad import read_part
    from real2sim.cell.draft import Mount, write_proven
    from real2sim.cell.fit import find_fit
    from real2sim.cell.new_grasp import draft_grasp
    from real2sim.cell.new_insertion import draft_insertion

    mount = Mount(camera_at, look_at, focal)
    if peg and socket:
        fit = find_fit(read_part(Path(peg), unit, peg_up), read_part(Path(socket), unit, socket_up), hole_at)
        result = write_proven(draft_insertion(name, fit, finger, mount), out, "hole")
    else:
        parts = [(Path(path).stem, read_part(Path(path), unit, object_up)) for path in object]
        result = write_proven(draft_grasp(name, parts, mount), out, "object")
    return result | {"seconds": time.monotonic() - started_s}
