"""An insertion scene from a peg and a socket: its moves, camera and fingers, all sized from the parts."""

import math
from typing import cast

import numpy as np
import shapely
import trimesh
from trimesh import Trimesh

from real2sim.cell.cad import at_height, decimated, faces_of, obj_text, polygons, section
from real2sim.cell.draft import SCENE_FILE, Draft, Mount, fill_template
from real2sim.cell.fit import EDGE_M, Fit, entering_m, size_in_words, size_m
from real2sim.cell.solids import peg_solids, socket_solids
from real2sim.core.camera import ImageFormat
from real2sim.core.errors import InputError
from real2sim.core.insertion import Insertion
from real2sim.core.progress import say
from real2sim.core.schema import Vector3, parse_settings

_PEG_TRIANGLES, _SOCKET_TRIANGLES = 380, 400
_DRAWN_ERROR_PX = 0.2  # The most that decimation may move the hole's wall or the peg's side.
_CAMERA_GAP_M = 0.008  # From the peg's side to the lens's axis: room for a pencil camera.
_CORRECTING_STEPS = 24  # Left over after the longest descent, to slide a miss into the hole.
_AIM_PX = 1  # About how well a policy aims.


def _moves(fit: Fit) -> Insertion:
    lead_in_m, room_m = fit.taper_m + fit.chamfer_m[1], min(fit.depth_m, entering_m(fit.peg, fit.chamfer_m[1]))
    if lead_in_m > 0.9 * room_m:
        raise InputError(
            f"The peg can go {1000 * room_m:.1f} mm deep, and chamfers take up {1000 * lead_in_m:.1f} mm of that. "
            "If a part is upside down, give --peg-up or --socket-up."
        )
    radius_m = float(np.clip(size_m(fit.bore).max() / 2, 0.006, 0.02))
    within_reach = shapely.Point(0, 0).buffer(radius_m + size_m(fit.shank).max())
    standing = fit.socket.triangles[fit.socket.triangles[..., 2].max(axis=1) > 1e-5]
    in_the_way = shapely.intersects(shapely.convex_hull(shapely.multipoints(standing[..., :2])), within_reach)
    raised_m = standing[in_the_way, :, 2].max(initial=0)
    sideways_m = float(np.clip(0.6 * fit.clearance_m, 0.0001, 0.0003))
    values = {
        "hole_diameter_m": size_m(fit.bore).min(),
        "lead_in_m": lead_in_m,
        "step_m": radius_m / 4,
        "descent_m": min(0.15 * radius_m, 0.0015),
        "success_depth_m": lead_in_m + 0.55 * (room_m - lead_in_m),
        "start_radius_m": radius_m,
        "start_height_m": (raised_m + 1.2 * radius_m, raised_m + min(3.5 * radius_m, 0.045)),
        "grip_error_m": (sideways_m, sideways_m, min(0.0005, 0.15 * (room_m - lead_in_m))),
        "wrist_travel_m": max(0.004, 0.4 * radius_m),
    }
    rounded = {key: np.round(value, 5).tolist() for key, value in values.items()}
    return parse_settings(Insertion, rounded, "The scene for these parts")


def _camera(fit: Fit, skill: Insertion, mount: Mount) -> tuple[np.ndarray, np.ndarray, float]:
    """Its position, the point it looks at, and its focal length in pixels."""
    hole_m, rim_m = size_m(fit.bore).max(), -fit.bore.bounds[1]
    height_m = max(0.068, 4 * hole_m)
    # One camera can hardly tell height from distance along its line of sight, and the error that follows grows with
    # its distance from the axis. So it is as close as lets it see the hole's near rim past the peg's head.
    _, y_m, z_m = fit.peg.vertices[fit.peg.vertices[:, 2] > 0].T
    aside_m = rim_m + max(0, ((-y_m - rim_m) * np.maximum(1, height_m / z_m)).max()) + _CAMERA_GAP_M
    position_m = np.array(mount.position_m or np.round([0, -aside_m, height_m], 4))
    look_at_m = np.array(mount.look_at_m or np.round(position_m * [1, 1, 0] / 8, 4))
    view_m = hole_m + 2 * skill.start_radius_m + 0.004
    return (
        position_m,
        look_at_m,
        mount.focal_px or round(ImageFormat().width * math.dist(position_m, look_at_m) / view_m),
    )


def _drawn(
    part: Trimesh, triangles: int, heights_m: list[float], near: shapely.Geometry, error_m: float, name: str
) -> Trimesh:
    """Decimated, as far as leaves the outlines in place: closely within `near`, and roughly elsewhere."""
    outlines = [section(part, z_m) for z_m in heights_m]

    def is_true(light: Trimesh) -> bool:
        changes = [section(light, z_m) ^ outline for z_m, outline in zip(heights_m, outlines, strict=True)]
        return all(
            (change & near).buffer(-error_m / 2).is_empty and change.buffer(-5 * error_m).is_empty for change in changes
        )

    return decimated(part, triangles, error_m, is_true, name)


def _meshes(fit: Fit, pixel_m: float) -> dict[str, Trimesh]:
    error_m, (chamfer_m, sunk_m), length_m = _DRAWN_ERROR_PX * pixel_m, fit.chamfer_m, fit.peg.extents[2]
    near = fit.bore.buffer(chamfer_m + 2 * pixel_m)
    peg = _drawn(fit.peg, _PEG_TRIANGLES, [error_m, fit.taper_m + error_m, length_m / 4], near, error_m, "peg")
    depths_m = [-error_m, -sunk_m - error_m, -fit.depth_m / 2]
    socket = _drawn(fit.socket, _SOCKET_TRIANGLES, depths_m, near, error_m, "socket")
    centres_m = socket.triangles_center
    inside = shapely.contains_xy(fit.bore.buffer(2 * error_m), *centres_m[:, :2].T) & (centres_m[:, 2] < -sunk_m - 1e-6)
    bore = faces_of(socket, inside)
    if fit.depth_m > -fit.socket.bounds[0, 2] - 1e-5:  # What shows through a hole is part of its inside.
        floor = polygons(shapely.constrained_delaunay_triangles(fit.bore.buffer(error_m).simplify(error_m)))
        corners_m = np.vstack([at_height(shapely.orient_polygons(face), error_m - fit.depth_m)[:3] for face in floor])
        bore = cast(
            Trimesh, trimesh.util.concatenate(bore, Trimesh(corners_m, np.arange(len(corners_m)).reshape(-1, 3)))
        )
    on_the_table = socket.triangles[..., 2].max(axis=1) < socket.bounds[0, 2] + 1e-5
    return {"peg": peg, "socket": faces_of(socket, ~inside & ~on_the_table), "bore": bore}


def _report(fit: Fit, pixel_m: float, yaw_tolerance_deg: float | None) -> list[str]:
    catch_m = fit.chamfer_m[0] + fit.shank.exterior.distance(section(fit.peg, EDGE_M))
    lines = [
        f"A peg of {size_in_words(fit.shank)} goes into a hole of {size_in_words(fit.bore)}, "
        f"{1000 * fit.depth_m:.1f} mm deep.",
        f"The clearance is {1000 * fit.clearance_m:.3f} mm a side: {fit.clearance_m / pixel_m:.2f} pixels, "
        f"at {1000 * pixel_m:.3f} mm a pixel. Chamfers catch another {1000 * catch_m:.2f} mm.",
    ]
    if fit.turn_deg:
        lines.append(f"The peg is turned by {fit.turn_deg:.1f} degrees from its file, to match the hole.")
    if yaw_tolerance_deg:
        lines.append(
            f"The policy does not turn the peg: hold it within {yaw_tolerance_deg:.2f} degrees of the hole's yaw."
        )
    say("\n".join(lines))
    if fit.clearance_m + catch_m < _AIM_PX * pixel_m:
        say("Warning: that is under a pixel in all, so expect misses. Raise --focal, or image.width and focal_px.")
    return lines


def draft_insertion(name: str, fit: Fit, finger_m: Vector3 | None, mount: Mount) -> Draft:
    skill, length_m, yaw_tolerance_deg = _moves(fit), fit.peg.extents[2], fit.yaw_tolerance_deg
    position_m, look_at_m, focal_px = _camera(fit, skill, mount)
    if not (pixel_m := math.dist(position_m, look_at_m) / focal_px):
        raise InputError("--camera-at and --look-at are the same point. Move one of them.")
    width_m = float(np.clip(0.6 * size_m(fit.shank)[1], 0.004, 0.03))
    finger_m = finger_m or (0.75 * width_m, width_m, 0.04)
    fingertip_m = length_m - min(0.35 * length_m, finger_m[2] / 2)
    gripped = np.vstack(
        [fit.peg.vertices[fit.peg.vertices[:, 2] > fingertip_m], at_height(section(fit.peg, fingertip_m), 0)]
    )
    meshes = _meshes(fit, pixel_m)
    model = fill_template(
        "insertion.xml",
        table_m=fit.socket.bounds[0, 2],
        peg_solids=peg_solids(fit),
        socket_solids=socket_solids(fit, skill.workspace_m()[1][0] + size_m(fit.shank).max()),
        finger_m=np.array(finger_m),
        finger_sides_m=(gripped[:, 0].min() - finger_m[0] / 2, gripped[:, 0].max() + finger_m[0] / 2),
        fingertip_m=fingertip_m,
    )
    settings = fill_template(
        "insertion.toml",
        name=name,
        report=_report(fit, pixel_m, yaw_tolerance_deg),
        skill=skill,
        step_limit=math.ceil((skill.start_height_m[1] + skill.success_depth_m) / skill.descent_m) + _CORRECTING_STEPS,
        max_force_n=round(15_000 * skill.wrist_travel_m),
        position_m=position_m,
        look_at_m=look_at_m,
        # With the camera straight above what it looks at, z gives the picture no way up.
        up=[0, 0, 1] if (position_m - look_at_m)[:2].any() else [0, 1, 0],
        focal_px=[focal_px] * 2,
    )
    files = {SCENE_FILE: settings, "scene.xml": model} | {f"meshes/{key}.obj": obj_text(m) for key, m in meshes.items()}
    facts = {"clearance_mm": 1000 * fit.clearance_m, "yaw_tolerance_deg": yaw_tolerance_deg}
    return Draft(files, facts, overview_m=max(1.5 * (length_m + skill.start_height_m[1]), fit.socket.extents.max()))
