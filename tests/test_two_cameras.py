"""second_camera."""

import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from stand_ins import NoiseCamera
from test_export import picture, random_models, random_translator

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.deploy.camera_pair import CameraPair
from real2sim.deploy.guard import GuardStop
from real2sim.deploy.watch import CameraWatch
from real2sim.models.pipeline import Pipeline
from real2sim.models.preparation import Preparation
from real2sim.rig.cell import Rig
from real2sim.rl.vec_env import TaskMixEnv
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator


@pytest.fixture
def stereo(edited_scene):
    edited_scene("[0.0, -0.018, 0.068]", "[0.0, 0.018, 0.068]", name="behind")
    return load_scene(edited_scene("control_hz = 10", 'control_hz = 10\nsecond_camera = "behind.toml"'))


@pytest.fixture
def pair_models(stereo):
    random_translator("translator-second", Preparation(image=stereo.image, flip="both"), load_scene("behind.toml"))
    return random_models(stereo)


def test_each_half_is_what_that_cameras_own_scene_draws(stereo, scene):
    both = Simulator(stereo, [2, 3], seed=0)
    for half, alone in zip(np.split(both.render()["rgb"], 2, axis=1), (scene, load_scene("behind.toml")), strict=True):
        single = Simulator(alone, [2, 3], seed=0)
        single.world.tip_m[:], single.world.grip_error_m[:] = both.world.tip_m, both.world.grip_error_m
        np.testing.assert_array_equal(half, single.render(looks=both.looks)["rgb"])


def test_the_rigs_second_camera_is_the_one_that_its_own_scene_records(stereo):
    rig, alone = Rig(stereo, 3), Rig(load_scene("behind.toml"), 3)
    rig.reset(), alone.reset()
    frame, expected = rig.read(), alone.read().rgb.astype(int)
    assert np.abs(frame.second.rgb - expected).mean() < np.abs(frame.rgb - expected).mean() / 3


def test_each_frame_goes_through_its_own_translator_to_the_policy(pair_models):
    pipeline, frames = Pipeline(*pair_models), [Frame(picture(160, 120, seed)) for seed in range(2)]
    halves = [
        one.translate_frames([frame], "sim")[0].rgb for one, frame in zip(pipeline.translators, frames, strict=True)
    ]
    decision = pipeline(replace(frames[0], second=frames[1]))
    np.testing.assert_allclose(decision.action, pipeline.actions({"rgb": np.vstack(halves)[None]})[0], atol=0.001)
    assert np.abs(decision.action - pipeline(replace(frames[0], second=frames[0])).action).max() > 0.004


def test_task_5_translates_both_halves(stereo, pair_models):
    pipeline = Pipeline(*pair_models)
    env = TaskMixEnv(stereo, {5: 1}, 2, pipeline.translators, seed=0)
    halves = np.split(env.reset()["rgb"], 2, axis=1), np.split(env.simulator.render()["rgb"], 2, axis=1)
    for translator, observed, plain in zip(pipeline.translators, *halves, strict=True):
        assert np.abs(translator.translate({"rgb": plain}, "real")["rgb"].astype(int) - observed).mean() < 2


def test_the_commands_take_two_cameras_and_refuse_one(cli, refusal, pair_models, noise_folder):
    training = "--scene", "cell.toml", "--tasks", 4, 6, "--environments", 2, "--steps", 32, "--translator", "translator"
    assert cli("train-policy", *training, "--out", "trained")[0] == 0
    run = "infer", "--policy", "trained", "--camera", noise_folder("left", 4)
    assert cli(*run, "--second-camera", noise_folder("right", 3))[1]["steps"] == 3
    assert "--second-camera" in refusal(*run)
    assert "two different" in refusal(*run, "--second-camera", run[-1])
    assert "has two" in refusal("export", "--policy", "trained", "--out", "model.onnx")
    Path("translator").rename("spare"), Path("translator-second").rename("translator")
    Path("spare").rename("translator-second")
    assert "differs from it in: camera" in refusal(*run, "--second-camera", "right")


def test_a_pair_is_as_old_as_its_older_frame():
    def camera(arrived_s):
        return SimpleNamespace(origin="camera", read=lambda: Frame(picture(8, 8), arrived_s=arrived_s))

    assert CameraPair(camera(5), camera(4)).read().arrived_s == 4
    with pytest.raises(InputError, match="is a file"):
        CameraPair(camera(5), camera(None)).read()


def test_a_missing_second_scene_is_named(edited_scene):
    with pytest.raises(InputError, match=r"second_camera names .*gone\.toml"):
        load_scene(edited_scene("control_hz = 10", 'control_hz = 10\nsecond_camera = "gone.toml"'))


def test_a_frozen_second_camera_stops_the_arm(scene):
    frozen = SimpleNamespace(origin="camera", read=lambda: Frame(picture(8, 8), arrived_s=time.monotonic()))
    robot = SimpleNamespace(cycle=SimpleNamespace(settle_s=None), limits=SimpleNamespace(frame_age_s=1000))
    watch = CameraWatch(CameraPair(NoiseCamera(time), frozen), "camera", robot, time)
    with pytest.raises(GuardStop, match="same picture"):
        for _ in range(5):
            watch.note_move(0, moved=True)
            watch.read()
