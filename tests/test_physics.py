"""Batched physics against MuJoCo stepped by hand, and the threads that share it out."""

import threading
from concurrent.futures import ThreadPoolExecutor

import mujoco
import numpy as np
import pytest

from real2sim.core import sharing
from real2sim.sim.model import compile_model
from real2sim.sim.physics import BatchedPhysics

SLIDER = """<mujoco>
  <option timestep="0.01" integrator="implicitfast"/>
  <worldbody>
    <geom type="box" size="0.01 0.02 0.01" euler="20 0 30" margin="0.002"/>
    <geom type="plane" size="1 1 1" pos="0 0 -0.05"/>
    <body pos="0.01 0 0.02" euler="0 30 0">
      <joint type="slide" axis="1 0 0" ref="0.01"/><joint type="slide" axis="0 1 0"/><joint type="slide" {joint}/>
      <geom size="0.005" mass="1"/>
      <body name="tip" pos="0.01 0 0"><geom type="capsule" size="0.003 0.01"/></body>
    </body>
  </worldbody>
  <actuator>{actuators}</actuator>
  <sensor><contact body2="tip" data="force" reduce="netforce"/></sensor>
</mujoco>"""


def slider(joint="", actuator=""):
    text = SLIDER.format(
        joint=joint, actuators="".join(f'<position joint="j{j}" kp="2000" kv="90" {actuator}/>' for j in range(3))
    )
    for index in range(3):
        text = text.replace("<joint type", f'<joint name="j{index}" type', 1)
    return mujoco.MjModel.from_xml_string(text)


def check_against_mj_step(model, starts, goals):
    """Returns the share of the episodes that touched something."""
    physics, touched = BatchedPhysics([[model]], len(starts), 10), 0
    physics.place(np.arange(len(starts)), starts)
    physics.qvel[:] = speeds = 5 * (goals - starts)
    positions, sensors = physics.step(starts, goals)
    for episode, (start, goal) in enumerate(zip(starts, goals, strict=True)):
        data, contacts = mujoco.MjData(model), 0
        data.qpos, data.qvel = start, speeds[episode]
        for substep in range(physics.substeps):
            np.testing.assert_allclose(positions[episode, substep], data.qpos, atol=1e-9)
            data.ctrl = start + (substep + 1) / physics.substeps * (goal - start)
            mujoco.mj_step(model, data)
            contacts += data.ncon
            np.testing.assert_allclose(sensors[episode, substep], data.sensordata, rtol=1e-6)
        np.testing.assert_allclose(physics.state[episode], [data.time, *data.qpos, *data.qvel], atol=1e-9)
        touched += contacts > 0
    return touched / len(starts)


def test_a_bolt_over_and_in_the_hole_moves_as_mj_step_has_it(scene):
    rng = np.random.default_rng(0)
    starts = rng.uniform([-0.0006, -0.0006, -0.003], [0.0006, 0.0006, 0.004], (200, 3))
    starts[:60] = rng.uniform([-0.02, -0.02, 0], [0.02, 0.02, 0.012], (60, 3))
    goals = starts + rng.uniform([-0.0002, -0.0002, -0.0015], 0.0002, (200, 3))
    assert 0.15 < check_against_mj_step(compile_model(scene, physics_only=True), starts, goals) < 0.6


@pytest.mark.parametrize(
    "more",
    [{}, {"joint": 'frictionloss="0.01"'}, {"joint": 'range="-0.02 0.02"'}, {"actuator": 'forcerange="-15 15"'}],
    ids=["linear", "friction", "joint limit", "force limit"],
)
def test_any_sliding_body_moves_as_mj_step_has_it(more):
    rng = np.random.default_rng(0)
    starts = rng.uniform(-0.05, 0.02, (40, 3))
    assert 0.1 < check_against_mj_step(slider(**more), starts, starts + rng.uniform(-0.01, 0.01, (40, 3))) < 0.9


def test_each_job_is_done_once_and_a_helpers_error_reaches_the_caller(monkeypatch):
    with ThreadPoolExecutor(2) as helpers:
        monkeypatch.setattr(sharing, "_HELPERS", helpers)
        monkeypatch.setattr(sharing, "THREADS", 3)
        done, all_started = [], threading.Barrier(3)

        def work(thread, job):
            if job < 3:
                all_started.wait()
            done.append((job, thread))
            if job < 0 and thread == 2:
                raise ValueError("In a helper")

        sharing.share_out(work, range(50))
        assert sorted(job for job, _ in done) == list(range(50))
        assert {thread for _, thread in done} == {0, 1, 2}
        with pytest.raises(ValueError, match="In a helper"):
            sharing.share_out(work, [-1] * 3)
