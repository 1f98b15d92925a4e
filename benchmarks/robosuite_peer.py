"""Stock robosuite Lift, with the grasp scene's robot, rate and image size.

Usage: robosuite_peer.py SECONDS. It prints steps per second.
"""

import os
import sys
import time
from contextlib import redirect_stdout

import numpy as np


def steps_per_second(seconds: float) -> float:
    os.environ.setdefault("MUJOCO_GL", "osmesa")
    import robosuite

    pictures = {"camera_heights": 100, "camera_widths": 100, "camera_depths": True}
    env = robosuite.make(
        "Lift", "IIWA", gripper_types="Robotiq85Gripper", control_freq=10, ignore_done=True, **pictures
    )
    env.reset()  # Its resets are not timed, though ours are.
    rng, steps = np.random.default_rng(0), 0
    env.step(np.zeros(env.action_dim))
    started_s = time.perf_counter()
    while (elapsed_s := time.perf_counter() - started_s) < seconds:
        env.step(rng.uniform(-0.3, 0.3, env.action_dim))
        steps += 1
    return steps / elapsed_s


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = steps_per_second(float(sys.argv[1]))
    print(result)
