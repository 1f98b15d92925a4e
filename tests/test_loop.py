import numpy as np
import pytest

from real2sim.core.devices import CameraLost, Command, Decision, Frame, RobotState
from real2sim.deploy.loop import run_episode
from real2sim.sim.simulator import Simulator


class PerfectArm:
    """A robot and a camera, with a hook that runs before each frame."""

    origin = "rig"

    def __init__(self, before_frame=lambda arm: None):
        self.before_frame, self.moves, self.stopped, self.force_n = before_frame, [], False, np.zeros(3)

    def reset(self):
        self.tip_m = np.array([0, 0, 0.02])

    def state(self):
        return RobotState(self.tip_m, self.force_n)

    def move(self, command):
        self.moves.append(command.displacement_m)
        self.tip_m = self.tip_m + command.displacement_m

    def stop(self):
        self.stopped = True

    def read(self):
        self.before_frame(self)
        return Frame(np.zeros((4, 4, 3), np.uint8))


def always(*action):
    return lambda frame, state: Decision(np.array(action, float))


def test_the_loop_ends_when_the_robot_is_deep_enough(scene):
    arm = PerfectArm()
    episode = run_episode(scene, arm, arm, always(0, 0))
    assert (episode.stop_reason, episode.safety_stop, arm.stopped) == ("done", None, True)
    assert -0.007 <= arm.tip_m[2] <= -0.0055
    np.testing.assert_array_equal(episode.displacements_m, arm.moves)


def raises(error):
    def hook(arm):
        raise error

    return hook


@pytest.mark.parametrize(
    ("fault", "reason", "moves"),
    [
        (lambda arm: setattr(arm, "force_n", np.array([0, 50, 50])), "force", 4),
        (lambda arm: setattr(arm, "tip_m", np.full(3, np.nan)), "nan", 4),
        (raises(CameraLost("unplugged")), "camera_lost", 3),
        (raises(KeyboardInterrupt()), "interrupted", 3),
        (lambda arm: arm.reset(), "step_limit", 40),
    ],
)
def test_a_fault_stops_the_arm_before_its_next_move(scene, fault, reason, moves):
    arm = PerfectArm(lambda arm: len(arm.moves) >= 3 and fault(arm))
    episode = run_episode(scene, arm, arm, always(0, 0))
    assert (episode.stop_reason, len(arm.moves), arm.stopped) == (reason, moves, True)
    assert episode.safety_stop


def test_a_nan_action_is_never_sent(scene):
    arm = PerfectArm()
    assert run_episode(scene, arm, arm, always(np.nan, 0)).stop_reason == "nan"
    assert not arm.moves


def test_the_arm_is_stopped_when_the_controller_crashes(scene):
    arm = PerfectArm()
    with pytest.raises(ZeroDivisionError):
        run_episode(scene, arm, arm, lambda frame, state: 1 / 0)
    assert arm.stopped


def test_the_guard_only_ever_shortens_a_move_and_never_leads_further_out(scene):
    rng = np.random.default_rng(0)
    lowest_m, highest_m = scene.skill.workspace_m()
    for tip_m, wanted_m in zip(rng.normal(0, 0.03, (2000, 3)), rng.normal(0, 0.004, (2000, 3)), strict=True):
        allowed_m = scene.skill.allowed(Command(wanted_m), RobotState(tip_m, np.zeros(3))).displacement_m
        assert (np.abs(allowed_m) <= np.minimum(np.abs(wanted_m), [0.0025, 0.0025, 0.0015])).all()
        assert (allowed_m * wanted_m >= 0).all()
        assert (tip_m + allowed_m <= np.maximum(highest_m, tip_m) + 1e-12).all()
        assert (tip_m + allowed_m >= np.minimum(lowest_m, tip_m) - 1e-12).all()


@pytest.mark.parametrize(("wiggle_m", "goes_in"), [(0, False), (0.0008, True)])
def test_a_wiggle_frees_a_peg_that_is_aimed_at_the_rim(scene, wiggle_m, goes_in):
    skill = scene.insertion.model_copy(update={"wiggle_m": wiggle_m})
    simulator = Simulator(scene, [2], seed=0)
    world = simulator.world
    world.place(np.array([0]), np.array([[0.0009, 0, 0.005]]), simulator.rng)
    for step in range(25):
        aimed, state = skill.action_towards(0.7 * ([0.0009, 0] - world.tip_m[0, :2])), world.robot_state().take(0)
        action = skill.searching(aimed, state, step)
        assert world.landed[0] or np.array_equal(action, aimed)
        simulator.step(action[None])
    assert world.succeeded[0] == goes_in
