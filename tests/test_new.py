"""`new`, on parts whose sizes are known."""

import shutil

import numpy as np
import pytest
import trimesh
from conftest import run

from real2sim.api.new import new
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator


def turned(path, profile_mm):
    trimesh.creation.revolve(np.array(profile_mm, float), sections=64).export(path)
    return path


def pair(peg_mm=5):
    """The socket has a blind hole of 11 mm with a 1 mm lead-in."""
    socket = [[0, 0], [15, 0], [15, 14], [6.5, 14], [5.5, 13], [5.5, 4], [0, 4]]
    return {"peg": turned("p.stl", [[0, 0], [peg_mm, 0], [peg_mm, 40], [0, 40]]), "socket": turned("s.obj", socket)}


def drop(scene, offset_m):
    simulator, angles = Simulator(scene, [2] * 8, seed=0), np.arange(8) * 0.8
    tips_m = np.c_[offset_m * np.cos(angles), offset_m * np.sin(angles), np.full(8, 0.004)]
    simulator.world.place(np.arange(8), tips_m, simulator.rng)
    return run(simulator, lambda: np.zeros((8, 2)))


def test_a_chamfered_blind_hole_keeps_its_clearance_and_the_scene_carries_its_meshes():
    result = new("insertion", **pair(), out="cell")
    assert result["clearance_mm"] == pytest.approx(0.5, abs=0.01)
    scene = Scene.model_validate_json(load_scene(result["scene"]).model_dump_json())
    shutil.rmtree("cell")
    assert drop(scene, 0.00045)[1].all()
    success, clean = drop(scene, 0.0007)
    assert success.all() and not clean.any()
    assert not drop(scene, 0.002)[0].any()


@pytest.mark.parametrize(("size", "clearance_m"), [(16, 0.000258), (8, 0.000057)])
def test_public_pairs_go_in_clean_only_within_their_clearance(real_data, size, clearance_m):
    folder = real_data / "cad-parts/factory"
    parts = (next(folder.glob(f"*round_{part}_{size}mm*.obj")) for part in ("peg", "hole"))
    scene = load_scene(new("insertion", peg=next(parts), socket=next(parts), out="cell")["scene"])
    assert drop(scene, 0.85 * clearance_m)[1].all()
    assert not drop(scene, 1.15 * clearance_m)[1].any()


def test_what_cannot_work_is_refused_and_leaves_nothing(tmp_path):
    with pytest.raises(InputError, match="cannot fit"):
        new("insertion", **pair(5.6), out="cell")
    with pytest.raises(InputError, match="cannot see the hole"):
        new("insertion", **pair(), look_at=(0.2, 0, 0), out="cell")
    trimesh.creation.box([2, 2, 2]).export("doubtful.stl")
    with pytest.raises(InputError, match="--unit"):
        new("grasp", object=("doubtful.stl",), out="cell")
    assert not (tmp_path / "cell").exists()


def test_a_glb_stands_on_y_and_a_wide_object_is_refused():
    trimesh.creation.box([0.03, 0.05, 0.035]).export("block.glb")
    assert load_scene(new("grasp", object=("block.glb",), out="cell")["scene"]).grasp.tallest_m == pytest.approx(
        0.05, abs=0.0011
    )
    trimesh.creation.box([120, 120, 30]).export("wide.stl")
    with pytest.raises(InputError, match="too wide"):
        new("grasp", object=("wide.stl",), out="other")


def test_a_mistyped_key_names_its_line_and_the_fix(edited_scene):
    with pytest.raises(InputError, match=r"line 9, insertion\.setp_m.*Did you mean 'step_m'"):
        load_scene(edited_scene("step_m =", "setp_m ="))


def test_scenes_whose_meshes_share_a_name_keep_their_own():
    for height_mm in (60, 20):
        trimesh.creation.box([30, 30, height_mm]).export("block.stl")
        scene = load_scene(new("grasp", object=("block.stl",), out=f"cell-{height_mm}")["scene"])
        assert Simulator(scene, [2]).world.resting_height_m[0] == pytest.approx(height_mm / 2000, abs=1e-5)
