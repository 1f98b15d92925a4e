"""The other end of the ROS 2 tests. Importing it skips them wherever a node could reach a network."""

import socket
import time
from contextlib import closing

import pytest

from real2sim.deploy.ros2_node import Node, set_ns, wait_until
from real2sim.deploy.ros2_server import IIWA_14

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    pytest.skip("tests/test_ros2.py runs these, in a network namespace", allow_module_level=True)

TWIST_MODE = (
    'command = "/lbr/joint_trajectory_controller/joint_trajectory"',
    'mode = "twist"\ncommand = "/lbr/servo_node/delta_twist_cmds"',
)


def peer():
    return closing(Node("peer"))


def eventually(condition):
    assert wait_until(condition, 30)


def stamped(message, frame_id="", stamp_ns=None):
    message.header.frame_id = frame_id
    set_ns(message.header.stamp, time.time_ns() if stamp_ns is None else stamp_ns)
    return message


def arm_file(folder, *changes):
    """The example's, with these pieces of text replaced."""
    text = IIWA_14.read_text().replace("iiwa14.urdf", str(IIWA_14.with_suffix(".urdf")))
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (path := folder / "arm.toml").write_text(text)
    return path
