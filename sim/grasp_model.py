"""The models that grasping is simulated on: the hand, the table and one object, with nothing that is only drawn."""

import copy

import mujoco
import numpy as np

from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.model import compile_spec, read_spec

HAND_JOINTS = ("x", "y", "z", "yaw", "left_finger", "right_finger")
VARIANTS = 24  # Of each object's model. The first is the MJCF's own.
# Sensor columns.
FORCE, TOUCHES = slice(0, 3), slice(3, 5)

_RATIO = 0.1  # The most that friction, contact parameters and servo stiffness are off.
_FRICTION_LOSS, _DAMPING, _ARMATURE = 0.05, 0.01, 0.01  # The most that is added to each of the hand's joints.
_SLOWEST_FINGERS = 2.2  # Times as long to close. A real gripper's speed is a setting.
_FOUND, _FORCE, _NET = 1, 2, 3  # Codes of MuJoCo's contact sensor: two kinds of data, and a reduction.


def _bare_spec(scene: Scene, objects: set[str]) -> mujoco.MjSpec:
    spec = read_spec(scene)
    for body in spec.worldbody.bodies:
        if body.name != "hand" and body.name not in objects and body.find_all("joint"):
            spec.delete(body)
    for sensor in spec.sensors:
        spec.delete(sensor)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in used:
            spec.delete(mesh)
    spec.compiler.discardvisual = True
    spec.memory = 2**20
    return spec


def _with_one_object(scene: Scene, bare: mujoco.MjSpec, name: str, others: set[str]) -> mujoco.MjModel:
    spec, kind = bare.copy(), mujoco.mjtObj
    for other in others:
        spec.delete(spec.body(other))
    contact = mujoco.mjtSensor.mjSENS_CONTACT
    spec.add_sensor(type=contact, reftype=kind.mjOBJ_XBODY, refname="hand", intprm=[_FORCE, _NET, 1])
    for finger in HAND_JOINTS[4:]:
        touch = {"objtype": kind.mjOBJ_XBODY, "objname": name, "reftype": kind.mjOBJ_XBODY, "refname": finger}
        spec.add_sensor(type=contact, intprm=[_FOUND, 0, 1], **touch)
    model = compile_spec(scene, spec)
    joints = tuple(model.joint(index).name for index in range(model.njnt - 1))
    if joints != HAND_JOINTS or model.nq != 13 or model.actuator_trnid[:, 0].tolist() != list(range(6)):
        raise InputError(
            f"A grasp MJCF needs the joints {', '.join(HAND_JOINTS)} under the body 'hand', a position actuator on "
            f"each in that order, and after 'hand' the body '{name}' with a free joint."
        )
    return model


def _perturbed(model: mujoco.MjModel, rng: np.random.Generator) -> mujoco.MjModel:
    def factors(*shape: int) -> np.ndarray:
        return rng.uniform(1 - _RATIO, 1 + _RATIO, shape)

    model = copy.copy(model)
    # MuJoCo takes the larger friction of two geoms, so all of them change together.
    model.geom_friction *= factors(3)
    model.geom_solref *= factors(2)
    model.geom_solimp[:, :2] = 1 - (1 - model.geom_solimp[:, :2]) * factors(1)
    model.geom_solimp[:, 2] *= factors(1)
    stiffness = factors(model.nu)
    model.actuator_gainprm[:, 0] *= stiffness
    model.actuator_biasprm[:, 1] *= stiffness
    for values, most in (
        (model.dof_frictionloss, _FRICTION_LOSS),
        (model.dof_damping, _DAMPING),
        (model.dof_armature, _ARMATURE),
    ):
        values[: len(HAND_JOINTS)] += rng.uniform(0, most, len(HAND_JOINTS))
    model.dof_damping[4:6] *= rng.uniform(1, _SLOWEST_FINGERS)
    return model


def physics_models(scene: Scene, objects: list[str]) -> list[list[mujoco.MjModel]]:
    """For each object, VARIANTS models with the thesis's random dynamics. They are the same in every run."""
    bare, rng = _bare_spec(scene, set(objects)), np.random.default_rng(0)
    models = [_with_one_object(scene, bare, name, set(objects) - {name}) for name in objects]
    return [[model, *(_perturbed(model, rng) for _ in range(VARIANTS - 1))] for model in models]
