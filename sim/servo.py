"""How an imperfect arm follows the displacements that it is sent."""

import numpy as np


class Servo:
    """For a batch of arms, and for each axis: a gain, a lag, and a delay of under one step."""

    def __init__(self, count: int) -> None:
        self._gain, self._lag, self._delay, self._late_m, self._owed_m = np.zeros((5, count, 3))

    def reset(self, indices: np.ndarray, gain: np.ndarray, lag: np.ndarray | float, delay: np.ndarray | float) -> None:
        self._gain[indices], self._lag[indices], self._delay[indices] = gain, lag, delay
        self.halt(indices)

    def halt(self, indices: np.ndarray) -> None:
        self._late_m[indices] = self._owed_m[indices] = 0

    def follow(self, displacement_m: np.ndarray) -> np.ndarray:
        """(count, 3): how far each arm really goes in this step."""
        wanted_m = self._gain * displacement_m
        due_m = self._owed_m + self._late_m + (1 - self._delay) * wanted_m
        self._late_m, self._owed_m = self._delay * wanted_m, self._lag * due_m
        return due_m - self._owed_m

    def state(self, step_m: np.ndarray) -> np.ndarray:
        """(count, 5) of order 1: the moves still to come, the lag and the delay."""
        return np.column_stack([(self._owed_m + self._late_m) / step_m, self._lag[:, 0], self._delay[:, 0]])
