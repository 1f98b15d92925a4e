"""`new`, on parts whose sizes are known."""

import shutil

import numpy as np
import pytest
import shapely
import trimesh
from conftest import run

from real2sim.api.new import new
from real2sim.core.errors import InputError
from real2sim.core.scene import Scene
from real2sim.rig.cell import Rig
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


def test_a_glb_stands_on_y_and_a_wide_or_narrow_object_is_refused():
    trimesh.creation.box([0.03, 0.05, 0.035]).export("block.glb")
    assert load_scene(new("grasp", object=("block.glb",), out="cell")["scene"]).grasp.tallest_m == pytest.approx(
        0.05, abs=0.0011
    )
    trimesh.creation.box([120, 120, 30]).export("wide.stl")
    with pytest.raises(InputError, match="too wide"):
        new("grasp", object=("wide.stl",), out="other")
    trimesh.creation.box([16, 16, 50]).export("narrow.stl")
    with pytest.raises(InputError, match="16 x 16 x 50 mm: probably too narrow"):
        new("grasp", object=("narrow.stl",), out="other", focal=200)


def prism(outline, low_mm, high_mm):
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(outline))
    corners = shapely.get_coordinates(shapely.orient_polygons(triangles)).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
    vertices, faces = np.unique(corners, axis=0, return_inverse=True)
    return trimesh.creation.extrude_triangulation(vertices, faces.reshape(-1, 3), high_mm - low_mm).apply_translation(
        [0, 0, low_mm]
    )


def test_the_right_one_of_several_holes_takes_a_peg_with_a_head():
    holes = [shapely.Point(x, 7).buffer(radius) for x, radius in ((-25, 3), (0, 8), (25, 5.4))]
    prism(shapely.box(-40, -20, 40, 20) - shapely.union_all(holes), 0, 12).export("plate.stl")
    peg = turned("bolt.stl", [[0, 0], [5, 0], [5, 35], [8, 35], [8, 40], [0, 40]])
    result = new("insertion", peg=peg, socket="plate.stl", out="cell")
    assert result["clearance_mm"] == pytest.approx(0.4, abs=0.02)
    assert drop(scene := load_scene(result["scene"]), 0.00034)[1].all()
    assert not drop(scene, 0.0006)[0].any()
    assert new("insertion", peg=peg, socket="plate.stl", hole_at=(0, 0.007), out="wide")["clearance_mm"] > 2.9


def test_a_turned_non_convex_peg_finds_its_seat_and_runs_on_the_rig():
    ell = shapely.box(-6, -5, 6, 5) - shapely.box(0, 0, 7, 7)
    prism(shapely.box(-20, -20, 20, 20) - ell.buffer(0.4, join_style="mitre"), 0, 12).export("plate.stl")
    prism(shapely.affinity.rotate(ell, 90), 0, 40).export("key.stl")
    result = new("insertion", peg="key.stl", socket="plate.stl", out="cell")
    assert result["clearance_mm"] == pytest.approx(0.4, abs=0.02)
    assert 2.5 < result["yaw_tolerance_deg"] < 5  # 0.4 mm, at corners 6 to 7 mm from the middle.
    assert drop(scene := load_scene(result["scene"]), 0.00034)[1].all()
    assert not drop(scene, 0.0008)[0].any()
    assert Rig(scene, 0).read().rgb.std() > 5


def test_a_big_mesh_is_drawn_with_few_triangles_and_keeps_its_clearance():
    parts = pair()
    for part, path in parts.items():
        fine = trimesh.load_mesh(path).subdivide().subdivide().subdivide()
        fine.export(path := f"fine_{part}.stl")
        parts[part] = path
    result = new("insertion", **parts, out="cell")
    assert result["triangles"] < 2000
    assert result["clearance_mm"] == pytest.approx(0.5, abs=0.01)


def test_scenes_whose_meshes_share_a_name_keep_their_own():
    for height_mm in (60, 20):
        trimesh.creation.box([30, 30, height_mm]).export("block.stl")
        scene = load_scene(new("grasp", object=("block.stl",), out=f"cell-{height_mm}")["scene"])
        assert Simulator(scene, [2]).world.resting_height_m[0] == pytest.approx(height_mm / 2000, abs=1e-5)
