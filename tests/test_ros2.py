"""Runs the tests in tests/ros2/ with real `rclpy`, where their nodes can reach nothing and nothing can reach them."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from conftest import REPOSITORY

# A network of its own with only loopback, and shared memory of its own, which Fast DDS talks through too.
_CONFINED = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c"]
_CONFINED += ['ip link set lo up && mount -t tmpfs none /dev/shm && exec "$@"', "sh"]


@pytest.mark.parametrize("name", ["arm", "camera", "rig"])
def test_with_real_rclpy(name, tmp_path):
    if not find_spec("rclpy"):
        pytest.skip("rclpy is not installed")
    if not shutil.which("unshare") or subprocess.run([*_CONFINED, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace can be made here")
    env = {key: value for key, value in os.environ.items() if not key.startswith(("ROS_", "FASTDDS", "FASTRTPS"))}
    env |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_HOME": str(tmp_path)}
    path = REPOSITORY / "tests" / "ros2" / f"confined_{name}.py"
    flags = ["-q", "--noconftest", "-p", "no:cacheprovider", "--basetemp", tmp_path / "inner", "--tb=short"]
    command = [*_CONFINED, sys.executable, "-m", "pytest", *flags, path]
    result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
