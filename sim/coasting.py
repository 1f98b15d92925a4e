"""Steps in which nothing can touch, for a model that only slides, such as a peg on its way down.

Until it touches, MuJoCo's step of such a model is a linear map. That is measured on MuJoCo once, and then applied.
"""

import copy
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import rollout

from real2sim.kinematics.tree import kernel
from real2sim.sim.shapes import Geom

_CLEARANCE_M = 2e-5  # More than the rounding in the box round a plane.
_PROBES_PER_INPUT = 3
_MOST_RESIDUAL = 1e-10


class Coasting(NamedTuple):
    """An input is a state, the controls at the start and at the end of the step, and 1."""

    to_states: np.ndarray  # (inputs, substeps * state size)
    to_sensors: np.ndarray  # (inputs, substeps * nsensordata)
    axes: np.ndarray  # (nq, 3): `qpos @ axes` is where the moving body is.
    fences: np.ndarray  # (obstacles, planes, 4): a normal and an offset. Beyond any one, that obstacle is not touched.


def ramped(control_from: np.ndarray, control_to: np.ndarray, substeps: int) -> np.ndarray:
    """(N, substeps, nu) controls that ramp evenly, as an arm's own interpolator does."""
    ramp = np.arange(1, substeps + 1)[:, None] / substeps
    return control_from[:, None] + ramp * (control_to - control_from)[:, None]


def _reach_m(model: mujoco.MjModel, data: mujoco.MjData, geom: int, directions: np.ndarray) -> np.ndarray:
    """No point of a geom, or of its margin, lies further along these (K, 3) unit vectors."""
    own, size_m = directions @ data.geom_xmat[geom].reshape(3, 3), model.geom_size[geom]
    if model.geom_type[geom] == Geom.mjGEOM_CYLINDER:
        reach_m = size_m[0] * np.hypot(own[:, 0], own[:, 1]) + size_m[1] * np.abs(own[:, 2])
    elif model.geom_type[geom] == Geom.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        reach_m = (own @ model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].T).max(axis=1)
    else:
        reach_m = own @ model.geom_aabb[geom, :3] + np.abs(own) @ model.geom_aabb[geom, 3:]
    return reach_m + directions @ data.geom_xpos[geom] + model.geom_margin[geom] + model.geom_gap[geom]


def _fences(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """For each fixed geom, planes across the world's axes and its own, by the moving body's shift from `data`."""
    moves = model.body_weldid[model.geom_bodyid] == model.jnt_bodyid[0]
    spare_m = _CLEARANCE_M + model.opt.o_margin + (model.pair_margin + model.pair_gap).max(initial=0)
    axes = np.concatenate(np.broadcast_arrays(np.eye(3)[::-1], data.geom_xmat[~moves].reshape(-1, 3, 3).mT), axis=1)
    outward = np.concatenate([axes, -axes], axis=1)
    offsets_m = np.empty(outward.shape[:2])
    for row, geom in enumerate(np.flatnonzero(~moves).tolist()):
        offsets_m[row] = _reach_m(model, data, geom, outward[row]) + spare_m
    behind_m = np.full(offsets_m.size, -1e9)
    for geom in np.flatnonzero(moves).tolist():
        behind_m = np.maximum(behind_m, _reach_m(model, data, geom, -outward.reshape(-1, 3)))
    return np.dstack([outward, offsets_m + behind_m.reshape(offsets_m.shape)])


def measure_coasting(model: mujoco.MjModel, substeps: int, state_size: int) -> Coasting | None:
    """None unless one body moves, on slides, with nothing that is not linear, such as a limit or a joint's friction."""
    if (model.jnt_type != mujoco.mjtJoint.mjJNT_SLIDE).any() or len(set(model.jnt_bodyid)) != 1 or model.nflex:
        return None
    free = copy.copy(model)
    free.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_CONTACT
    data, size = mujoco.MjData(free), state_size + 2 * model.nu
    # Whole metres, which pass any limit that an episode could meet.
    probes = np.random.default_rng(0).normal(size=(_PROBES_PER_INPUT * size, size))
    starts, control_from, control_to = np.split(probes, [state_size, state_size + model.nu], axis=1)
    states, sensors = rollout.rollout(free, data, starts, ramped(control_from, control_to, substeps))
    results = np.hstack([states.reshape(len(probes), -1), sensors.reshape(len(probes), -1)])
    inputs = np.column_stack([probes, np.ones(len(probes))])
    weights = np.linalg.lstsq(inputs, results)[0]
    if not np.abs(inputs @ weights - results).max() < _MOST_RESIDUAL:
        return None
    data.qpos[:] = 0
    mujoco.mj_kinematics(free, data)
    to_states, to_sensors = (part.copy() for part in np.split(weights, [substeps * state_size], axis=1))
    return Coasting(to_states, to_sensors, data.xaxis.copy(), _fences(free, data))


@kernel
def _apply(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    for column in range(len(outputs)):
        outputs[column] = weights[len(inputs), column]
    for row in range(len(inputs)):
        for column in range(len(outputs)):
            outputs[column] += inputs[row] * weights[row, column]


@kernel
def _is_clear(coasting: Coasting, start: np.ndarray, states: np.ndarray, box_m: np.ndarray) -> bool:
    """Whether the box round the way meets no obstacle. `box_m` (2, 3) is scratch."""
    for axis in range(3):
        box_m[0, axis], box_m[1, axis] = 1e9, -1e9
    for substep in range(len(states) + 1):
        for axis in range(3):
            place_m = 0.0
            for joint in range(len(coasting.axes)):
                amount_m = states[substep - 1, 1 + joint] if substep else start[1 + joint]
                place_m += amount_m * coasting.axes[joint, axis]
            box_m[0, axis], box_m[1, axis] = min(box_m[0, axis], place_m), max(box_m[1, axis], place_m)
    fences = coasting.fences
    for obstacle in range(len(fences)):
        for plane in range(fences.shape[1]):
            least_m = 0.0
            for axis in range(3):
                least_m += min(
                    fences[obstacle, plane, axis] * box_m[0, axis], fences[obstacle, plane, axis] * box_m[1, axis]
                )
            if least_m > fences[obstacle, plane, 3]:
                break
        else:
            return False
    return True


@kernel
def coast(coasting: Coasting, inputs: np.ndarray, states: np.ndarray, sensors: np.ndarray) -> np.ndarray:
    """Fill `states` and `sensors`, both (N, substeps, size), as if nothing were in the way. Returns where that is so.

    :param inputs: a row for each episode, without the 1.
    """
    clear, box_m = np.empty(len(inputs), np.bool_), np.empty((2, 3))
    for episode in range(len(inputs)):
        _apply(coasting.to_states, inputs[episode], states[episode].reshape(-1))
        _apply(coasting.to_sensors, inputs[episode], sensors[episode].reshape(-1))
        clear[episode] = _is_clear(coasting, inputs[episode], states[episode], box_m)
    return clear
