import runpy
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
from conftest import REPOSITORY, run
from PIL import Image

from real2sim.api.align import align
from real2sim.api.record import record
from real2sim.cell.scene_file import write_camera
from real2sim.core.camera import Lens, rigid_transforms
from real2sim.core.errors import InputError
from real2sim.rig.cell import Rig
from real2sim.sim.scenes import load_scene
from real2sim.sim.simulator import Simulator

KUKA = REPOSITORY / "examples" / "kuka_cube" / "scene.toml"
AREA_M = np.array(list(product((0.55, 0.75), (-0.2, 0, 0.2), (0.9, 1.1))))
OFF = rigid_transforms(np.radians([[3, -4, 0]]), np.array([[0.02, 0.01, -0.02]]))[0]  # 5 degrees and 3 cm.


def project(points_m, camera_to_body, focal_px=190.6, centre_px=(49.5, 49.5), distortion=(0, 0, 0, 0)):
    to_camera = np.linalg.inv(camera_to_body)
    matrix = np.array([[focal_px, 0, centre_px[0]], [0, focal_px, centre_px[1]], [0, 0, 1]])
    turn_rad = cv2.Rodrigues(to_camera[:3, :3])[0]
    return cv2.projectPoints(points_m, turn_rad, to_camera[:3, 3], matrix, np.array(distortion, float))[0][:, 0]


def worst_px(path, truth):
    found = load_scene(path).camera.camera_to_body()
    return np.linalg.norm(project(AREA_M, found) - project(AREA_M, truth), axis=1).max()


def scene_off(base, truth, lens=None):
    """Writes a scene whose camera is off from the truth."""
    path = Path("cell.toml")
    path.write_text(f'based_on = "{base}"\n')
    write_camera(path, load_scene(base).camera.moved_to(truth @ OFF).model_copy(update={"lens": lens})).backup.unlink()
    return path


def write_points(points_m, pixels):
    pairs = enumerate(zip(pixels.tolist(), points_m.tolist(), strict=True))
    Path("points.toml").write_text("".join(f"p{n} = {{ pixel = {px}, position_m = {m} }}\n" for n, (px, m) in pairs))
    return Path("points.toml")


def outline(path):
    return (np.array(Image.open(path)) == (0, 255, 60)).all(axis=2)


@pytest.fixture
def truth(grasp):
    return grasp.camera.camera_to_body()


@pytest.fixture
def photo():
    """Five times the scene's image, and wider."""
    Image.new("RGB", (660, 500), "grey").save("photo.png")
    return "photo.png"


def photo_px(points_m, truth, **lens):
    return project(points_m, truth, 5 * 190.6, (329.5, 249.5), **lens)


def test_a_rig_camera_is_recovered_from_frames_alone(grasp):
    record(camera="rig:0", frames=16, out=Path("real"), scene="grasp")
    truth = Rig(grasp, 0)._camera_to_body
    path = scene_off("grasp", truth)
    before = path.read_text()
    assert worst_px(path, truth) > 10
    result = align("real", scene=str(path))
    assert worst_px(path, truth) < 1
    assert result["error_px"] < 1
    assert Path(result["backup"]).read_text() == before


def test_frames_of_something_else_leave_the_scene_alone(truth, noise_folder):
    path = scene_off("grasp-rgb", truth)
    before = path.read_text()
    with pytest.raises(InputError, match="cannot be trusted"):
        align(str(noise_folder("noise", count=3)), scene=str(path))
    assert path.read_text() == before
    assert outline("align.png").any()


@pytest.mark.parametrize("distortion", [None, (-0.4, 0.1, 0.0, 0.0)])
def test_points_give_the_pose_through_a_crop_or_a_lens(truth, photo, distortion):
    lens = distortion and Lens(size_px=(660, 500), focal_px=(900, 900), centre_px=(320, 255), distortion=distortion)
    pixels = project(AREA_M, truth, 900, (320, 255), distortion) if lens else photo_px(AREA_M, truth)
    path = scene_off("grasp", truth, lens)
    result = align(photo, scene=str(path), points=write_points(AREA_M, pixels))
    assert worst_px(path, truth) < 0.01
    assert result["rms_px"] < 0.01
    assert load_scene(path).image.has_depth


def test_a_built_in_scene_is_only_reported(truth, photo, capsys):
    result = align(
        photo, scene="grasp", points=write_points(AREA_M, photo_px(AREA_M, moved := truth @ np.linalg.inv(OFF)))
    )
    np.testing.assert_allclose(result["camera_to_body"], moved, atol=1e-5)
    np.testing.assert_array_equal(load_scene("grasp").camera.camera_to_body(), truth)
    assert "out" not in result
    assert 'based_on = "grasp"' in capsys.readouterr().err


def test_bad_points_are_refused(truth, photo):
    path, pixels = scene_off("grasp", truth), photo_px(AREA_M, truth)
    before, line_m = path.read_text(), np.linspace([0.65, -0.2, 0.9], [0.65, 0.2, 0.9], 6)
    mistyped = pixels.copy()
    mistyped[4, 0] += 150
    for points_m, seen_px, fault in (
        (AREA_M, mistyped, "check the point p4"),
        (AREA_M[:3], pixels[:3], "number of points is 3"),
        (AREA_M, pixels * 3, "outside the 660x500 frame"),
        (AREA_M * 1000, pixels, "cannot be trusted"),
        (AREA_M[:, :2], pixels, "position_m"),
        (line_m, photo_px(line_m, truth), "may still be off"),
    ):
        with pytest.raises(InputError, match=fault):
            align(photo, scene=str(path), points=write_points(points_m, seen_px))
    assert path.read_text() == before


def test_the_overlay_draws_the_foot_of_the_wall_where_the_camera_sees_it(truth, photo):
    align(photo, scene="grasp", show=True)
    column, row = np.rint(4 * (project(np.array([[-0.3, 0.35, 0.9]]), truth)[0] + 0.5)).astype(int)
    assert np.flatnonzero(outline("align.png")[:, column]).tolist() == pytest.approx([row], abs=1)


def test_watching_renews_the_overlay_with_each_frame():
    Path("clip").mkdir()
    for index, colour in enumerate(("red", "white", "blue")):
        Image.new("RGB", (64, 64), colour).save(f"clip/{index}.png")
    assert align("clip", scene="grasp", watch=True)["frames"] == 3
    assert Image.open("align.png").getpixel((390, 200)) == (0, 0, 255)


def test_the_overlay_replaces_no_other_picture(photo):
    before = Path(photo).read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        align(photo, show=True, out=Path(photo))
    assert Path(photo).read_bytes() == before


def test_the_kuka_box_can_be_lifted_and_shows_on_the_rig():
    scene = load_scene(KUKA)
    simulator = Simulator(scene, [2] * 16, seed=0)
    assert run(simulator, simulator.coach.teacher_actions)[0].mean() >= 0.75
    rig = Rig(scene, 0)
    rig.world.pose(np.array([[-1, 0, 1.1, -0.9, 0.2, 0.93, 0.1, 0, 0, 0]]))
    first = rig.read().rgb.astype(np.float32)
    rig.world.object_m[:, 2] = -10
    change = cv2.blur(np.abs(rig.read().rgb - first).sum(axis=2), (9, 9))
    box_px = project(np.array([[-0.9, 0.2, 0.93]]), rig._camera_to_body, 131.25, (79.5, 59.5))[0]
    assert np.linalg.norm(cv2.minMaxLoc(change)[3] - box_px) < 8


def test_the_kuka_labels_project_onto_the_box_in_the_photos(real_data):
    box_misses_px = runpy.run_path(REPOSITORY / "benchmarks" / "kuka_folds.py")["box_misses_px"]
    paths = sorted((real_data / "kuka-cube" / "real").glob("*.jpg"))
    misses_px = np.linalg.norm(box_misses_px(paths, load_scene(KUKA).camera.camera_to_body(), 40), axis=1)
    assert len(misses_px) == 31
    assert np.median(misses_px) < 5  # The box is 40 to 80 px wide.
    assert max(misses_px) < 15
