import json
import shutil
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.stats import binomtest

from real2sim.api.record import record_or_stop
from real2sim.cli.main import main
from real2sim.core.devices import Frame
from real2sim.evaluation.score import score
from real2sim.frames.images import write_frame
from real2sim.frames.source import open_frames
from real2sim.frames.video import VideoWriter
from real2sim.models.generators import ReferenceGenerator
from real2sim.models.translator import Translator


def test_the_demo_leaves_its_folders_and_a_page(tiny_demo):
    folder, result = tiny_demo
    assert {"episodes", "success_rate", "clean_rate", "seconds"} <= set(result)
    assert len(open_frames(folder / "real")) == 12
    assert all(
        json.loads((folder / kind / "model.json").read_text())["spec"]["origin"] == "rig"
        for kind in ("translator", "policy")
    )
    page = (folder / "report.html").read_text()
    assert page.count("data:image/png") >= 64
    assert "://" not in page


def test_the_three_commands_find_each_other_and_say_that_they_use_the_rig(cli, capsys, monkeypatch):
    monkeypatch.setattr("real2sim.api.train_cyclegan.record_or_stop", partial(record_or_stop, frames=12))
    assert main(["train-cyclegan", "--domains", "real", "sim", "--steps", "1"]) == 0
    assert "trains on the rig" in capsys.readouterr().err.splitlines()[0]
    assert (
        cli("train-policy", "--tasks", "mix", "--steps", 1, "--environments", 7)[1]["out"]
        == "checkpoints/insertion/policy"
    )
    code, result = cli("infer", "--camera", "rig", "--steps", 3, "--save", "out/run.mp4")
    assert (code, result["steps"], result["stop_reason"]) == (0, 3, "steps")
    assert np.abs(result["displacements_m"]).max() <= 0.0025
    assert [frame.rgb.shape for frame in open_frames("out/run.mp4")] == [(416, 768, 3)] * 3


def test_a_safety_stop_exits_3_and_still_prints_its_object(cli, edited_scene):
    cli(
        "train-policy",
        "--tasks",
        2,
        "--steps",
        1,
        "--environments",
        1,
        "--scene",
        edited_scene("max_force_n = 60", "max_force_n = 0.001"),
    )
    code, result = cli("infer", "--camera", "rig:4", "--scene", "cell.toml")
    assert (code, result["steps"], result["stop_reason"]) == (3, 0, "force")


def test_a_model_runs_from_its_path_alone_and_gives_the_same_actions(cli, models, tiny_demo):
    shutil.copytree(tiny_demo[0], "elsewhere")
    here = cli("infer", "--camera", "elsewhere/real", *models)[1]
    there = cli("infer", "--camera", "elsewhere/real", "--policy", "elsewhere/policy")[1]
    assert (here["steps"], here["stop_reason"]) == (12, "end_of_input")
    assert here["displacements_m"] == there["displacements_m"]
    assert (
        here["displacements_m"]
        != cli("infer", "--camera", "elsewhere/real", *models[:2], "--translator", "none")[1]["displacements_m"]
    )


def test_a_policy_does_not_silently_run_without_its_translator(refusal, tiny_demo):
    shutil.copytree(tiny_demo[0] / "policy", "alone")
    assert "no translator" in refusal("infer", "--camera", "rig", "--policy", "alone")


def test_the_loop_runs_on_a_real_wrist_video(cli, models, real_data):
    code, result = cli("infer", "--camera", real_data / "franka-videos/0006/2.mp4", *models)
    assert (code, result["steps"]) == (0, 42)


def test_translate_takes_images_folders_and_videos(cli, refusal, models, noise_folder):
    source = noise_folder("in/nested", count=2, size=(90, 160)).parent
    Image.open(source / "nested/0.png").convert("L").save(source / "nested/0.jpg")
    with VideoWriter(source / "clip.mp4", 25) as video:
        for level in range(20):
            video.write(np.full((48, 64, 3), 10 * level, np.uint8))
    assert cli("translate", source, *models[2:], "--to", "sim", "--out", "all")[1]["frames"] == 23
    names = sorted(str(path.relative_to("all")) for path in Path("all").rglob("*.*"))
    assert names == ["clip.mp4", "nested/0.jpg.png", "nested/0.png.png", "nested/1.png"]
    assert (len(open_frames("all/clip.mp4")), cv2.VideoCapture("all/clip.mp4").get(cv2.CAP_PROP_FPS)) == (20, 25)
    cli("translate", source / "nested/1.png", *models[2:], "--out", "one")
    assert np.abs(cv2.imread("one/1.png").astype(int) - cv2.imread("all/nested/1.png")).max() <= 1
    assert "not empty" in refusal("translate", source, *models[2:], "--out", source)


def test_rgbd_runs_from_the_rig_through_both_trainers_to_the_loop(cli, refusal, edited_scene, noise_folder):
    scene = edited_scene("width = 128\nheight = 128", "width = 90\nheight = 70\ndepth_range_m = [0.02, 0.15]")
    assert cli("demo", "--scene", scene, "--out", "d", "--frames", 4, "--episodes", 1, "--effort", 0.002)[0] == 0
    assert cli("translate", "d/real", "--translator", "d/translator", "--out", "translated")[0] == 0
    assert all(0.02 <= frame.depth_m.min() <= frame.depth_m.max() <= 0.15 for frame in open_frames("translated"))
    assert "has no depth" in refusal("infer", "--camera", noise_folder("rgb"), "--policy", "d/policy")


def test_two_rgbd_folders_train_and_keep_depth_metric(cli):
    Path("frames").mkdir()
    write_frame(Path("frames/0.png"), Frame(np.full((60, 80, 3), 99, np.uint8), np.full((60, 80), 0.75, np.float32)))
    assert (
        cli("train-cyclegan", "--domains", "frames", "frames", "--depth-range", 0.5, 1.5, "--steps", 3, "--out", "t")[0]
        == 0
    )
    (frame,) = Translator.load(Path("t")).translate_frames(open_frames("frames"), "sim")
    assert np.median(frame.depth_m) == pytest.approx(0.75, abs=0.02)


def test_the_reference_preset_is_the_published_network(cli, noise_folder):
    generator = ReferenceGenerator(3)
    assert sum(parameter.numel() for parameter in generator.parameters()) == 11_378_179
    assert {"model.1.weight", "model.18.conv_block.5.bias", "model.26.weight"} <= set(generator.state_dict())
    flags = "--domains", noise_folder("a"), noise_folder("b"), "--size", 48, 48, "--steps", 1, "--out", "t"
    assert cli("train-cyclegan", "--preset", "reference", *flags)[0] == 0
    assert isinstance(Translator.load(Path("t")).generators.real_to_sim, ReferenceGenerator)


def test_the_nature_network_trains_and_reloads(cli):
    cli("train-policy", "--tasks", 2, "--network", "nature", "--steps", 1, "--environments", 2)
    assert cli("evaluate", "--episodes", 3)[1]["episodes"] == 3


def test_a_missing_or_empty_folder_is_named(refusal, noise_folder):
    noise_folder("empty", count=0)
    assert "absent exists" in refusal("train-cyclegan", "--domains", "absent", "sim")
    assert "empty holds no" in refusal("train-cyclegan", "--domains", "empty", "sim")
    assert "train-cyclegan" in refusal("train-policy")
    assert "train-policy" in refusal("evaluate")
    assert not Path("checkpoints").exists()


@pytest.mark.parametrize("name", ["policy/weights.safetensors", "policy/model.json", "translator/weights.safetensors"])
def test_a_truncated_checkpoint_is_named(refusal, tiny_demo, name):
    path = Path(shutil.copytree(tiny_demo[0], "copy"), name)
    path.write_bytes(path.read_bytes()[:900])
    message = refusal("infer", "--camera", "rig", "--policy", "copy/policy")
    assert name in message
    assert "truncated" in message


def test_models_of_different_scenes_or_kinds_are_refused(cli, refusal, models, edited_scene, noise_folder):
    other = edited_scene("[190.0, 190.0]", "[150.0, 150.0]")
    assert "differs from it in: camera" in refusal("train-policy", "--scene", other, *models[2:])
    cli("train-policy", "--scene", other, "--tasks", 2, "--steps", 1, "--environments", 1, "--out", "p")
    assert "differs from it in: camera" in refusal("infer", "--camera", "rig", "--policy", "p", *models[2:])
    assert "holds a translator" in refusal("infer", "--camera", "rig", "--policy", models[3])
    cli("train-cyclegan", "--domains", noise_folder("a"), "a", "--steps", 1, "--out", "t")
    assert "no scene" in refusal("infer", "--camera", "rig", *models[:2], "--translator", "t")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--camera", "/dev/video99"], "Cannot open camera /dev/video99"),
        (["--camera", "absent.mp4"], "absent.mp4 does not exist"),
        (["--camera", "rig", "--steps", "many"], "not valid"),
        (["--camera", "rig:x"], "rig:SEED"),
        (["--camera", "rig", "--steps", 0], "--steps must be above 0"),
        (["--camera", "rig", "--save", "run.txt"], ".mp4"),
    ],
)
def test_bad_loop_flags_are_named(refusal, models, flags, message):
    assert message in refusal("infer", *models, *flags)


def test_a_bare_camera_flag_is_device_0(refusal, models, monkeypatch):
    absent = cv2.VideoCapture()
    monkeypatch.setattr(cv2, "VideoCapture", lambda device: absent)
    assert "Cannot open camera 0" in refusal("infer", "--camera", *models)


@pytest.mark.parametrize(("successes", "episodes"), [(0, 50), (12, 13), (147, 150), (500, 500)])
def test_intervals_agree_with_scipy(successes, episodes):
    outcomes = np.arange(episodes) < successes
    expected = binomtest(successes, episodes).proportion_ci(method="wilson")
    assert score(outcomes, outcomes)["success_interval"] == pytest.approx(tuple(expected), abs=1e-6)


def test_the_demo_shows_three_baselines_when_asked(cli, edited_scene):
    scene = edited_scene("width = 128\nheight = 128", "width = 48\nheight = 48")
    result = cli("demo", "--scene", scene, "--baselines", "--frames", 2, "--episodes", 1, "--effort", 0.001)[1]
    page = Path("checkpoints/demo-1/report.html").read_text()
    assert len(result["baselines"]) == 3
    assert all(name in page for name in result["baselines"])
