"""The trained models that come with the package."""

from pathlib import Path

import pytest

from real2sim.api.wiring import EXAMPLES
from real2sim.models.pipeline import Pipeline
from real2sim.sim.scenes import load_scene


@pytest.mark.parametrize("scene", ["insertion", "grasp"])
def test_an_example_does_its_task_on_the_rig_before_any_training(cli, scene):
    assert cli("evaluate", "--scene", scene, "--on", "rig", "--episodes", 1)[1]["success_rate"] == 1
    pipeline = Pipeline(EXAMPLES / scene / "policy", EXAMPLES / scene / "translator")
    assert pipeline.scene.differences(load_scene(scene)) == []
    assert pipeline.spec.origin == pipeline.translator.spec.origin == "rig"


def test_the_examples_are_small():
    assert sum(path.stat().st_size for path in EXAMPLES.rglob("*.*")) < 8e6


def test_an_example_never_stands_in_for_a_users_own_model(cli, refusal, noise_folder):
    assert cli("infer", "--camera", "rig", "--steps", 2)[1]["steps"] == 2
    for camera in ("rig:1", noise_folder("frames")):
        assert "There is no policy" in refusal("infer", "--camera", camera)
    Path("checkpoints/insertion/translator").mkdir(parents=True)
    assert "There is no policy" in refusal("infer", "--camera", "rig")
