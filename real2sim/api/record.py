"""`real2sim record`."""

import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from real2sim.api.wiring import DEFAULT_SCENE, ROBOT_FILE, CameraSource, open_cycle, open_devices, require_robot
from real2sim.core.errors import require_positive, require_seed
from real2sim.core.progress import progress


def record_or_stop(**arguments: Any) -> None:
    """`record` as one stage of a longer command, which Ctrl-C must end as a whole."""
    if record(**arguments)["stop_reason"] == "interrupted":
        raise KeyboardInterrupt


def record(
    *,
    camera: str = "0",
    robot: str | None = None,
    robot_file: Path = ROBOT_FILE,
    frames: int = 200,
    out: Path = Path("data/real"),
    scene: str = DEFAULT_SCENE,
    reset: str | None = None,
    confirm: bool = False,
    view: bool = False,
    seed: int = 0,
    depth_scale: float | None = None,
) -> dict[str, Any]:
    """Collect unlabelled frames for the translator.

    :param camera: a USB index or device path, an rtsp or http address, realsense, ros2:..., a video, a folder, or
        rig[:SEED], whose own robot moves.
    :param robot: tcp://HOST:PORT, ros2:FILE.toml or module:Class. It moves along a path that touches nothing.
    :param robot_file: what `real2sim teach` wrote for that robot.
    :param frames: how many to take.
    :param out: a new or empty folder.
    :param scene: a built-in scene or a scene file. It sets the rate, the path, and the rig's cell.
    :param reset: a command that moves the object to grasp, for --robot. By default you are asked.
    :param confirm: ask before each move of --robot.
    :param view: show the frames in Rerun.
    :param seed: picks the path.
    :param depth_scale: metres per unit in the camera's depth. By default its own, else 0.001.
    """
    import numpy as np

    from real2sim.deploy.cameras import locks_of
    from real2sim.deploy.guard import signals_interrupt
    from real2sim.deploy.loop import Sink
    from real2sim.deploy.operator import Reset
    from real2sim.deploy.sinks import record_step
    from real2sim.deploy.survey import survey, survey_with_arm
    from real2sim.deploy.viewer import open_viewer
    from real2sim.frames.recording import RecordingWriter
    from real2sim.sim.scenes import load_scene

    require_positive(frames=frames)
    require_seed(seed)
    require_robot(robot, reset=reset, confirm=confirm)
    started_s, cell, rng, reset_cell = (
        time.monotonic(),
        load_scene(scene).by_camera()[0],
        np.random.default_rng(seed),
        Reset(reset),
    )
    with signals_interrupt(), ExitStack() as stack:
        cycle = own_robot = None
        if robot:
            lens, cycle = stack.enter_context(
                open_cycle([CameraSource(camera)], robot, robot_file, cell, confirm, seed, depth_scale_m=depth_scale)
            )
        else:
            lens, own_robot = stack.enter_context(open_devices([CameraSource(camera)], cell, seed, depth_scale))
        recording = RecordingWriter(Path(out), cycle.arm.camera.origin if cycle else lens.origin, locks_of(lens))
        sinks: list[Sink] = [partial(record_step, recording)]
        if view:
            sinks.append(stack.enter_context(open_viewer(cell)))
        report = stack.enter_context(progress("frames", frames))
        sinks.append(lambda _: report(recording.count))
        if cycle:
            episode = survey_with_arm(cycle, frames, sinks, rng, reset_cell)
        else:
            episode = survey(cell, lens, own_robot, frames, sinks, rng)
    return {"frames": recording.count, "out": str(out), "seconds": time.monotonic() - started_s} | episode.ending()
