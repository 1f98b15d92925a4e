"""Many MuJoCo states, each of one of several models, stepped together in C."""

import functools
import itertools
from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import rollout

from real2sim.core.sharing import THREADS, share_out
from real2sim.sim.coasting import Coasting, coast, measure_coasting, ramped

_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
_FEWEST_COASTING = 8  # Episodes. Fewer gain too little to pay for compiling it.
_JOBS_PER_THREAD = 2  # A grip costs several times as much as free motion, so equal shares would not end together.


class BatchedPhysics:
    """Each episode is a row of `state`: time, positions, velocities.

    :param families: lists of models. All have the same joints, actuators and sensors. Those of one family differ in
        their parameters alone. An episode runs on `families[family][variant]`. None may change once it has stepped.
    """

    def __init__(self, families: Sequence[Sequence[mujoco.MjModel]], count: int, control_hz: float) -> None:
        self.model, self._models = families[0][0], np.array(families, object)
        self.substeps = max(1, round(1 / (control_hz * self.model.opt.timestep)))
        self.state = np.zeros((count, mujoco.mj_stateSize(self.model, _STATE)))
        self.family, self.variant = np.zeros(count, int), np.zeros(count, int)
        # MuJoCo's own pool takes only one family in a call, and most of them have too few episodes to share out.
        threads = min(THREADS, count)
        self._workspaces = [[mujoco.MjData(models[0]) for models in families] for _ in range(threads)]
        self._rollouts = [rollout.Rollout(nthread=0) for _ in range(threads)]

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
        """One control period, with the (count, nu) controls ramping evenly.

        Returns the positions (count, substeps, nq) and sensor readings (count, substeps, nsensordata) on the way.
        A reading belongs to the positions before its substep.
        """
        count = len(self.state)
        states = np.empty((count, self.substeps, self.state.shape[1]))
        sensors = np.empty((count, self.substeps, self.model.nsensordata))
        left = np.argsort(self.family, kind="stable")
        if self._coasting:
            inputs = np.hstack([self.state, control_from, control_to])
            left = np.flatnonzero(~coast(self._coasting, inputs, states, sensors))
        if len(left):
            controls = ramped(control_from[left], control_to[left], self.substeps)
            states[left], sensors[left] = self._roll_out(left, controls)
        before = np.concatenate([self.qpos[:, None], states[:, :-1, 1 : 1 + self.model.nq]], axis=1)
        self.state[:] = states[:, -1]
        return before, sensors

    @functools.cached_property
    def _coasting(self) -> Coasting | None:
        if self._models.size > 1 or len(self.state) < _FEWEST_COASTING:
            return None
        return measure_coasting(self.model, self.substeps, self.state.shape[1])

    def _roll_out(self, episodes: np.ndarray, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The states and sensor readings after each substep, for episodes that are sorted by family."""
        count, family, starts = len(episodes), self.family[episodes], self.state[episodes]
        models = self._models[family, self.variant[episodes]].tolist()
        states = np.empty((count, self.substeps, starts.shape[1]))
        sensors = np.empty((count, self.substeps, self.model.nsensordata))

        def run(thread: int, some: slice) -> None:
            self._rollouts[thread].rollout(
                models[some],
                [self._workspaces[thread][family[some.start]]],
                starts[some],
                controls[some],
                nstep=self.substeps,
                state=states[some],
                sensordata=sensors[some],
                skip_checks=True,
            )

        # Each new MjData turns MuJoCo's profiler on, whose clock takes a fifth of so small a model's time.
        mujoco.set_mjcb_time(None)
        most = -(-count // (_JOBS_PER_THREAD * THREADS))
        changes = 0, *(1 + np.flatnonzero(np.diff(family))).tolist(), count
        jobs = [
            slice(first, min(first + most, end))
            for start, end in itertools.pairwise(changes)
            for first in range(start, end, most)
        ]
        share_out(run, sorted(jobs, key=lambda some: some.start - some.stop))
        return states, sensors
