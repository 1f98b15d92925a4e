import json
import sys
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import real2sim
from real2sim.core.camera import DepthLens, Lens
from real2sim.core.devices import Frame, RobotState
from real2sim.models.actors import Actor
from real2sim.models.checkpoint import PolicySpec, TranslatorSpec, save_model
from real2sim.models.generators import Generators
from real2sim.models.pipeline import Pipeline
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import encode

RUN = {"steps": 1, "seed": 0, "learning_rate": 1, "origin": "camera"}


def saved(folder, spec, network, head_std):
    """Heads start at zero, where any two models would agree."""
    for name, parameter in network.named_parameters():
        if name.endswith("head.weight"):
            torch.nn.init.normal_(parameter, std=head_std)
    Path(folder).mkdir(parents=True)
    save_model(Path(folder), spec, network)
    return Path(folder)


def random_translator(folder, preparation, scene=None):
    torch.manual_seed(0)
    spec = TranslatorSpec(preset="small", scene=scene, preparation=preparation, frames_sha256="", **RUN)
    return saved(folder, spec, Generators("small", preparation.image, anchored=spec.anchored), 0.1)


def random_models(scene, folder=Path(), flip="none"):
    translator = random_translator(folder / "translator", Preparation.for_scene(scene, flip), scene)
    spec = PolicySpec(network="small", scene=scene, task_weights={2: 1}, environments=1, translator_sha256=None, **RUN)
    return saved(folder / "policy", spec, Actor(scene, "small"), 0.015), translator


def picture(width, height, seed=5):
    return cv2.resize(np.random.default_rng(seed).integers(256, size=(12, 16, 3), dtype=np.uint8), (width, height))


def run_onnx(path, **inputs):
    session = onnxruntime.InferenceSession(path)
    outputs = session.run(None, {name: value[None] for name, value in inputs.items()})
    return {output.name: value[0] for output, value in zip(session.get_outputs(), outputs, strict=True)}


def calibrated(scene):
    lens = Lens(size_px=(320, 240), focal_px=(380, 380), centre_px=(163, 118), distortion=(-0.2, 0.1, 0, 0))
    depth_lens = DepthLens(size_px=(212, 120), focal_px=(180, 180), centre_px=(105, 60), position_m=(0.03, 0, 0))
    return scene.model_copy(update={"camera": scene.camera.model_copy(update={"lens": lens, "depth_lens": depth_lens})})


def test_an_insertion_file_acts_as_the_live_loop_does(scene, capsys, monkeypatch):
    pipeline = Pipeline(*random_models(scene, flip="vertical"))
    pictures, generator = [picture(320, 180, seed) for seed in range(2)], pipeline.translator.generators.real_to_sim
    features = generator.features(encode(pipeline.preparation.batch(map(Frame, pictures)), scene.image))
    surest = generator.mask_logits(features)[..., 0::2].flatten(1).max(dim=1).values
    monkeypatch.setattr("real2sim.models.generators._SURE_LOGIT", float(surest.mean()))  # So that just one passes.
    result = real2sim.export(policy="policy", size=(320, 180), out="made/a.onnx")
    assert "guard is not inside" in capsys.readouterr().err
    assert [path.name for path in Path("made").iterdir()] == ["a.onnx"]
    assert result["action_difference"] < 0.01

    actions = []
    for rgb, passes in zip(pictures, surest > surest.mean(), strict=True):
        outputs, decision = run_onnx("made/a.onnx", rgb=rgb), pipeline(Frame(rgb))
        assert list(outputs) == ["action", "displacement_m", "sees_target", "prepared_rgb", "seen_rgb"]
        assert bool(outputs["sees_target"]) == decision.sees_target == bool(passes)
        np.testing.assert_allclose(outputs["action"], decision.action, atol=0.005)
        expected_m = [*outputs["action"] * scene.insertion.step_m, -scene.insertion.descent_m]
        np.testing.assert_allclose(outputs["displacement_m"], expected_m, atol=1e-8)
        assert np.abs(outputs["seen_rgb"].astype(int) - decision.seen).mean() < 0.5
        actions.append(decision.action)
    assert np.abs(np.diff(actions, axis=0)).max() > 0.02

    model = onnx.load("made/a.onnx")
    facts = json.loads({entry.key: entry.value for entry in model.metadata_props}["real2sim"])
    assert facts["max_force_n"] == scene.max_force_n
    assert b"onnx_file.py" not in Path("made/a.onnx").read_bytes()


def test_a_grasp_file_takes_the_calibrated_cameras_frames_and_the_robots_senses(grasp, cli):
    scene = calibrated(grasp.model_copy(update={"grasp": grasp.grasp.model_copy(update={"turn_deg": 10})}))
    pipeline = Pipeline(*random_models(scene))
    code, result = cli("export", "--policy", "policy", "--out", "a.onnx")
    assert (code, result["width"], result["height"]) == (0, 320, 240)

    rgb, depth_m = picture(320, 240), np.float32(0.8 + picture(212, 120)[..., 0] / 255)
    depth_m[40:60, 90:130] = 0
    closes = set()
    for tip_m in np.random.default_rng(0).uniform(-8, 8, (12, 3)):  # Far enough apart to move a random policy.
        state = RobotState(tip_m, np.zeros(3), yaw_rad=0.3, opening_m=0.04, closed=True, holding=False)
        robot = np.float32([*(tip_m - [0.65, 0, 0.9]), 0.04, 1, 0, 0.3])
        outputs = run_onnx("a.onnx", rgb=rgb, depth_m=depth_m, robot=robot)
        action = outputs["action"]
        np.testing.assert_allclose(action, pipeline(Frame(rgb, depth_m), state).action, atol=0.005)
        np.testing.assert_allclose(outputs["displacement_m"], action[:3] * 0.05, atol=1e-7)
        np.testing.assert_allclose(outputs["turn_rad"], np.radians(10 * action[4]), atol=1e-6)
        assert outputs["close"] == (action[3] > 0)
        closes.add(bool(outputs["close"]))
    assert closes == {False, True}


def test_a_file_that_differs_from_torch_is_not_kept(scene, refusal, monkeypatch):
    random_models(scene)
    Path("a.onnx").write_text("earlier work")
    run = onnxruntime.InferenceSession.run

    def slightly_off(*arguments):
        action, *rest = run(*arguments)
        return [action + 0.01, *rest]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", slightly_off)
    message = refusal("export", "--policy", "policy", "--translator", "none", "--out", "a.onnx", "--overwrite")
    assert "action differs from torch's by 0.01" in message
    assert [path.read_text() for path in Path().glob("*.onnx")] == ["earlier work"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--out", "old.onnx"), "--overwrite"),
        (("--out", "policy/model.json", "--overwrite"), "an .onnx file"),
        (("--out", "a.onnx", "--size", 0, 480), "--size takes"),
        (("--out", "a.onnx", "--size", 1280, 720), "calibrated at 320x240"),
        (("--out", "a.onnx", "--depth-size", 320, 240), "calibrated at 212x120"),
    ],
)
def test_bad_flags_are_refused_and_nothing_is_written(grasp, refusal, flags, message):
    random_models(calibrated(grasp))
    Path("old.onnx").write_text("earlier work")
    assert message in refusal("export", "--policy", "policy", *flags)
    assert [path.read_text() for path in Path().glob("*.onnx")] == ["earlier work"]


def test_without_onnx_the_extra_is_named(refusal, monkeypatch):
    monkeypatch.delitem(sys.modules, "real2sim.models.onnx_file", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert ".[onnx]" in refusal("export", "--out", "a.onnx")
