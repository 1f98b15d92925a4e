"""Many copies of one MuJoCo model, stepped together in C."""

import mujoco
import numpy as np
from mujoco import rollout

from real2sim.sim.threads import THREADS

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


class BatchedPhysics:
    """Each copy is a row of `state`: time, positions, velocities."""

    def __init__(self, model: mujoco.MjModel, count: int, control_hz: float) -> None:
        self.model = model
        self.substeps = max(1, round(1 / (control_hz * model.opt.timestep)))
        self.state = np.zeros((count, mujoco.mj_stateSize(model, _STATE)))
        threads = min(THREADS, count)
        self._workspaces = [mujoco.MjData(model) for _ in range(threads)]
        self._pool = rollout.Rollout(nthread=threads if threads > 1 else 0)

    @property
    def qpos(self) -> np.ndarray:
        """A (count, nq) view of the state."""
        return self.state[:, 1 : 1 + self.model.nq]

    def place(self, indices: np.ndarray, qpos: np.ndarray) -> None:
        """Put some copies at rest."""
        self.state[indices] = 0
        self.qpos[indices] = qpos

    def step(self, control_from: np.ndarray, control_to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One control period, with the (count, nu) controls ramping evenly, as an arm's own interpolator does.

        Returns the positions (count, substeps, nq) and sensor readings (count, substeps, nsensordata) on the way.
        A reading belongs to the positions before its substep.
        """
        count = len(self.state)
        ramp = np.arange(1, self.substeps + 1)[:, None] / self.substeps
        controls = np.ascontiguousarray(control_from[:, None] + ramp * (control_to - control_from)[:, None])
        states = np.empty((count, self.substeps, self.state.shape[1]))
        sensors = np.empty((count, self.substeps, self.model.nsensordata))
        self._pool.rollout(
            [self.model] * count,
            self._workspaces,
            self.state,
            controls,
            nstep=self.substeps,
            state=states,
            sensordata=sensors,
            skip_checks=True,
        )
        before = np.concatenate([self.state[:, None], states[:, :-1]], axis=1)
        self.state[:] = states[:, -1]
        return before[..., 1 : 1 + self.model.nq], sensors
