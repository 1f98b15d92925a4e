"""The parts of a robot file that a person teaches: the tool, the scene's place, the start and the limits."""

import math
from itertools import product
from typing import Any

import numpy as np

from real2sim.cell.teach_dialogue import Again, Pendant, ask, ask_number, ask_yes, in_mm, numbers
from real2sim.core.progress import say
from real2sim.core.robot_file import LONGEST_TOOL_M, Limits, Place, Pose
from real2sim.core.scene import Scene
from real2sim.deploy.guarded_arm import angle_rad

_SHORTEST_TOOL_M = 0.002  # Less was typed in metres, unless it is none at all.
_HOLE_LEG_M, _TABLE_LEG_M = 0.02, 0.1  # The least that is jogged to show a direction.
_MOST_SKEW_DEG = 10  # Of two directions that should be at right angles.
_MOST_TURN_DEG = 2  # Of the tool, between poses that should share its direction.
_WORKSPACE_MARGIN_M = 0.02


def _tip_in_base_m(flange_to_base: np.ndarray, tip_m: np.ndarray) -> np.ndarray:
    return flange_to_base[:3, :3] @ tip_m + flange_to_base[:3, 3]


def teach_tool(scene: Scene, usual: dict[str, Any]) -> dict[str, Any]:
    """`usual` may have defaults, under the robot file's keys."""

    def read(line: str) -> list[float]:
        tip_m = numbers(line, 3) / 1000
        if (length_m := math.hypot(*tip_m)) and not _SHORTEST_TOOL_M <= length_m <= LONGEST_TOOL_M:
            raise Again(f"That is {1000 * length_m:g} mm from the flange. Give millimetres, as in 0 0 160.")
        return list(tip_m.round(7).tolist())

    tip = "the point between the fingers' pads" if scene.grasp else "the middle of the peg's end"
    question = f"Tool: where is the tip, {tip}? Give x y z in mm, in the frame whose pose the robot reports"
    return {
        "tip_m": ask(question, read, in_mm(usual.get("tip_m", ()))),
        "compliant_wrist": ask_yes(
            "Does the wrist give way, and does the reported pose show that?", usual.get("compliant_wrist", False)
        ),
    }


def _in_picture(direction: np.ndarray, camera_to_scene: np.ndarray) -> str:
    right, down, _ = direction @ camera_to_scene[:3, :3]
    ways = ("right" if right > 0 else "left", abs(right)), ("bottom" if down > 0 else "top", abs(down))
    sides = " ".join(way for way, share in ways[::-1] if share > math.hypot(right, down) / 3)
    return f"toward the {sides} of the camera's picture" if sides else "along the camera's line of sight"


def teach_place(scene: Scene, pendant: Pendant, tip_m: np.ndarray, camera_to_scene: np.ndarray) -> Place:
    """From a point, and a leg from it along each of two axes. The third follows, since the scene is right-handed."""
    x, y, z = np.eye(3)
    if grasp := scene.grasp:
        leg_m, mark_m, first, second = _TABLE_LEG_M, grasp.middle_m + grasp.fingertip_m * z, x, y
        where = "x {:g}, y {:g} m in the scene".format(*grasp.middle_m.round(4))
        task = f"Place: point the tool straight down, and touch the table with the fingertips at {where}"
        legs = [
            f"From that first point, go {in_mm([leg_m])} mm or more along the scene's {name}, which is "
            f"{_in_picture(axis, camera_to_scene)}, and touch the table again"
            for name, axis in (("x", x), ("y", y))
        ]
    else:
        leg_m, mark_m, first, second = _HOLE_LEG_M, np.zeros(3), z, x
        task = (
            "Place: line the peg up with the hole, and jog its tip to the middle of the mouth, level with the surface"
        )
        legs = [
            f"Jog straight back out along the hole's axis, by {in_mm([leg_m])} mm or more",
            f"From there, jog {in_mm([leg_m])} mm or more along the scene's x, which is "
            + _in_picture(x, camera_to_scene),
        ]
    mark = pendant.ask(task, mark_m, lambda pose: pose)

    def leg_from(pose: np.ndarray, from_m: np.ndarray, across: np.ndarray | None = None) -> np.ndarray:
        if (turn_deg := math.degrees(angle_rad(pose, mark))) > _MOST_TURN_DEG:
            raise Again(f"The tool has turned by {turn_deg:.0f} degrees. Turn it back: only its position may change.")
        if (length_m := math.hypot(*(leg := _tip_in_base_m(pose, tip_m) - from_m))) < 0.95 * leg_m:
            raise Again(f"The arm reports a move of only {1000 * length_m:.1f} mm. Jog further, or check its unit.")
        if across is not None:
            cosine = np.clip(leg @ across / length_m / math.hypot(*across), -1, 1)
            if abs((angle_deg := math.degrees(math.acos(cosine))) - 90) > _MOST_SKEW_DEG:
                raise Again(f"That is at {angle_deg:.0f} degrees to the direction before, and should be at 90.")
        return leg

    at_m, went_m = _tip_in_base_m(mark, tip_m), 1.5 * leg_m
    one = pendant.ask(legs[0], mark_m + went_m * first, lambda pose: leg_from(pose, at_m))
    turns_off = not grasp  # A peg may not go sideways at the surface, so its second leg starts where the first ended.
    like_m = mark_m + went_m * (second + turns_off * first)
    other = pendant.ask(legs[1], like_m, lambda pose: leg_from(pose, at_m + turns_off * one, one))
    one, third = one / math.hypot(*one), np.cross(one, other) / math.hypot(*np.cross(one, other))
    axes = np.column_stack([one, np.cross(third, one), third]) @ [first, second, np.cross(first, second)]
    origin_m, x_axis, down = (vector.round(7).tolist() for vector in (at_m - axes @ mark_m, axes[:, 0], -axes[:, 2]))
    return Place(origin_m=origin_m, insertion_axis=down, x_axis=x_axis)


def ask_start(task: str, scene: Scene, pendant: Pendant, tip_m: np.ndarray, place: Place) -> np.ndarray:
    """The flange's pose, once it is one from which an episode can begin."""
    middle_m = scene.skill.resting_state().tip_m

    def read(pose: np.ndarray) -> np.ndarray:
        scene_to_base = place.scene_to_base()
        at_m = (_tip_in_base_m(pose, tip_m) - scene_to_base[:3, 3]) @ scene_to_base[:3, :3]
        if at_m[2] < scene.skill.surface_m - 0.005:
            raise Again(
                "By the taught place the tip is now under the surface, so an axis is mirrored or two are swapped. "
                "Press Ctrl-C, check the driver's axes and the directions that you jogged in, and use --redo place."
            )
        if not scene.skill.is_start(at_m):
            way = in_mm((scene_to_base[:3, :3] @ (middle_m - at_m)).round(3))
            raise Again(f"No policy learns to start there. Jog by about {way} mm in the base frame.")
        return pose

    return pendant.ask(task, middle_m, read)


def teach_start(scene: Scene, pendant: Pendant, tip_m: np.ndarray, place: Place) -> Pose:
    height = in_mm([scene.skill.resting_state().tip_m[2] - scene.skill.surface_m])
    task = f"Start: with the tool turned as before, jog the tip to about {height} mm above that first point"
    return Pose.at(ask_start(task, scene, pendant, tip_m, place))


def teach_limits(scene: Scene, tip_m: np.ndarray, place: Place, start: Pose, earlier: Limits | None) -> Limits:
    """The earlier limits are the defaults, but for a workspace that no longer holds the work."""
    scene_to_base, skill = place.scene_to_base(), scene.skill
    corners_m = np.array(list(product(*np.transpose(skill.workspace_m())))) @ scene_to_base[:3, :3].T
    corners_m += scene_to_base[:3, 3]
    work_m = np.append(skill.resting_state().tip_m[:2], skill.workspace_m()[0][2])
    needed_m = np.array([_tip_in_base_m(start.matrix(), tip_m), (scene_to_base @ [*work_m, 1])[:3]])

    def holds_work(box_m: np.ndarray) -> bool:
        return bool((box_m[0] < needed_m).all() and (needed_m < box_m[1]).all())

    def read(line: str) -> np.ndarray:
        box_m = numbers(line, 6).reshape(2, 3) / 1000
        if not holds_work(box_m) or np.ptp(box_m, axis=0).max() >= 10:
            points = " and ".join(in_mm(point_m.round(3)) for point_m in needed_m)
            raise Again(f"The box must hold the start and the work, at {points} mm, and be under 10 m wide.")
        return box_m

    box_m = np.round([corners_m.min(axis=0) - _WORKSPACE_MARGIN_M, corners_m.max(axis=0) + _WORKSPACE_MARGIN_M], 3)
    if earlier and holds_work(np.array(earlier.workspace_m)):
        box_m = np.array(earlier.workspace_m)
    usual = earlier or Limits(workspace_m=box_m.tolist())
    say("Limits: they hold the tip alone. Nothing keeps the rest of the arm from what is near it.")
    box_m = ask("The tip's workspace in the base frame: lowest x y z, then highest x y z, in mm", read, in_mm(box_m))
    speed_m_per_s = ask_number("The tip's highest speed, in mm/s", 1000 * usual.speed_m_per_s, 1, 1000) / 1000
    force_n = ask_number("The highest force, in N", min(usual.force_n, scene.max_force_n), 1, scene.max_force_n)
    answers = {"workspace_m": box_m.round(7).tolist(), "speed_m_per_s": speed_m_per_s, "force_n": force_n}
    return Limits(**usual.model_dump() | answers)
