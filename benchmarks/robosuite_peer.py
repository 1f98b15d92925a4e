"""Steps a second of stock robosuite Lift, with the grasp scene's robot, rate and image size."""

import os

from opengl_peer import choose_opengl
from speed_timing import rate


def lift(seconds: float) -> dict[str, float]:
    choose_opengl(one_thread=True)
    import numpy as np
    import robosuite

    pictures = {"camera_heights": 100, "camera_widths": 100, "camera_depths": True}
    env = robosuite.make(
        "Lift", "IIWA", gripper_types="Robotiq85Gripper", control_freq=10, ignore_done=True, **pictures
    )
    env.reset()  # Its resets are not timed, though ours are.
    rng = np.random.default_rng(0)
    return {os.environ["MUJOCO_GL"]: rate(lambda: env.step(rng.uniform(-0.3, 0.3, env.action_dim)), seconds)}
