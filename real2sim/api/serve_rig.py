"""`real2sim serve-rig`."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Literal

from real2sim.api.reset_rig import RIG_PORT
from real2sim.api.wiring import DEFAULT_SCENE
from real2sim.core.errors import InputError, require_positive
from real2sim.core.progress import say

if TYPE_CHECKING:
    from real2sim.rig.arm import RigArm

Over = Literal["tcp", "ros2"]
_LONGEST_DELAY_S = 5
_FURTHEST_JOG_M = 10
_UNWATCHED_S = 0.05  # Between looks for a client, while there is none to trace frames for.


@contextmanager
def _streaming(rig: "RigArm", port: int) -> Iterator[str]:
    from real2sim.deploy.mjpeg import MjpegServer

    closing = threading.Event()

    def stream() -> None:
        while not closing.wait(0 if server.clients else _UNWATCHED_S):
            if server.clients:
                server.push(rig.camera.read())

    with MjpegServer(port, "rig") as server:
        (thread := threading.Thread(target=stream, daemon=True)).start()
        try:
            yield server.url
        finally:
            closing.set()
            thread.join()


@contextmanager
def serving(rig: "RigArm", over: Over = "tcp", port: int = 0, camera_port: int = 0) -> Iterator[tuple[str, str]]:
    """Yields the values for --camera and --robot."""
    import numpy as np

    from real2sim.deploy.tcp_server import serve_arm

    def reset() -> str:
        before = truth()
        rig.reset()
        return before

    def truth() -> str:
        return json.dumps(rig.truth())

    def jog(words: list[str]) -> str:
        if len(tip_m := np.array(words, float)) != 3 or not np.abs(tip_m).max() < _FURTHEST_JOG_M:
            raise ValueError("JOG takes x y z, in metres in the scene")
        rig.jog(tip_m)
        return "{}"

    extras = {"RESET": lambda _: reset(), "TRUTH": lambda _: truth(), "TOOL": lambda _: json.dumps(rig.tool())}
    # `reset-rig` and `teach` use this port in either case.
    with serve_arm(rig, port, extras | {"JOG": jog}) as robot, ExitStack() as stack:
        if over == "ros2":
            from real2sim.deploy.ros2_server import serve_ros2

            robot, camera = stack.enter_context(serve_ros2(rig, rig.camera, {"RESET": reset, "TRUTH": truth}))
        else:
            camera = stack.enter_context(_streaming(rig, camera_port))
        yield camera, robot


def serve_rig(
    *,
    scene: str = DEFAULT_SCENE,
    rig: int = 0,
    over: Over = "tcp",
    port: int = RIG_PORT,
    camera_port: int = RIG_PORT + 1,
    camera_delay: float = 0.1,
    stiff: bool = False,
    no_force: bool = False,
    slip_force: float | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Present the rig as a camera and a robot on this computer, to rehearse a command line. Ctrl-C ends it.

    :param scene: a built-in scene or a scene file.
    :param rig: the seed that picks the cell.
    :param over: tcp, with the camera as MJPEG over HTTP; or ros2, as an iiwa 14 and image topics.
    :param port: for the robot, and for `real2sim reset-rig` and `teach`. 0 takes a free one.
    :param camera_port: for the camera. 0 takes a free one.
    :param camera_delay: in seconds of the rig's own time, which passes only as its arm moves.
    :param stiff: an arm of 100 N/mm, in place of the scene's compliant wrist.
    :param no_force: an arm with no force sensor.
    :param slip_force: newtons at which the peg slides up in the fingers. By default it never does.
    :param seed: picks the starts.
    """
    from real2sim.deploy.guard import signals_interrupt
    from real2sim.rig.arm import Build, RigArm
    from real2sim.sim.scenes import load_scene

    require_positive(slip_force=slip_force)
    if not 0 <= camera_delay <= _LONGEST_DELAY_S:
        raise InputError(f"--camera-delay must be from 0 to {_LONGEST_DELAY_S} seconds, but is {camera_delay}.")
    started_s = time.monotonic()
    arm = RigArm(load_scene(scene), rig, seed, Build(camera_delay, stiff, not no_force, slip_force))
    with suppress(KeyboardInterrupt), signals_interrupt(), serving(arm, over, port, camera_port) as (camera, robot):
        say(f"Serving rig {rig}. Use: --camera {camera} --robot {robot}")
        threading.Event().wait()
    return {"seconds": time.monotonic() - started_s}
