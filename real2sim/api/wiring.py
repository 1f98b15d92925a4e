"""Choices that several commands make in the same way."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from real2sim.core.errors import InputError
from real2sim.core.launch import DeviceName
from real2sim.core.progress import say
from real2sim.core.runs import MODEL_FILE, default_model_folder

if TYPE_CHECKING:
    from real2sim.core.capture import CaptureSettings
    from real2sim.core.devices import Camera, Robot
    from real2sim.core.robot_file import RobotFile
    from real2sim.core.scene import Scene
    from real2sim.deploy.cycle import Cycle
    from real2sim.models.pipeline import Pipeline

DEFAULT_SCENE = "insertion"
ROBOT_FILE = Path("robot.toml")
EXAMPLES = Path(__file__).parent.parent / "trained"  # By scene. They learned from rig 0.


def model_folder(given: Path | str | None, scene: str, kind: str) -> Path:
    """The given folder, or the one where a trainer leaves that scene's model by default."""
    if given is not None:
        return Path(given)
    from real2sim.sim.scenes import load_scene

    return default_model_folder(load_scene(scene).name, kind)


def example_for(source: str, scene: str, translator: str | None) -> Path | None:
    """The policy that comes with real2sim, for rig 0 alone, and only if the user has begun no model of that scene."""
    from real2sim.core.devices import rig_seed

    if rig_seed(source) != 0 or translator is not None or scene not in (path.name for path in EXAMPLES.iterdir()):
        return None
    if default_model_folder(scene, "policy").parent.exists():
        return None
    say("You have trained nothing yet, so this runs the example models that come with real2sim.")
    return EXAMPLES / scene / "policy"


def load_pipeline(
    policy: Path | None, translator: str | None, scene: str, *, translate: bool = True, device: DeviceName = "cpu"
) -> "Pipeline":
    """With no `translator` named, use the one beside the policy, else the scene's default one.

    A policy that was trained with a translator never runs without one unless "none" says so.
    """
    from real2sim.models.checkpoint import PolicySpec, read_spec
    from real2sim.models.pipeline import Pipeline

    policy = model_folder(policy, scene, "policy")
    spec, _ = read_spec(policy, PolicySpec)
    folder = None
    if translator is None and translate:
        places = policy.absolute().parent / "translator", default_model_folder(spec.scene.name, "translator")
        folder = next((place for place in places if (place / MODEL_FILE).exists()), None)
        if folder is None and spec.translator_sha256:
            folder = places[0]  # Loading it fails, and says what to do.
        say(f"Using the translator in {folder}." if folder else "Found no translator, so the policy sees raw frames.")
    elif translator is not None and str(translator) != "none":
        folder = Path(translator)
    pipeline = Pipeline(policy, folder, device)
    if pipeline.translator and spec.translator_sha256 not in (None, pipeline.translator.sha256):
        say("This is not the translator that the policy was trained with. Retrain the policy for the best result.")
    return pipeline


class CameraSource(NamedTuple):
    name: str  # As --camera takes it.
    capture: "CaptureSettings | None" = None  # What a translator's frames were recorded with.


@contextmanager
def _open_cameras(
    cameras: Sequence[CameraSource], scene: "Scene", depth_scale_m: float | None, timeout_s: float | None = None
) -> Iterator["Camera"]:
    from real2sim.deploy.camera_pair import CameraPair
    from real2sim.deploy.cameras import open_camera

    opening = partial(open_camera, timeout_s=timeout_s)
    with ExitStack() as stack:
        first, *second = (
            stack.enter_context(opening(name, scene.control_hz, depth_scale_m, settings=capture))
            for name, capture in cameras
        )
        yield CameraPair(first, *second) if second else first


@contextmanager
def open_devices(
    cameras: Sequence[CameraSource], scene: "Scene", seed: int, depth_scale_m: float | None
) -> Iterator[tuple["Camera", "Robot | None"]]:
    """The rig is a camera and a robot. Any other camera comes with no robot, so nothing moves."""
    from real2sim.core.devices import rig_seed

    if (cell := rig_seed(cameras[0].name)) is not None:
        from real2sim.rig.cell import Rig

        rig = Rig(scene, cell, seed)
        yield rig, rig
    else:
        with _open_cameras(cameras, scene, depth_scale_m) as opened:
            yield opened, None


def require_robot(robot: str | None, **flags: object) -> None:
    """Refuse flags that would do nothing without --robot."""
    if not robot and (given := [name for name, value in flags.items() if value]):
        raise InputError(f"--{given[0]} is for a real arm. Add --robot, or leave it out.")


def require_live(camera: str) -> None:
    from real2sim.deploy.cameras import names_live_camera

    if not names_live_camera(camera):
        raise InputError(
            "--robot needs a live camera, and no file or rig. To rehearse, take both from `real2sim serve-rig`."
        )


def _checked_robot_file(path: Path, scene: "Scene") -> "RobotFile":
    """The check must hold for the models' calibration, and for the one that is in the taught scene's file now."""
    from real2sim.core.robot_file import read_robot_file
    from real2sim.sim.scenes import load_scene

    taught = read_robot_file(path)
    taught.require_check(scene)
    if (scene_file := path.parent / taught.scene).is_file():
        taught.require_check(now := load_scene(scene_file))
        if scene.second_camera and now.second_camera not in (None, scene.second_camera):
            raise InputError(f"The second camera of {scene_file} is not that of the models. Record and train again.")
    return taught


@contextmanager
def open_cycle(
    cameras: Sequence[CameraSource],
    robot: str,
    robot_file: Path,
    scene: "Scene",
    confirm: bool,
    seed: int,
    *,
    depth_scale_m: float | None = None,
    from_rig: bool = False,
) -> Iterator[tuple["Camera", "Cycle"]]:
    """A live camera and a taught arm behind its guard, or the reason why it may not move.

    :param from_rig: the models were made from the rig's frames.
    """
    from real2sim.deploy import operator
    from real2sim.deploy.arms import arm_identity, open_arm
    from real2sim.deploy.cycle_skills import make_cycle
    from real2sim.deploy.guarded_arm import GuardedArm
    from real2sim.deploy.watch import SLOW_FRAME_S

    for camera in cameras:
        require_live(camera.name)
    taught = _checked_robot_file(Path(robot_file), scene)
    timeout_s = None if taught.cycle.settle_s is None else SLOW_FRAME_S
    with open_arm(robot) as arm:
        taught.require_arm(arm_identity(robot), arm.origin)
        if from_rig and arm.origin != "rig":
            raise InputError(
                "These models were made from the rig's frames, so they move only the rig. "
                "Record this cell with `real2sim record --robot`, and train both again."
            )
        with _open_cameras(cameras, scene, depth_scale_m, timeout_s) as lens:
            yield lens, make_cycle(GuardedArm(arm, lens, taught, scene, operator.confirm if confirm else None), seed)
