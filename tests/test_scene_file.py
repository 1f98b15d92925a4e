"""Scene files that users write themselves."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from conftest import SCENES
from PIL import Image

from real2sim.core import scene_file
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.model import compile_model
from real2sim.sim.scenes import load_scene


@pytest.fixture
def own_model():
    """The gearbox, with a mesh, a texture and a height field in files, named by an include within an include."""
    Path("cell/assets").mkdir(parents=True)
    trimesh.creation.box([0.01, 0.02, 0.03]).export("cell/assets/block.stl")
    Image.new("RGB", (4, 4), (9, 99, 199)).save("cell/assets/paint.png")
    Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4)).save("cell/assets/bumps.png")
    Path("cell/outer.xml").write_text('<mujoco><compiler assetdir="assets"/><include file="inner.xml"/></mujoco>')
    Path("cell/inner.xml").write_text(
        '<mujoco><asset><mesh file="block.stl" scale="1 1 1"/><texture type="2d" file="paint.png"/>'
        '<hfield file="bumps.png" size="1 1 1 1"/></asset></mujoco>'
    )
    model = (SCENES / "gearbox.xml").read_text().replace("<worldbody>", '<include file="outer.xml"/><worldbody>')
    Path("cell/model.xml").write_text(model)
    Path("cell/scene.toml").write_text('based_on = "insertion"\nmjcf = "model.xml"\n')
    return Path("cell/scene.toml")


def test_a_scene_carries_every_file_of_its_model(own_model):
    stored = load_scene(own_model).model_dump_json()
    shutil.rmtree("cell")
    model = compile_model(Scene.model_validate_json(stored))
    block = model.mesh("block")
    extents_m = np.ptp(model.mesh_vert[block.vertadr[0] :][: block.vertnum[0]], axis=0)
    np.testing.assert_allclose(sorted(extents_m), [0.01, 0.02, 0.03], atol=1e-6)
    assert model.tex_data[:3].tolist() == [9, 99, 199]
    assert model.hfield("bumps").data.shape == (3, 4)


def test_a_missing_file_and_too_many_bytes_are_named(own_model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(scene_file, "MOST_FILE_BYTES", 600)
        with pytest.raises(InputError, match=r"block\.stl.*Decimate"):
            load_scene(own_model)
    Path("cell/assets/paint.png").unlink()
    with pytest.raises(InputError, match=r"inner\.xml needs the file .*paint\.png"):
        load_scene(own_model)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("step_m =", "setp_m =", r"line 10, insertion\.setp_m.*Did you mean 'step_m'"),
        ("step_m = 0.0025", "step_m = 2.5", r"line 10, .*metres"),
        ("width = 128", "width = 12", r"line 19, image\.width.*48"),
        ("[image]", "[image]\nlag = 0.2", r"line 19, .*under \[randomization\]"),
        ('"bore"', '"bor"', r"line 32, .*Did you mean 'bore'"),
        ('"hand"', '"hnad"', r"line 25, .*Did you mean 'hand'"),
    ],
)
def test_a_fault_names_its_line_and_the_fix(edited_scene, old, new, message):
    with pytest.raises(InputError, match=message):
        load_scene(edited_scene(old, new))


def test_a_file_saved_on_windows_is_the_same_scene(edited_scene, scene):
    path = edited_scene("", "", name="insertion")
    for file in (path, path.with_name("gearbox.xml")):
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_scene(path) == scene


@pytest.mark.parametrize("command", ["train-policy", "train-cyclegan", "demo"])
def test_a_peg_that_cannot_fit_is_refused_before_any_work(refusal, edited_scene, command):
    model = (path := edited_scene("", "")).with_name("gearbox.xml")
    model.write_text(model.read_text().replace('size="0.005 0.0275"', 'size="0.006 0.0275"'))
    assert "cannot fit" in refusal(command, "--scene", path)
    assert not Path("checkpoints").exists()
    assert not Path("data").exists()
