"""Whole cycles on the rig's physics, steered from the ground truth, so that no frame need be traced."""

import time

import numpy as np
import pytest
from stand_ins import NoiseCamera, taught_rig

from real2sim.core.devices import Decision
from real2sim.core.errors import InputError
from real2sim.core.robot_file import CycleSettings
from real2sim.deploy.cycle_skills import make_cycle
from real2sim.deploy.guarded_arm import GuardedArm
from real2sim.deploy.operator import Reset
from real2sim.deploy.survey import survey_with_arm
from real2sim.rig.arm import Build, RigArm
from real2sim.rig.cell import Rig
from real2sim.sim.grasp_coach import GraspCoach


def cell(scene, build, **changes):
    rig = RigArm(scene, 3, 1, build)
    robot = taught_rig(scene, rig, **{"compliant_wrist": not build.stiff} | changes)
    return rig, make_cycle(GuardedArm(rig, NoiseCamera(time, "rig"), robot, scene))


def aiming(scene, rig, error_m=lambda: 0):
    def act(frame, state):
        return Decision(scene.skill.action_towards(0.7 * (error_m() - rig.world.tip_m[0, :2])))

    return act


def test_the_served_rig_starts_its_episodes_as_the_scored_one_does(scene):
    served, scored = RigArm(scene, 3, 1), Rig(scene, 3, 1)
    for _ in range(3):
        scored.reset()
        np.testing.assert_array_equal(served.world.tip_m, scored.world.tip_m)
        served.move(served.read().flange_to_base, 0.3)
        served.reset()


def test_a_stiff_arm_inserts_with_poor_aim_and_keeps_to_its_force(scene):
    (rig, cycle), rng, landings = cell(scene, Build(stiff=True)), np.random.default_rng(0), 0
    for _ in range(12):
        episode = cycle.run(aiming(scene, rig, lambda: rng.normal(0, 0.0008, 2)))
        truth = rig.truth()
        assert (episode.stop_reason, truth["succeeded"]) == ("done", True)
        cycle.leave(episode, release=True)
        assert episode.stop_reason == "done"
        assert rig.truth()["peak_force_n"] < scene.max_force_n
        assert rig.world.tip_m[0, 2] > 0.02
        landings += not truth["clean"]
        rig.reset()
    assert landings >= 3


@pytest.mark.parametrize("stiff", [False, True])
def test_a_miss_is_tried_twice_more_and_is_no_success(scene, stiff):
    rig, cycle = cell(scene, Build(stiff=stiff))
    episode = cycle.run(aiming(scene, rig, lambda: np.array([0.004, 0])))
    assert (episode.stop_reason, cycle.attempts, episode.steps) == ("step_limit", 3, 3 * scene.step_limit)
    assert rig.truth()["peak_force_n"] < scene.max_force_n


def test_a_retry_can_succeed(scene):
    rig, cycle = cell(scene, Build(stiff=True))
    episode = cycle.run(aiming(scene, rig, lambda: np.array([0.004 * (cycle.attempts < 2), 0])))
    assert (episode.stop_reason, cycle.attempts, rig.truth()["succeeded"]) == ("done", 2, True)


@pytest.mark.parametrize("slip_force_n", [7, 9, 15, 25])
def test_a_peg_that_slips_is_no_success(scene, slip_force_n):
    rig, cycle = cell(scene, Build(stiff=True, slip_force_n=slip_force_n))
    episode = cycle.run(aiming(scene, rig, lambda: np.array([0.004, 0])))
    assert episode.stop_reason in ("slip", "step_limit")
    assert rig.truth()["slipped_m"] < 0.0025


def test_a_peg_that_has_slipped_a_little_is_seated_that_much_deeper(scene):
    rig, cycle = cell(scene, Build(stiff=True, slip_force_n=7), cycle=CycleSettings(seat_depth_m=0.008))
    episode = cycle.run(aiming(scene, rig, lambda: np.array([0.002 * (rig.truth()["slipped_m"] < 0.0006), 0])))
    assert episode.stop_reason == "done"
    assert rig.truth()["slipped_m"] > 0.0006
    assert rig.world.tip_m[0, 2] < -0.008 + scene.skill.grip_error_m[2]


@pytest.mark.parametrize(("slip_force_n", "ending"), [(7, "slip"), (None, "done")])
def test_small_slips_of_one_peg_add_up_over_cycles_and_landings_do_not(scene, slip_force_n, ending):
    (rig, cycle), landings = cell(scene, Build(stiff=True, slip_force_n=slip_force_n)), set()

    def error_m():
        if rig.world.touched[0]:
            landings.add(index)
        return np.array([0.001 * (index not in landings), 0])

    for index in range(12):  # noqa: B007
        if (episode := cycle.run(aiming(scene, rig, error_m))).safety_stop:
            break
        assert rig.truth()["succeeded"]
        cycle.leave(episode, release=False)
    assert episode.stop_reason == ending
    assert len(landings) >= index > 1


def test_a_compliant_arm_seats_the_peg_at_the_set_depth(scene):
    rig, cycle = cell(scene, Build(force_sensor=False), cycle=CycleSettings(seat_depth_m=0.011))
    assert cycle.run(aiming(scene, rig)).stop_reason == "done"
    assert rig.world.tip_m[0, 2] - rig.world.grip_error_m[0, 2] == pytest.approx(-0.011, abs=0.0005)


def test_a_stiff_arm_that_feels_nothing_stops_above_the_surface(scene):
    rig, cycle = cell(scene, Build(stiff=True, force_sensor=False))
    episode = cycle.run(aiming(scene, rig, lambda: np.array([0.004, 0])))
    assert (episode.stop_reason, rig.truth()["peak_force_n"]) == ("no_force", 0)
    assert 0.0015 < rig.world.tip_m[0, 2] < 0.004


@pytest.mark.parametrize("stiff", [False, True])
def test_a_grasp_lifts_the_object_and_puts_it_back(grasp, stiff):
    rig, cycle = cell(grasp, Build(stiff=stiff))
    coach, grip, opened_at_m = GraspCoach(rig.world), rig.grip, []
    rig.grip = lambda close: opened_at_m.append(rig.world.object_m[0, 2]) or grip(close)
    for _ in range(2):
        lying_m = rig.world.object_m[0, 2]
        episode = cycle.run(lambda frame, state: Decision(coach.teacher_actions()[0]))
        assert (episode.stop_reason, rig.truth()["succeeded"]) == ("done", True)
        cycle.leave(episode, release=True)
        assert episode.stop_reason == "done"
        assert opened_at_m[-1] == pytest.approx(lying_m, abs=0.005)
        assert (rig.world.closed[0], rig.truth()["succeeded"], rig.truth()["succeeded_once"]) == (False, False, True)
        assert rig.truth()["peak_force_n"] < grasp.max_force_n
        rig.reset()


def test_a_stiff_gripper_that_lands_on_the_object_keeps_to_its_force(grasp):
    rig, cycle = cell(grasp, Build(stiff=True))

    def onto_it(frame, state):
        aside_m = rig.world.object_m[0] + [0, 0.048, 0] - rig.world.tip_m[0]
        return Decision(grasp.skill.action_for(aside_m * [1, 1, np.linalg.norm(aside_m[:2]) < 0.003], -1, 0))

    assert cycle.run(onto_it, retries=0).stop_reason == "step_limit"
    assert 10 < rig.truth()["peak_force_n"] < grasp.max_force_n


def test_the_survey_covers_the_funnel_and_touches_nothing(scene):
    (rig, cycle), steps = cell(scene, Build(stiff=True)), []
    episode = survey_with_arm(cycle, 150, [steps.append], np.random.default_rng(0), Reset(None))
    tips_m = np.array([step.state.tip_m for step in steps])
    assert (episode.safety_stop, len(steps), rig.truth()["peak_force_n"]) == (None, 150, 0)
    assert tips_m[:, 2].min() < 0.004 < 0.03 < tips_m[:, 2].max()
    assert np.ptp(tips_m[:, :2], axis=0).min() > 0.01


def test_a_policy_that_yields_moves_no_arm_that_feels_nothing(scene):
    yielding = scene.model_copy(update={"insertion": scene.insertion.model_copy(update={"yields": True})})
    rig, cycle = cell(yielding, Build(stiff=False, force_sensor=False))
    with pytest.raises(InputError, match="reports none"):
        cycle.run(aiming(yielding, rig))
    rig, cycle = cell(yielding, Build(stiff=True))
    assert cycle.run(aiming(yielding, rig)).stop_reason == "done"
