"""A driver for `--robot my_arm:MyArm`, and for tcp_server.py. As it stands, it moves a point in memory.

Replace the body of each method with calls to your arm's SDK. All is in the base frame, in metres and newtons.
"""

import time

import numpy as np

from real2sim import ArmRefused, ArmState

REACH_M = 0.8


class MyArm:
    origin = "camera"  # What every real arm says.

    def __init__(self) -> None:
        """Connect. Raise `real2sim.ArmLost` if that fails, here or in any other method but `stop`."""
        self._goal = np.diag([1.0, -1, -1, 1])
        self._goal[:3, 3] = 0.5, 0, 0.4
        self._from_m, self._times_s = self._goal[:3, 3].copy(), (0.0, 1.0)

    def read(self) -> ArmState:
        """The flange's measured pose as a 4x4 matrix, never the commanded one. Give None for a sensor you lack."""
        pose, share = self._goal.copy(), np.interp(time.monotonic(), self._times_s, (0, 1))
        pose[:3, 3] = self._from_m + share * (self._goal[:3, 3] - self._from_m)
        return ArmState(flange_to_base=pose, force_n=None, opening_m=None, holding=None)

    def move(self, flange_to_base: np.ndarray, duration_s: float) -> None:
        """Start a straight move that ends at rest, in place of any under way, and return without waiting for it."""
        if np.linalg.norm(flange_to_base[:3, 3]) > REACH_M:
            raise ArmRefused("that pose is out of reach")
        self._from_m, self._goal = self.read().flange_to_base[:3, 3], flange_to_base.copy()
        self._times_s = time.monotonic(), time.monotonic() + duration_s

    def grip(self, close: bool) -> None:
        """Start to close or open the fingers."""
        raise ArmRefused("this arm has no gripper")

    def stop(self) -> None:
        """Hold still where the arm is, leave the fingers as they are, and never raise."""
        self._goal = self.read().flange_to_base
        self._from_m = self._goal[:3, 3].copy()

    def close(self) -> None:
        """Disconnect."""
