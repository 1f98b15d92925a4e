"""`infer` and `record` with --robot, against the served rig and against a served arm that says that it is real."""

import io
import json
import shlex
import shutil
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from stand_ins import NoiseCamera, PerfectArm, real_cell, taught, tips_m
from test_export import random_models

import real2sim
from real2sim.api.reset_rig import ask_rig
from real2sim.api.serve_rig import serving
from real2sim.core.robot_file import write_robot_file
from real2sim.deploy.mjpeg import MjpegServer
from real2sim.deploy.operator import Reset
from real2sim.deploy.survey import survey_with_arm
from real2sim.deploy.tcp_server import serve_arm
from real2sim.frames.recording import read_header
from real2sim.rig.arm import Build, RigArm

ROBOT_FILE = Path("robot.toml")


@pytest.fixture
def policy(scene):
    random_models(scene, Path("models"))
    return "--policy", "models/policy", "--translator", "none"


@pytest.fixture(scope="module")
def rig(scene):
    return RigArm(scene, 0, 0, Build(stiff=True))


@pytest.fixture(scope="module")
def rig_file(rig, tmp_path_factory):
    path = tmp_path_factory.mktemp("taught") / ROBOT_FILE
    with serving(rig) as (camera, robot), patch("sys.stdin", io.StringIO("\n" * 11)):
        real2sim.teach(camera=camera, robot=robot, robot_file=path)
    return path


@pytest.fixture
def served(rig, rig_file):
    """The flags for it."""
    rig.reset()
    shutil.copy(rig_file, ROBOT_FILE)
    with serving(rig) as (camera, robot):
        yield "--camera", camera, "--robot", robot


def test_infer_drives_the_served_rig_and_logs_it_as_the_rig(cli, served, rig, policy):
    height_m = rig.world.tip_m[0, 2]
    code, result = cli("infer", *served, *policy, "--steps", 3)
    assert (code, result["steps"], read_header(Path(result["log"])).origin) == (0, 3, "rig")
    assert height_m - rig.world.tip_m[0, 2] == pytest.approx(3 * 0.0015, abs=0.001)


def test_infer_holds_the_camera_to_the_resolution_that_the_translator_learned_from(served, policy, refusal, rig):
    description = json.loads((path := Path("models/translator/model.json")).read_text())
    description["spec"]["capture"] = {"size_px": [640, 480]}
    path.write_text(json.dumps(description))
    before_m = rig.world.tip_m.copy()
    for flags in served[:2], served:
        message = refusal("infer", *flags, *policy[:3], "models/translator")
        assert "gives 128x128, but the translator learned from 640x480" in message
    assert np.array_equal(rig.world.tip_m, before_m)


def test_a_declined_move_exits_3(cli, served, policy, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\nn\n"))
    code, result = cli("infer", *served, *policy, "--confirm")
    assert (code, result["stop_reason"]) == (3, "declined")


def test_record_drives_the_served_rig_and_reset_rig_renews_it(cli, served, rig):
    code, result = cli("record", *served, "--frames", 3)
    lines = [json.loads(line) for line in Path("data/real/log.jsonl").read_text().splitlines()]
    assert (code, result["frames"], read_header(Path("data/real")).origin) == (0, 3, "rig")
    assert lines[0]["tip_m"][2] - lines[2]["tip_m"][2] == pytest.approx(0.003, abs=0.001)
    before_m, port = rig.world.tip_m.copy(), int(served[3].rpartition(":")[2])
    assert cli("reset-rig", "--port", port)[1]["succeeded"] is ask_rig("TRUTH", port)["succeeded"] is False
    assert not np.allclose(rig.world.tip_m, before_m)


def test_the_served_camera_is_one_period_late(rig):
    rig.reset()
    rest, pose = rig.camera.read().rgb.astype(int), rig.read().flange_to_base
    pose[0, 3] += 0.008
    changes = []
    for _ in range(2):
        rig.move(pose, 0.1)
        changes.append(np.abs(rig.camera.read().rgb - rest).mean())
    assert changes[1] > 2 * changes[0]


@contextmanager
def real_flags(scene, **changes):
    """The flags for a served arm that is real, and that arm."""
    arm, closing, noise = PerfectArm(time, taught(scene).start.matrix()), threading.Event(), NoiseCamera(time)
    with serve_arm(arm) as robot, MjpegServer() as camera:

        def stream():
            while not closing.wait(0.02):
                camera.push(noise.read())

        threading.Thread(target=stream, daemon=True).start()
        write_robot_file(ROBOT_FILE, taught(scene, **{"arm": robot} | changes))
        yield ("--camera", camera.url, "--robot", robot), arm
        closing.set()


def test_no_real_arm_moves_without_all_that_the_guard_asks_for(scene, refusal, policy, noise_folder):
    with real_flags(scene) as (flags, arm):
        assert "cannot tell whether" in refusal("infer", *flags, *policy)
        description = json.loads((path := Path("models/policy/model.json")).read_text())
        path.write_text(json.dumps(description | {"spec": description["spec"] | {"origin": "rig"}}))
        assert "move only the rig" in refusal("infer", *flags, *policy)
        for command in ("infer", *policy), ("record",):
            assert "live camera" in refusal(*command, "--camera", noise_folder(command[0]), *flags[2:])
            assert "teach" in refusal(*command, *flags, "--robot-file", "absent.toml")
        write_robot_file(ROBOT_FILE, taught(scene, arm=flags[3]).model_copy(update={"axis_check": None}))
        assert "no passed axis check" in refusal("record", *flags)
        write_robot_file(ROBOT_FILE, taught(scene, origin="rig"))
        assert "taught on the rig" in refusal("record", *flags)
    assert not arm.sent("move")


def test_calibrating_the_taught_scene_again_stops_its_old_models(scene, refusal, policy, edited_scene):
    edited_scene("focal_px = [190.0", "focal_px = [195.0")
    with real_flags(scene) as (flags, _):
        ROBOT_FILE.write_text(ROBOT_FILE.read_text().replace('"insertion"', '"cell.toml"'))
        assert "void" in refusal("infer", *flags, *policy)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--confirm"], "Add --robot"),
        (["--retries", -1], "0 or more"),
        (["--robot", "a:B", "--reset", "no-such"], "--reset"),
    ],
)
def test_bad_robot_flags_are_named(refusal, flags, message):
    assert message in refusal("infer", *flags)


def test_a_grasp_survey_has_the_object_moved_and_shows_it_lifted(grasp, monkeypatch, capsys):
    (cycle, arm, _), steps = real_cell(grasp), []

    class Person(io.StringIO):
        def readline(self):
            question = capsys.readouterr().err
            asked.append(question.split()[0])
            arm.holding |= "between the fingers" in question
            return "\n"

    asked = []
    monkeypatch.setattr(sys, "stdin", Person())
    episode = survey_with_arm(cycle, 40, [steps.append], np.random.default_rng(0), Reset(None))
    assert (episode.safety_stop, len(steps), asked) == (None, 40, ["Move"] * 3 + ["Hold", "Let", "Hold"])
    assert {(step.state.closed, step.state.holding) for step in steps} == {(False, False), (True, False), (True, True)}
    assert all(step.command.close for step in steps[36:])
    heights_m = (cycle.arm.robot.place.origin_m - tips_m(arm.sent("move"))) @ cycle.arm.robot.place.insertion_axis
    assert heights_m.min() > 0.9 + 0.06 + 0.016


def test_a_reset_command_stands_in_for_the_person_and_its_failure_is_a_stop(grasp):
    script = "import os; print(file=open('resets', 'a'), flush=True); exit(os.path.getsize('resets') > 1)"
    reset = Reset(shlex.join([sys.executable, "-c", script]))
    episode = survey_with_arm(real_cell(grasp)[0], 40, [], np.random.default_rng(0), reset)
    assert (episode.stop_reason, episode.steps) == ("reset", 20)
