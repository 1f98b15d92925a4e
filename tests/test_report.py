"""locate and report, on translators whose faults are known."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from real2sim.core.camera import rigid_transforms
from real2sim.evaluation import verdict
from real2sim.evaluation.examination import _camera_moved_px, examine
from real2sim.evaluation.locator import Locator
from real2sim.frames.video import VideoWriter
from real2sim.models.generators import Generators
from real2sim.models.preparation import Preparation
from real2sim.models.translator import Translator
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator
from real2sim.sim.twins import Twins

COUNT = 12


def photographs(scene, turn_px=0):
    """Plain renders with red and blue swapped, and the true target and tip of each."""
    simulator, rng = Simulator(scene, [2] * COUNT, seed=0), np.random.default_rng(5)
    turns = np.tile([0, turn_px / scene.camera.focal_px[0], 0], (COUNT, 1))
    simulator.arrange(simulator.world.search_poses(rng, COUNT), rigid_transforms(turns, np.zeros((COUNT, 3))))
    rgb = simulator.render()["rgb"][..., ::-1] + rng.normal(0, 3, (COUNT, scene.image.height, scene.image.width, 3))
    return {"rgb": rgb.clip(0, 255).astype(np.uint8)}, simulator.coach.landmarks_m()


def faithful(pixels):
    return pixels.flip(1)


def erasing(pixels):
    """Whatever has the cube's red, or the hole's black, gets the colour of its surroundings."""
    red, green, blue = (pixels := faithful(pixels)).unbind(1)
    erased = ((red > green + 0.3) & (blue > green - 0.15)) | (pixels.amax(dim=1) < -0.85)
    return torch.where(erased[:, None], pixels[:, :, 65:75].flatten(2).median(dim=2).values[..., None, None], pixels)


def shifting(pixels):
    return faithful(pixels).roll(3, dims=3)


def inverting(pixels):
    return -faithful(pixels)


@pytest.fixture
def translator(tiny_demo):
    def make(scene, function, *, with_scene=True):
        trained, generators = (
            Translator.load(tiny_demo[0] / "translator"),
            Generators("small", scene.image, anchored=False),
        )
        generators.real_to_sim.forward = function
        changes = {
            "scene": scene if with_scene else None,
            "preset": "reference",
            "preparation": Preparation.for_scene(scene),
        }
        return replace(trained, spec=trained.spec.model_copy(update=changes), generators=generators)

    return make


@pytest.fixture(scope="module")
def table():
    return load_scene("grasp-rgb")


def kinds(translator, frames):
    return [fault.kind for fault in verdict.faults(examine(translator, frames))]


def test_locate_gives_the_cube_in_the_world_or_nothing(translator, table):
    frames, landmarks_m = photographs(table)
    errors_m = np.linalg.norm(Locator(translator(table, faithful)).positions_m(frames) - landmarks_m[:, 0], axis=1)
    assert np.median(errors_m) < 0.003
    assert Locator(translator(table, erasing)).positions_m(frames) == [None] * COUNT


def test_locate_gives_the_hole_less_the_tip_whatever_else_is_in_the_batch(translator, scene):
    (frames, landmarks_m), locator = photographs(scene), Locator(translator(scene, faithful))
    found_m = np.array(locator.positions_m(frames))
    errors_m = np.median(np.abs(found_m + landmarks_m[:, 1]), axis=0)
    assert (errors_m < [0.0001, 0.00015, 0.0006]).all()
    np.testing.assert_allclose(locator.positions_m({"rgb": frames["rgb"][3:4]})[0], found_m[3], atol=1e-6)


@pytest.mark.parametrize(
    ("function", "fault"), [(faithful, None), (erasing, "lost"), (shifting, "shifted"), (inverting, "inverted")]
)
@pytest.mark.parametrize("with_scene", [True, False])
def test_the_verdict_names_a_translators_fault(translator, table, function, fault, with_scene):
    frames = photographs(table)[0]
    if function is erasing and not with_scene:  # Without a scene, the object is all that moves.
        frames["rgb"][:, :55] = frames["rgb"][0, :55]
    found = kinds(translator(table, function, with_scene=with_scene), frames)
    assert found[:1] == ([fault] if fault else [])


@pytest.mark.parametrize(("function", "fault"), [(faithful, None), (erasing, "lost"), (shifting, "shifted")])
def test_the_verdict_names_the_same_faults_from_a_wrist_camera(translator, scene, function, fault):
    assert kinds(translator(scene, function), photographs(scene)[0])[:1] == ([fault] if fault else [])


@pytest.mark.parametrize("name", ["insertion", "grasp-rgb"])
@pytest.mark.parametrize("turn_px", [4, 15])
def test_the_verdict_fails_a_moved_camera(translator, name, turn_px):
    scene = load_scene(name)
    faults = verdict.faults(examine(translator(scene, faithful), photographs(scene, turn_px)[0]))
    assert "camera" in faults[0].finding


def test_a_fixed_cameras_move_is_the_larger_of_the_backdrops_and_the_twins(translator, table):
    model, frames = translator(table, faithful), photographs(table, turn_px=4)[0]
    locator, mount = Locator(model), np.array([0, 12 / table.camera.focal_px[0], 0, 0, 0, 0])
    misled = Twins(locator.stage.likely_states(np.random.default_rng(0), COUNT, mount), np.ones(COUNT, bool), mount)
    model.generators.sim_to_real.forward = faithful
    assert _camera_moved_px(model, locator, frames, misled._replace(mount=0 * mount)) == pytest.approx(4, abs=0.4)
    assert _camera_moved_px(model, locator, frames, misled) == pytest.approx(12, abs=1)


def test_the_verdict_fails_a_translator_that_sees_an_object_in_every_frame(translator, table):
    def inventing(pixels):
        red, green, blue = (pixels := faithful(pixels).clone()).unbind(1)
        empty = ((red > green + 0.3) & (blue > green - 0.15)).sum(dim=(1, 2)) < 5
        pixels[empty, :, 72:79, 30:37] = torch.tensor([0.6, -0.8, -0.8])[:, None, None]
        return pixels

    assert kinds(translator(table, inventing), photographs(table)[0]) == ["invented"]


def test_locate_names_each_frame_and_needs_a_scene(cli, refusal, tiny_demo, noise_folder):
    folder = noise_folder("frames/a", count=2).parent
    with VideoWriter(folder / "clip.mp4", 10) as video:
        for _ in range(2):
            video.write(np.zeros((64, 64, 3), np.uint8))
    code, result = cli("locate", folder, "--translator", tiny_demo[0] / "translator")
    assert (code, set(result["positions_m"])) == (0, {"a/0.png", "a/1.png", "clip.mp4#0", "clip.mp4#1"})
    assert list(cli("locate", folder / "a/1.png", "--translator", tiny_demo[0] / "translator")[1]["positions_m"]) == [
        "1.png"
    ]
    cli("train-cyclegan", "--domains", folder, folder, "--steps", 1, "--size", 48, 48, "--out", "bare")
    assert "--scene" in refusal("locate", folder, "--translator", "bare")
    assert cli("report", folder, "--translator", "bare")[1]["faults"][0]["kind"] == "few_frames"


@pytest.fixture
def page(cli, tiny_demo):
    Path("frames").mkdir()
    for number, path in enumerate(sorted((tiny_demo[0] / "real").glob("*.png"))):
        Image.open(path).save(f"frames/<b>{number}.png")
    code, result = cli("report", "frames", "--translator", tiny_demo[0] / "translator")
    assert (code, result["verdict"], result["frames"]) == (0, "fail", 12)  # It has hardly learned.
    return Path(result["report"])


def test_the_page_stands_alone_keeps_names_as_text_and_replaces_only_its_own_kind(refusal, page, tiny_demo):
    text = page.read_text()
    assert text.count("&lt;b&gt;") == text.count("Move ") == 12
    assert "<b>" not in text
    assert "://" not in text
    page.write_text("Mine")
    assert "Choose another --out" in refusal("report", "frames", "--translator", tiny_demo[0] / "translator")
    assert page.read_text() == "Mine"


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_in_a_browser_every_picture_loads_and_the_slider_wipes(page, tmp_path):
    probe = """<script>onload = () => {
      wipe.value = 80; wipe.dispatchEvent(new Event("input"));
      const broken = [...document.images].filter(image => !image.naturalWidth).length;
      document.title = `${broken} ${getComputedStyle(document.querySelector(".wipe img + img")).clipPath}`;
    }</script>"""
    page.write_text(page.read_text() + probe)
    quiet = "gpu", "quic", "background-networking", "component-update", "sync"
    flags = [
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in quiet),
        f"--user-data-dir={tmp_path / 'c'}",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(["chromium", *flags, "--dump-dom", page.absolute().as_uri()], capture_output=True, text=True)
    assert re.search("<title>(.*)</title>", shown.stdout)[1] == "0 inset(0px 0px 0px 80%)"
