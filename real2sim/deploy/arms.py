"""From the value of --robot to a driver."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from real2sim.core.arm import Arm, ArmLost
from real2sim.core.errors import InputError
from real2sim.deploy.tcp_arm import TcpArm, tcp_address

_ROS2 = "ros2:"
_MEMBERS = ("origin", "read", "move", "grip", "stop", "close")


def arm_identity(spec: str) -> str:
    """The same for each way to write one arm's spec, as far as that can be told without asking the arm."""
    if spec.startswith(_ROS2):
        return f"{_ROS2}{Path(spec.removeprefix(_ROS2)).resolve()}"
    return "tcp://{}:{}".format(*tcp_address(spec)) if spec.startswith("tcp:") else spec


def _users_arm(spec: str) -> Arm:
    module, _, name = spec.partition(":")
    if not (name.isidentifier() and all(part.isidentifier() for part in module.split("."))):
        raise InputError(f"'{spec}' names no robot. Give tcp://HOST:PORT, ros2:FILE.toml or module:Class.")
    if (here := str(Path.cwd())) not in sys.path:  # As `python -m` has it. An installed command does not.
        sys.path.append(here)
    try:
        driver = getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot load {spec}: {error}. Put its module in this folder, or install it.") from error
    arm = driver()
    if missing := [member for member in _MEMBERS if not hasattr(arm, member)]:
        raise InputError(f"{spec} lacks {', '.join(missing)}. A driver needs all of: {', '.join(_MEMBERS)}.")
    if arm.origin not in ("camera", "rig"):
        raise InputError(f'The origin of {spec} is {arm.origin!r}. For a real arm it must be "camera".')
    return arm


def _connect(spec: str) -> Arm:
    if spec.startswith("tcp:"):
        return TcpArm(spec)
    if spec.startswith(_ROS2):
        from real2sim.deploy.ros2_arm import open_ros2_arm

        return open_ros2_arm(Path(spec.removeprefix(_ROS2)))
    return _users_arm(spec)


@contextmanager
def open_arm(spec: str) -> Iterator[Arm]:
    """tcp://HOST:PORT, ros2:FILE.toml or module:Class. The bare driver has no guard: wrap it in `GuardedArm`."""
    try:
        arm = _connect(spec)
    except ArmLost as error:
        raise InputError(f"Cannot reach the robot {spec}: {error}. Check that its server runs.") from error
    try:
        yield arm
    finally:
        arm.close()
