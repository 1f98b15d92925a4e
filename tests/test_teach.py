"""`teach`, on the rig with its axes right and wrong, and on a stand-in for a real arm that a scripted person jogs."""

import io
import sys
import time
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.linalg import inv
from PIL import Image
from scipy.spatial.transform import Rotation
from stand_ins import Clock, NoiseCamera, PerfectArm, taught, taught_rig
from test_calibrate import assert_camera_is_at, chess_photos, facing_boards, lens_file, pages, pose  # noqa: F401
from test_export import random_models
from test_robot_commands import real_flags

from real2sim.api.serve_rig import serving
from real2sim.cell.teach import Teaching
from real2sim.cell.teach_check import AxisMoves
from real2sim.cell.teach_dialogue import Pendant
from real2sim.cell.teach_draft import Draft
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.core.robot_file import read_robot_file, write_robot_file
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.guarded_arm import free_air
from real2sim.models.preparation import Preparation
from real2sim.rig.arm import TIP_M, RigArm
from real2sim.sim.scenes import load_scene
from real2sim.sim.stage import Stage

FILE = Path("robot.toml")


@cache
def cell(name):
    scene = load_scene(name)
    return scene, RigArm(scene, 1), Stage(scene)


@pytest.fixture
def answers(monkeypatch):
    """Lines to type. A function among them is called first, and then Enter is pressed."""

    class Person(io.StringIO):
        def readline(self):
            if not self.lines:
                return ""
            if callable(line := self.lines.pop(0)):
                line()
                return "\n"
            return f"{line}\n"

    def give(*lines):
        monkeypatch.setattr(sys, "stdin", person := Person())
        person.lines = list(lines)

    return give


class Miswired:
    """The rig behind a driver that makes `matrix` times each offset from the start, and reports what it was asked."""

    origin = "rig"

    def __init__(self, rig, matrix):
        axes, self.asked = rig.place().scene_to_base()[:3, :3], rig.start().matrix()
        self.rig, self.matrix, self.stop = rig, axes @ matrix @ axes.T, rig.stop

    def read(self):
        return replace(self.rig.read(), flange_to_base=self.asked)

    def move(self, flange_to_base, duration_s):
        self.asked, made = flange_to_base, self.rig.start().matrix()
        made[:3, 3] += self.matrix @ (flange_to_base - made)[:3, 3]
        self.rig.move(made, duration_s)


def check(name, matrix, see_tips=None, flip="none"):
    scene, rig, stage = cell(name)
    rig.reset()
    rig.jog(start_m := scene.skill.resting_state().tip_m)
    with free_air(Miswired(rig, matrix), rig.camera, taught_rig(scene, rig), scene) as arm:
        return AxisMoves(stage, start_m, arm.clear_m).run(arm, Preparation.for_scene(scene, flip), see_tips)


@pytest.mark.parametrize("name", ["insertion", "grasp"])
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.diag([-1, 1, 1]), "along -x. That axis is mirrored"),
        (np.diag([1, -1, 1]), "along -y. That axis is mirrored"),
        (np.diag([1, 1, -1]), "along -z. That axis is mirrored"),
        (np.eye(3)[[1, 0, 2]], "along y. Those axes are swapped"),
        (np.eye(3)[[2, 1, 0]], "along z. Those axes are swapped"),
        (np.eye(3) * 2.54, "The scale is wrong"),
        (np.eye(3) * 0.6, "The scale is wrong"),
        (np.eye(3) * 0.001, "the axis check failed"),
        (Rotation.from_euler("z", 35, degrees=True).as_matrix(), "the axis check failed"),
    ],
)
def test_wrong_axes_fail_the_check_and_touch_nothing(name, matrix, message):
    with pytest.raises(GuardStop, match=message):
        check(name, matrix)
    assert cell(name)[1].truth()["peak_force_n"] == 0


def test_a_mirrored_picture_fails_the_check():
    with pytest.raises(GuardStop, match="mirrored"):
        check("insertion", np.eye(3), flip="horizontal")


@pytest.mark.parametrize(("gain", "message"), [(1.1, None), (0.5, "the translator saw"), (np.nan, "finds no target")])
def test_what_a_translator_sees_is_compared_in_millimetres(gain, message):
    tips_m = np.array([sign * move_m / 2 for move_m in np.diag([0.0056, 0.0056, 0.015]) for sign in (-1, 1)])
    with pytest.raises(GuardStop, match=message) if message else nullcontext():
        assert check("insertion", np.eye(3), lambda _: gain * tips_m).translator_error_mm == pytest.approx(1.5, abs=0.1)


@pytest.mark.parametrize("name", ["insertion", "grasp"])
def test_enter_alone_teaches_the_served_rig_as_it_is(cli, answers, name):
    scene, rig, _ = cell(name)
    answers(*[""] * 11)
    with serving(rig) as (camera, robot):
        code, result = cli("teach", "--camera", camera, "--robot", robot, "--scene", name)
    assert (code, result["translator_error_mm"], result["backup"]) == (0, None, None)
    (robot := read_robot_file(FILE)).require_check(scene)
    assert (robot.tip_m, robot.compliant_wrist, robot.origin) == (TIP_M, True, "rig")
    assert np.allclose(robot.place.scene_to_base(), rig.place().scene_to_base(), atol=1e-5)
    assert np.allclose(robot.start.matrix(), rig.start().matrix(), atol=1e-5)


def test_a_rig_of_the_other_skill_is_refused(refusal):
    with serving(cell("grasp")[1]) as (camera, robot):
        assert "skill is grasp" in refusal("teach", "--camera", camera, "--robot", robot)


def test_a_new_calibration_needs_only_the_check_and_no_outdated_translator_blocks_it(cli, answers, edited_scene):
    scene, rig, _ = cell("insertion")
    write_robot_file(FILE, taught_rig(scene, rig))
    random_models(scene, Path("checkpoints/cell"))
    earlier, path = FILE.read_bytes(), edited_scene("focal_px = [190.0", "focal_px = [192.0")
    rig.reset()
    answers("")
    with serving(rig) as (camera, robot):
        code, result = cli("teach", "--camera", camera, "--robot", robot, "--scene", path)
    assert (code, Path(result["backup"]).read_bytes(), read_robot_file(FILE).scene) == (0, earlier, "cell.toml")
    read_robot_file(FILE).require_check(load_scene(path))


def bench(scene, truth, camera=None):
    """A real arm, what jogs it, and what teaches it."""
    arm = PerfectArm(clock := Clock(), truth.start.matrix())

    def jog(*tip_m, yaw_rad=0):
        return lambda: setattr(arm, "pose", truth.flange_to_base(np.array(tip_m), yaw_rad))

    def teach(redo=None):
        draft, lens = Draft(FILE, anew=False), camera or NoiseCamera(clock)
        draft.note(arm=truth.arm, origin="camera", scene=scene.name)
        teaching = Teaching(draft, scene, Pendant(arm), lambda: nullcontext(lens), Preparation.for_scene(scene))
        return replace(teaching, clock=clock).run(redo, {})

    return arm, jog, teach


def lines_for(jog):
    place = jog(0, 0, 0), jog(0, 0, 0.03), jog(0.04, 0, 0.033)
    return ["4 -6 160", "n", *place, jog(0.001, 0, 0.025), "", "30", "20", "n"]


@pytest.mark.parametrize("typed", range(11))
def test_teaching_goes_on_where_the_input_ended_and_nothing_moves_meanwhile(scene, answers, typed):
    arm, jog, teach = bench(scene, truth := taught(scene, seed=typed))
    lines = lines_for(jog)
    saved = max(count for count in (0, 2, 5, 6, 9) if count <= typed)
    for some in lines[:typed], lines[saved:] if saved < 9 else []:
        answers(*some)
        with pytest.raises(GuardStop, match="input ended"):
            teach()
        with pytest.raises(InputError, match="real2sim teach"):
            read_robot_file(FILE).require_check(scene)
    robot = read_robot_file(FILE)
    assert np.allclose(robot.place.scene_to_base(), truth.place.scene_to_base(), atol=1e-6)
    assert (robot.limits.speed_m_per_s, robot.limits.force_n, arm.log) == (0.03, 20, [])


def test_bad_answers_are_named_and_asked_again(scene, answers, capsys):
    _, jog, teach = bench(scene, taught(scene))
    lines = lines_for(jog)
    bad = {
        0: {"0 0 0.16": "Give millimetres", "0 0 nan": "3 numbers", "4,5 160": "3 numbers"},
        1: {"perhaps": "y or n."},
        3: {jog(0, 0, 0.001): "only 1.0 mm", jog(0, 0, 0.03, yaw_rad=0.2): "turned by 11 degrees"},
        4: {jog(0.03, 0, 0.06): "at 45 degrees"},
        5: {jog(0, 0, -0.02): "mirrored", jog(0, 0, 0.2): "No policy learns"},
        6: {"0 0 0 1 1 1": "must hold the start"},
        7: {"0.05": "from 1 to 1000"},
        8: {"61": "from 1 to 60"},
    }
    answers(*(line for index, good in enumerate(lines) for line in (*bad.get(index, ()), good)), "n")
    with pytest.raises(GuardStop, match="not begun"):
        teach()
    said = capsys.readouterr().err
    assert [message for some in bad.values() for message in some.values() if message not in said] == []
    assert read_robot_file(FILE).limits.force_n == 20


def test_limits_keep_the_check_and_the_users_edits_but_a_new_start_does_not(scene, answers):
    write_robot_file(FILE, truth := taught(scene, stiffness_n_per_m=5000))
    FILE.write_bytes(earlier := b"\xef\xbb\xbf# Cell 3\r\n" + FILE.read_bytes().replace(b"\n", b"\r\n"))
    _, jog, teach = bench(scene, truth)

    def interrupt():
        raise KeyboardInterrupt

    answers(interrupt)
    with pytest.raises(KeyboardInterrupt):
        teach("place")
    assert FILE.read_bytes() == earlier
    answers("", "10", "")
    teach("limits")
    (robot := read_robot_file(FILE)).require_check(scene)
    assert (robot.limits.speed_m_per_s, robot.stiffness_n_per_m) == (0.01, 5000)
    assert (Path("robot.toml.1.bak").read_bytes(), FILE.read_text()[:8]) == (earlier, "# Cell 3")
    answers(jog(0, 0, 0.03), interrupt)
    with pytest.raises(KeyboardInterrupt):
        teach("start")
    assert read_robot_file(FILE).axis_check is None


def test_a_real_arm_needs_the_word_and_loses_its_pass_to_a_camera_that_shows_no_move(scene, cli, refusal, answers):
    with real_flags(scene) as (flags, arm):
        answers(*[""] * 20)
        assert ("Type move" in refusal("teach", *flags), arm.sent("move")) == (True, [])
        answers("move")
        code, result = cli("teach", *flags)
        assert (code, result["stop_reason"], read_robot_file(FILE).axis_check) == (3, "axis_check", None)
        assert arm.log[-1][1] == "stop"


def test_a_file_from_the_rig_gives_a_real_arm_nothing(scene, cli, answers):
    with real_flags(scene, origin="rig") as (flags, _):
        answers("0 0 100", "n")
        assert cli("teach", *flags)[0] == 3
    assert Draft(FILE, anew=False).values.keys() == {
        *["format_version", "arm", "origin", "scene", "tip_m", "compliant_wrist"]
    }


def test_millimetres_from_the_driver_and_other_files_are_refused(scene, refusal, answers):
    with pytest.raises(InputError, match="must report metres"):
        Pendant(PerfectArm(time, pose((530, 100, 280), (0, 0, 0)))).read(np.zeros(3))
    FILE.write_text('based_on = "grasp"\n')
    assert "no robot file" in refusal("teach", "--robot", "a:B")
    assert "live camera" in refusal("teach", "--robot", "a:B", "--camera", "rig", "--robot-file", "new.toml")


@pytest.mark.parametrize("body", ["hand", "world"])
def test_calibrate_finds_the_camera_from_the_gathered_photos(cli, answers, chess_photos, lens_file, edited_scene, body):  # noqa: F811
    scene = load_scene(path := edited_scene('body = "hand"', f'body = "{body}"'))
    write_robot_file(FILE, truth := taught(scene))
    camera_to_body, board_to_holder = pose((0.02, -0.05, 0.4), (-165, 4, 8)), pose((0.3, 0.1, -0.02), (3, -2, 50))
    hands = [board_to_holder @ inv(camera_to_body @ board) for board in facing_boards(10)]
    photos = (Frame(np.array(Image.open(chess_photos / f"{index}.jpg").convert("RGB"))) for index in range(10))
    arm, _, teach = bench(scene, truth, SimpleNamespace(read=photos.__next__))
    # With its tip at the scene's origin, the hand's frame is the scene's.
    scene_to_base, at_origin = truth.place.scene_to_base(), truth.flange_to_base(np.zeros(3))
    flanges = scene_to_base @ (inv(hands) if body == "world" else hands) @ inv(scene_to_base) @ at_origin
    answers(*(lambda flange=flange: setattr(arm, "pose", flange) for flange in flanges), "done")
    folder = Path(teach("photos")["photos_folder"])
    cli("calibrate", lens_file, "--scene", path)
    assert cli("calibrate", folder, "--hand-poses", folder / "poses.toml", "--scene", path)[0] == 0
    assert_camera_is_at(path, camera_to_body)
    assert arm.log == []
