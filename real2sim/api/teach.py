"""`real2sim teach`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from real2sim.api.reset_rig import RIG_PORT, ask_rig
from real2sim.api.wiring import DEFAULT_SCENE, ROBOT_FILE, require_live
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import MODEL_FILE, default_model_folder

if TYPE_CHECKING:
    import numpy as np

    from real2sim.cell.teach_check import SeeTips
    from real2sim.cell.teach_draft import Draft
    from real2sim.core.devices import Frame, Origin
    from real2sim.core.scene import Scene
    from real2sim.models.translator import Translator

Part = Literal["all", "tool", "place", "start", "limits", "photos", "check"]
Flip = Literal["none", "vertical", "horizontal", "both"]


def _translator(given: str | None, scene: "Scene", origin: "Origin") -> "Translator | None":
    """A default one that is out of date is passed over: the frames for the next can be recorded only after a check."""
    from real2sim.models.translator import Translator

    folder = Path(given) if given else default_model_folder(scene.name, "translator")
    if str(given) == "none" or not (given or (folder / MODEL_FILE).exists()):
        return None
    try:
        model = Translator.load(folder)
        model.require_fit(scene)
        if model.spec.scene is None or (model.spec.origin == "rig" and origin != "rig"):
            raise InputError(f"The translator in {folder} was not trained with this scene on this camera's frames.")
    except InputError as error:
        if given:
            raise
        say(f"The check goes without the translator. {error}")
        return None
    say(f"Using the translator in {folder}.")
    return model


def _tip_seer(model: "Translator") -> "SeeTips":
    import numpy as np

    from real2sim.evaluation.locator import Locator

    locator = Locator(model)

    def see(frames: Sequence["Frame"]) -> "np.ndarray":
        _, states, found = locator(model.spec.preparation.batch(frames))
        tips_m = locator.stage.landmarks(states)[0][:, 1]
        # A fixed camera sees the tip itself. One on the wrist knows it only from the target.
        return tips_m if locator.stage.camera_is_fixed else np.where(found[:, None], tips_m, np.nan)

    return see


def _scene_of(draft: "Draft", given: str | None) -> tuple["Scene", str]:
    """Also its name as the robot file has it."""
    from real2sim.sim.scenes import load_scene

    folder, name = draft.path.parent, str(draft.values.get("scene", DEFAULT_SCENE))
    if given is None:
        return load_scene(folder / name if (folder / name).is_file() else name), name
    return load_scene(given), Path(os.path.relpath(given, folder)).as_posix() if Path(given).is_file() else given


def _is_for_another(draft: "Draft", scene: "Scene", identity: str, origin: "Origin") -> bool:
    values = draft.values
    if values.get("origin") != origin or (origin != "rig" and values.get("arm") != identity):
        return True
    if not draft.is_whole():
        return False
    robot = draft.robot()
    return not scene.skill.is_start(robot.tip_in_scene_m(robot.start.matrix()))


def teach_scene(
    draft: "Draft",
    scene: "Scene",
    camera: str,
    robot: str,
    *,
    redo: Part | None = None,
    translator: str | None = None,
    flip: Flip | None = None,
    confirm: bool = False,
    depth_scale_m: float | None = None,
    rig_port: int | None = None,
) -> dict[str, Any]:
    """`teach`, for a scene that is loaded already."""
    from real2sim.cell.teach import Teaching
    from real2sim.cell.teach_dialogue import Pendant
    from real2sim.deploy import operator
    from real2sim.deploy.arms import arm_identity, open_arm
    from real2sim.deploy.cameras import open_camera
    from real2sim.deploy.guard import signals_interrupt
    from real2sim.deploy.loop import Episode
    from real2sim.deploy.tcp_arm import tcp_address
    from real2sim.deploy.watch import SLOW_FRAME_S
    from real2sim.models.preparation import Preparation

    require_live(camera)
    ending, result, name = Episode(), dict[str, Any](), draft.values.get("scene", scene.name)
    with signals_interrupt(), open_arm(robot) as arm:
        if "arm" in draft.values and _is_for_another(draft, scene, arm_identity(robot), arm.origin):
            say(f"{draft.path} was taught on another arm, or for another kind of scene, so teaching starts anew.")
            draft.forget()
        draft.note(arm=arm_identity(robot), origin=arm.origin, scene=name)
        pendant, tool = Pendant(arm), {}
        if arm.origin == "rig":
            port = rig_port or (tcp_address(robot)[1] if robot.startswith("tcp:") else RIG_PORT)
            if not getattr(scene, (tool := ask_rig("TOOL", port))["skill"]):
                raise InputError(f"This rig's skill is {tool['skill']}. Give the --scene that serve-rig was given.")
            pendant = Pendant(arm, lambda tip_m: ask_rig("JOG", port, *map(str, tip_m.tolist())))
            say("This is the rig. It jogs itself as each question asks, and Enter gives the right answer to all.")
        model = _translator(translator, scene, arm.origin)
        capture = model.spec.capture if model else None
        teaching = Teaching(
            draft,
            scene,
            pendant,
            partial(open_camera, camera, scene.control_hz, depth_scale_m, settings=capture, timeout_s=SLOW_FRAME_S),
            Preparation.for_scene(scene, flip or (model.spec.preparation.flip if model else "none")),
            _tip_seer(model) if model else None,
            operator.confirm if confirm else None,
        )
        with ending.guarding(None):
            result = teaching.run(redo, tool)
    if ending.safety_stop and draft.path.exists():
        say(f"Each finished part is in {draft.path}, and `real2sim teach` goes on from there.")
    files = {"out": str(draft.path), "backup": str(draft.backup) if draft.backup else None}
    return result | files | (ending.ending() if ending.safety_stop else {})


def teach(
    *,
    robot: str,
    camera: str = "0",
    robot_file: Path = ROBOT_FILE,
    scene: str | None = None,
    redo: Part | None = None,
    translator: str | None = None,
    flip_real: Flip | None = None,
    confirm: bool = False,
    depth_scale: float | None = None,
    rig_port: int | None = None,
) -> dict[str, Any]:
    """Guide you to the robot file, and check its axes with small moves. It asks only for what the file lacks.

    Run it before `record --robot`, and once more when there is a translator. Answers are read from standard input.

    :param robot: tcp://HOST:PORT, ros2:FILE.toml or module:Class.
    :param camera: a USB index or device path, an rtsp or http address, realsense or ros2:...
    :param robot_file: the file to write or go on with. An earlier one is kept as NAME.toml.N.bak.
    :param scene: a built-in scene or a scene file. By default the robot file's, else insertion.
    :param redo: teach this part again, and those that depend on it. photos are for `calibrate --hand-poses`.
    :param translator: its folder, or none. By default checkpoints/SCENE/translator, if that fits the scene.
    :param flip_real: as for train-cyclegan. By default the translator's, else none.
    :param confirm: ask before each move of the check.
    :param depth_scale: metres per unit in ROS 2 depth topics.
    :param rig_port: the --port of serve-rig, if it serves over ros2 and that is not 7000.
    """
    from real2sim.cell.teach_draft import Draft

    draft = Draft(Path(robot_file), anew=redo == "all")
    cell, name = _scene_of(draft, scene)
    draft.note(scene=name)
    return teach_scene(
        draft,
        cell,
        camera,
        robot,
        redo=redo,
        translator=translator,
        flip=flip_real,
        confirm=confirm,
        depth_scale_m=depth_scale,
        rig_port=rig_port,
    )
