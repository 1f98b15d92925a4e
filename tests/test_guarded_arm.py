"""Each clause of the guard, for an arm that says that it is real."""

import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from stand_ins import Clock, NoiseCamera, PerfectArm, always, real_cell, taught, tips_m

from real2sim.core.arm import ArmLost, ArmRefused
from real2sim.core.devices import CameraLost, Decision
from real2sim.core.errors import InputError
from real2sim.core.robot_file import CycleSettings
from real2sim.deploy.cycle_skills import make_cycle
from real2sim.deploy.guard import GuardStop, signals_interrupt
from real2sim.deploy.guarded_arm import GuardedArm, free_air
from real2sim.deploy.loop import run_episode


def raising(error):
    def method(*_):
        raise error

    return method


def pushed(arm, force_n):
    arm.force_n = arm.force_n + force_n


# What goes wrong, the stop's reason, and to how many more poses the arm may be sent.
FAULTS = {
    "force": (lambda arm, camera: pushed(arm, [30, 0, 30]), "force", 0),
    "force gone": (lambda arm, camera: setattr(arm, "force_n", None), "force", 0),
    "nan force": (lambda arm, camera: pushed(arm, np.nan), "nan", 0),
    "nan pose": (lambda arm, camera: setattr(arm, "pose", arm.pose * np.nan), "nan", 0),
    "link": (lambda arm, camera: setattr(arm, "read", raising(ArmLost("cable"))), "robot_lost", 0),
    "joint limit": (lambda arm, camera: setattr(arm, "move", raising(ArmRefused("A4"))), "refused", 0),
    "missing": (lambda arm, camera: setattr(camera, "read", raising(CameraLost("cable"))), "camera_lost", 0),
    "stale": (lambda arm, camera: setattr(camera, "age_s", 0.3), "stale_frame", 0),
    "frozen": (lambda arm, camera: setattr(camera, "frozen", True), "frozen_frame", 3),
    "stuck": (lambda arm, camera: setattr(arm, "stuck", True), "tracking", 5),
    "ctrl-c": (lambda arm, camera: os.kill(os.getpid(), signal.SIGINT), "interrupted", 0),
    "sigterm": (lambda arm, camera: os.kill(os.getpid(), signal.SIGTERM), "interrupted", 0),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("moment", [2, 9, 14], ids=["approach", "policy", "later"])
def test_after_a_fault_nothing_is_sent_but_a_stop(scene, fault, moment):
    (inject, reason, most_moves), robot = FAULTS[fault], taught(scene, moment)
    cycle, arm, camera = real_cell(scene, robot)
    arm.pose = robot.flange_to_base(np.array([0.02, 0, 0.025]))
    wait = arm.clock.sleep

    def sleep(seconds):
        wait(seconds)
        if len(arm.sent("move")) == moment:
            arm.clock.sleep = wait
            inject(arm, camera)

    arm.clock.sleep = sleep
    with signals_interrupt():
        episode = cycle.run(always(0.2, 0))
    assert (episode.stop_reason, arm.log[-1][1], arm.sent("grip")) == (reason, "stop", [])
    later = arm.sent("move")[moment - 1 :]
    assert 1 <= len(np.unique(np.round(later, 9), axis=0) if most_moves else later) <= 1 + most_moves
    assert episode.safety_stop


@pytest.mark.parametrize("seed", range(4))
def test_no_policy_gets_past_the_speed_the_workspace_or_the_table(grasp, seed):
    rng, start_m = np.random.default_rng(seed), tips_m([taught(grasp, seed).start.matrix()])[0]
    box_m = start_m - rng.uniform(0.02, 0.2, 3), start_m + rng.uniform(0.02, 0.2, 3)
    robot = taught(grasp, seed, limits={"workspace_m": box_m, "speed_m_per_s": 0.2}, compliant_wrist=True)
    (cycle, arm, _), bias = real_cell(grasp, robot), [*rng.normal(0, 1, 2), -1, 0]

    def wild(frame, state):
        arm.clock.sleep(rng.choice([0, 0.2]))  # Some steps are late.
        return Decision(rng.normal(bias, 2), sees_target=True)

    assert cycle.run(wild, retries=0).stop_reason == "step_limit"
    sent_m, times_s = tips_m(arm.sent("move")), [time_s for time_s, name, _ in arm.log if name == "move"]
    assert np.linalg.norm(np.diff(sent_m, axis=0), axis=1).max() <= 0.02 + 1e-9
    assert np.abs(sent_m - np.clip(sent_m, *box_m)).max() < 1e-9
    heights_m = (robot.place.origin_m - sent_m) @ robot.place.insertion_axis - grasp.skill.table_height_m
    assert heights_m.min() >= grasp.skill.fingertip_m
    assert np.ptp(sent_m, axis=0).max() > 0.02
    assert np.diff(times_s).min() >= 0.1 - 1e-9


def test_a_step_goes_along_the_taught_axes(scene):
    robot = taught(scene, 5)
    cycle, arm, _ = real_cell(scene, robot)
    cycle.run(always(1, 0), most_steps=1)
    before, after = arm.sent("move")[-2:]
    wanted_m = 0.0025 * np.array(robot.place.x_axis) + 0.0015 * np.array(robot.place.insertion_axis)
    np.testing.assert_allclose(after[:3, 3] - before[:3, 3], wanted_m, atol=1e-9)
    np.testing.assert_allclose(after[:3, :3], robot.start.matrix()[:3, :3], atol=1e-9)


def test_a_slow_decision_is_not_sent(scene):
    cycle, arm, _ = real_cell(scene)
    episode = cycle.run(lambda frame, state: arm.clock.sleep(0.3) or always(1, 0)(frame, state))
    assert (episode.stop_reason, episode.steps, np.ptp(tips_m(arm.sent("move")), axis=0).max()) == ("stale_frame", 0, 0)


def test_with_the_target_out_of_sight_the_arm_holds_still_and_stops_after_a_second(grasp):
    (cycle, arm, _), steps = real_cell(grasp, taught(grasp, limits={"speed_m_per_s": 1})), []

    def policy(frame, state):
        sees = len(steps) < 2 or len(steps) == 8  # A glimpse starts the second anew.
        return Decision(np.array([0.1, 0, 0, 1 if sees else -1]), sees_target=sees)

    episode = cycle.run(policy, [steps.append])
    moved = np.linalg.norm(np.diff(tips_m(arm.sent("move")), axis=0), axis=1)[-len(steps) :] > 1e-9
    assert (episode.stop_reason, len(steps), np.flatnonzero(moved).tolist()) == ("target_lost", 19, [0, 1, 8])
    assert arm.sent("grip") == [False, True]


def test_a_covered_depth_camera_is_a_lost_target(scene):
    (cycle, _, _), steps = real_cell(scene), []

    def policy(frame, state):
        return raising(InputError("no valid pixel"))() if steps else always(0, 0)(frame, state)

    assert cycle.run(policy, [steps.append]).stop_reason == "target_lost"


def test_with_no_robot_a_doubtful_view_goes_on_at_the_scenes_rate(scene):
    clock = Clock(0)
    episode = run_episode(scene, NoiseCamera(clock), None, always(1, 0, sees_target=False), most_steps=30, clock=clock)
    assert (episode.stop_reason, clock.now_s) == ("steps", pytest.approx(3))


def test_models_with_no_view_check_move_no_real_arm(scene):
    cycle, arm, _ = real_cell(scene)
    with pytest.raises(InputError, match="cannot tell whether"):
        cycle.run(always(0, 0, sees_target=None))
    assert not arm.sent("move")


def test_a_file_or_the_rigs_camera_moves_no_real_arm(scene):
    cycle, arm, camera = real_cell(scene)
    still = replace(camera.read(), arrived_s=None)
    camera.read = lambda: still
    with pytest.raises(InputError, match="live camera"):
        cycle.run(always(0, 0))
    with pytest.raises(InputError, match="camera is the rig's"):
        GuardedArm(arm, NoiseCamera(arm.clock, "rig"), taught(scene), scene)
    assert not arm.sent("move")


def test_an_unchecked_arm_gets_no_cycle(scene):
    clock, robot = Clock(), taught(scene).model_copy(update={"axis_check": None})
    with pytest.raises(InputError, match="no passed axis check"):
        make_cycle(GuardedArm(PerfectArm(clock, np.eye(4)), NoiseCamera(clock), robot, scene))


@pytest.mark.parametrize(("tip_m", "reason"), [([0, 0, 0.001], "not_clear"), ([0, 0, 0.9], "workspace")])
def test_an_arm_that_may_be_touching_or_is_far_off_is_not_moved(scene, tip_m, reason):
    cycle, arm, _ = real_cell(scene)
    arm.pose = taught(scene).flange_to_base(np.array(tip_m))
    assert (cycle.run(always(0, 0)).stop_reason, arm.sent("move")) == (reason, [])


def test_the_force_is_tared_for_each_episode(scene):
    cycle, arm, _ = real_cell(scene)
    for _ in range(3):
        cycle.leave(episode := cycle.run(always(0, 0)), release=False)
        assert episode.stop_reason == "done"
        pushed(arm, [0, 50, 0])


@pytest.mark.parametrize("sign", [1, -1])
def test_against_a_stiff_surface_the_limit_holds_even_if_the_sensors_sign_is_wrong(scene, sign):
    robot, forces_n = taught(scene), []
    cycle, arm, _ = real_cell(scene, robot)
    axis, read = np.array(robot.place.insertion_axis), arm.read

    def pressing():
        forces_n.append(1e5 * max(0, (tips_m([arm.pose])[0] - robot.place.origin_m) @ axis + 0.0017))
        return replace(read(), force_n=-sign * forces_n[-1] * axis)

    arm.read = pressing
    assert cycle.run(always(0, 0), retries=0).safety_stop
    assert 5 < max(forces_n) <= 1.1 * robot.limits.force_n


def test_each_move_is_confirmed_and_a_no_is_a_stop(scene):
    asked = []

    def confirm(words):
        arm.clock.sleep(5)
        asked.append(words)
        return len(asked) < 3

    cycle, arm, _ = real_cell(scene, confirm=confirm)
    episode = cycle.run(always(0, 0))
    assert (episode.stop_reason, episode.steps, len(asked)) == ("declined", 2, 3)
    assert np.linalg.norm(np.ptp(tips_m(arm.sent("move")), axis=0)) == pytest.approx(0.003)


def test_a_slow_camera_is_read_only_once_the_arm_has_settled(scene):
    (cycle, arm, camera), waits_s = real_cell(scene, taught(scene, cycle=CycleSettings(settle_s=0.4))), []
    capture, camera.age_s = camera.read, 1  # Its frames are dated from their capture.
    camera.read = lambda: arm.clock.sleep(1) or capture()

    def policy(frame, state):
        if state:
            waits_s.append(frame.arrived_s - max(time_s for time_s, name, _ in arm.log if name == "move"))
        return always(0, 0)(frame, state)

    assert cycle.run(policy).stop_reason == "done"
    np.testing.assert_allclose(waits_s, 0.5)


def test_free_air_moves_need_no_check_turn_slowly_and_keep_off_the_surface(scene):
    clock, robot = Clock(), taught(scene, limits={"speed_m_per_s": 1}).model_copy(update={"axis_check": None})
    arm, goal = PerfectArm(clock, robot.start.matrix()), robot.flange_to_base(np.array([0.03, 0, 0.05]), 0.5)
    with (
        pytest.raises(GuardStop, match="too near"),
        free_air(arm, NoiseCamera(clock), robot, scene, None, clock) as air,
    ):
        air.move_to(goal)
        np.testing.assert_allclose(air.look()[1].flange_to_base, goal, atol=1e-9)
        air.move_to(robot.flange_to_base(np.array([0, 0, -0.001])))
    turns = Rotation.from_matrix(np.array(arm.sent("move"))[:, :3, :3])
    assert np.degrees((turns[1:] * turns[:-1].inv()).magnitude()).max() == pytest.approx(2)
    assert np.linalg.norm(np.diff(tips_m(arm.sent("move")), axis=0), axis=1).max() == pytest.approx(0.005)
    np.testing.assert_allclose(arm.pose, goal, atol=1e-9)
    assert arm.log[-1][1] == "stop"


def test_a_gripper_that_holds_something_is_not_opened_to_start(grasp):
    cycle, arm, _ = real_cell(grasp)
    arm.holding = True
    assert (cycle.run(always(0, 0, 0, -1)).stop_reason, arm.sent("grip")) == ("holding", [])
