"""Many MuJoCo states, each of one of several models, stepped together in C."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
from mujoco import rollout

from real2sim.sim.threads import THREADS

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS


class BatchedPhysics:
    """Each episode is a row of `state`: time, positions, velocities.

    :param families: lists of models. All have the same joints, actuators and sensors. Those of one family differ in
        their parameters alone. An episode runs on `families[family][variant]`.
    """

    def __init__(self, families: Sequence[Sequence[mujoco.MjModel]], count: int, control_hz: float) -> None:
        self.model, self._families = families[0][0], families
        self.substeps = max(1, round(1 / (control_hz * self.model.opt.timestep)))
        self.state = np.zeros((count, mujoco.mj_stateSize(self.model, _STATE)))
        self.family, self.variant = np.zeros(count, int), np.zeros(count, int)
        # MuJoCo's own pool takes only one family in a call, and most of them have too few episodes to share out.
        threads = min(THREADS, count)
        self._workspaces = [[mujoco.MjData(models[0]) for models in families] for _ in range(threads)]
        self._rollouts = [rollout.Rollout(nthread=0) for _ in range(threads)]
        self._pool = ThreadPoolExecutor(threads)

    @property
    def qpos(self) -> np.ndarray:
        """A (count, nq) view of the state."""
        return self.state[:, 1 : 1 + self.model.nq]

    @property
    def qvel(self) -> np.ndarray:
        """A (count, nv) view of the state."""
        return self.state[:, 1 + self.model.nq :][:, : self.model.nv]

    def place(self, indices: np.ndarray, qpos: np.ndarray) -> None:
        """Put some episodes at rest."""
        self.state[indices] = 0
        self.qpos[indices] = qpos

    def step(self, control_from: np.ndarray, control_to: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One control period, with the (count, nu) controls ramping evenly, as an arm's own interpolator does.

        Returns the positions (count, substeps, nq) and sensor readings (count, substeps, nsensordata) on the way.
        A reading belongs to the positions before its substep.
        """
        count, threads = len(self.state), len(self._rollouts)
        ramp = np.arange(1, self.substeps + 1)[:, None] / self.substeps
        controls = control_from[:, None] + ramp * (control_to - control_from)[:, None]
        states = np.empty((count, self.substeps, self.state.shape[1]))
        sensors = np.empty((count, self.substeps, self.model.nsensordata))
        shares = np.array_split(np.argsort(self.family, kind="stable"), threads)
        others = [self._pool.submit(self._run, t, shares[t], controls, states, sensors) for t in range(1, threads)]
        self._run(0, shares[0], controls, states, sensors)
        for share in others:
            share.result()
        before = np.concatenate([self.state[:, None], states[:, :-1]], axis=1)
        self.state[:] = states[:, -1]
        return before[..., 1 : 1 + self.model.nq], sensors

    def _run(
        self, thread: int, share: np.ndarray, controls: np.ndarray, states: np.ndarray, sensors: np.ndarray
    ) -> None:
        """`share` holds episodes' indices, sorted by family."""
        for some in np.split(share, 1 + np.flatnonzero(np.diff(self.family[share]))):
            family = self.family[some[0]]
            states[some], sensors[some] = self._rollouts[thread].rollout(
                [self._families[family][variant] for variant in self.variant[some]],
                [self._workspaces[thread][family]],
                self.state[some],
                controls[some],
                nstep=self.substeps,
                state=states[some],
                sensordata=sensors[some],
                skip_checks=True,
            )
