"""`calibrate`, on public photos and files, and on photos drawn from its own printed board at known poses."""

import json
import shutil
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pypdfium2
import pytest
from numpy.linalg import inv
from scipy.spatial.transform import Rotation

import real2sim
from real2sim.cell.board import Board
from real2sim.cell.scene_file import write_camera
from real2sim.core.camera import DepthLens, Lens
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.calibration import read_calibration
from real2sim.models.preparation import Preparation
from real2sim.sim.scenes import load_scene

MATRIX, DISTORTION = np.array([[520, 0, 326], [0, 524, 235], [0, 0, 1.0]]), np.array([-0.2, 0.06, 0.001, -0.001, 0])
ROS = """image_width: 640
image_height: 480
camera_matrix:
  rows: 3
  cols: 3
  data: [520, 0, 326, 0, 524, 235, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.2, 0.06, 1e-3, -1e-3, 0]
"""
LENS = Lens(size_px=(640, 480), focal_px=(520, 524), centre_px=(326, 235), distortion=DISTORTION.tolist())
FLAGS = {"chess": (), "charuco": ("--board", "7x5", "--square", 0.035, "--marker", 0.026, "--dictionary", "4x4_50")}
A4_M = np.array([0.297, 0.210])


def pose(position_m, turn_deg):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", turn_deg, degrees=True).as_matrix(), position_m
    return matrix


def facing_boards(count, tilt_deg=30):
    """Poses of the board in the camera's frame, any way up."""
    rng = np.random.default_rng(0)
    return [
        pose(rng.uniform((-0.07, -0.03, 0.45), (0.07, 0.03, 0.5)), (180 + tilts_deg[0], tilts_deg[1], 0))
        @ pose((0, 0, 0), (0, 0, rng.uniform(-30, 30) + 180 * (index % 3 == 0)))
        for index, tilts_deg in enumerate(rng.uniform(-tilt_deg, tilt_deg, (count, 2)))
    ]


@cache
def rays():
    pixels = np.float32(np.dstack(np.meshgrid(np.arange(1280), np.arange(960))) / 2 - 0.25)
    return cv2.undistortPoints(pixels.reshape(-1, 1, 2), MATRIX, DISTORTION).reshape(pixels.shape)


def photograph(page, boards_to_camera, folder=Path("photos")):
    """Each pixel's ray is cut with the printed page, whose middle is the origin, with y up."""
    folder.mkdir()
    size_px = np.array(page.shape[::-1])
    to_page = np.diag([*(size_px / A4_M * (1, -1)), 1])
    to_page[:2, 2] = size_px / 2 - 0.5
    for index, board_to_camera in enumerate(boards_to_camera):
        page_px = cv2.perspectiveTransform(rays(), to_page @ inv(board_to_camera[:3, [0, 1, 3]]))
        fine = cv2.GaussianBlur(cv2.remap(page, page_px, None, cv2.INTER_LINEAR, borderValue=128), (0, 0), 1)
        cv2.imwrite(str(folder / f"{index}.jpg"), cv2.resize(fine, (640, 480), interpolation=cv2.INTER_AREA))
    return folder


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The printed boards, as PDFium draws them."""
    folder = tmp_path_factory.mktemp("pages")
    real2sim.calibrate(print_board=folder / "chess.pdf")
    real2sim.calibrate(print_board=folder / "charuco.pdf", board="7x5", square=0.035, marker=0.026, dictionary="4X4_50")
    sheets = {name: pypdfium2.PdfDocument(folder / f"{name}.pdf")[0] for name in FLAGS}
    assert all(np.allclose(sheet.get_size(), A4_M * 72 / 0.0254, atol=0.01) for sheet in sheets.values())
    # PDFium snaps to whole pixels, so it draws finely first.
    return {
        name: np.array(sheet.render(4752 / sheet.get_width() - 1e-5).to_pil().convert("L").reduce(4))
        for name, sheet in sheets.items()
    }


@pytest.fixture(scope="module")
def chess_photos(pages, tmp_path_factory):
    return photograph(pages["chess"], facing_boards(10), tmp_path_factory.mktemp("chess") / "photos")


@pytest.fixture
def lens_file():
    Path("lens.yaml").write_text(ROS)
    return Path("lens.yaml")


@pytest.fixture
def cell(edited_scene):
    return edited_scene("190.0]\n\n[parts]", "190.0]  # From the data sheet.\n\n# Of the gearbox.\n[parts]")


def assert_camera_is_at(scene_path, camera_to_body):
    error = inv(camera_to_body) @ load_scene(scene_path).camera.camera_to_body()
    assert np.linalg.norm(error[:3, 3]) < 0.001
    assert np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()) < 0.15


def write_poses(hands, scale=1):
    lines = (
        f'"{index}.jpg" = {{ position_m = {(scale * hand[:3, 3]).tolist()}, '
        f"quaternion_xyzw = {Rotation.from_matrix(hand[:3, :3]).as_quat().tolist()} }}\n"
        for index, hand in enumerate(hands)
    )
    Path("poses.toml").write_text("".join(lines))
    return "--hand-poses", "poses.toml"


def test_the_chessboard_photos_give_the_published_lens(cli, real_data):
    code, result = cli("calibrate", real_data / "calib-chessboard", "--board", "9x6", "--square", 0.025)
    assert (code, result["views"]) == (0, 13)
    assert [result[key] for key in ("fx", "fy", "cx", "cy")] == pytest.approx(
        [535.92, 535.92, 342.28, 235.57], rel=0.01
    )
    assert result["rms_px"] < 0.393


def test_the_four_similar_charuco_photos_give_a_lens_and_warnings(real_data, capsys):
    result = real2sim.calibrate(real_data / "calib-charuco", board="5x7", square=0.04, marker=0.02)
    assert (result["views"], result["fx"]) == (4, pytest.approx(452.51, rel=0.03))
    assert "Warning: The board's tilt differs by at most 4 degrees" in capsys.readouterr().err


def test_the_printed_board_is_true_to_scale_on_a4(pages):
    corners_m = cv2.findChessboardCornersSB(pages["chess"], (9, 6))[1][:, 0] * A4_M / pages["chess"].shape[::-1]
    assert np.ptp(corners_m, axis=0) == pytest.approx([0.2, 0.125], abs=0.0001)


def test_a_charuco_board_of_the_older_layout_is_found():
    drawn = cv2.aruco.CharucoBoard((7, 6), 0.03, 0.02, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_6X6_250))
    drawn.setLegacyPattern(True)
    rgb = cv2.cvtColor(drawn.generateImage((740, 640), marginSize=20), cv2.COLOR_GRAY2RGB)
    (view,) = Board((7, 6), 0.03, 0.02).find_in([Frame(rgb)])
    assert len(view.pixels) == 30
    np.testing.assert_allclose(view.pixels, view.points_m[:, :2] / (0.0003, -0.0003) + (369.5, 319.5), atol=0.2)


@pytest.mark.parametrize("kind", FLAGS)
def test_drawn_photos_give_their_lens(cli, pages, kind):
    photos = photograph(pages[kind], facing_boards(10))
    cv2.imwrite(str(photos / "icon.png"), np.zeros((8, 8), np.uint8))
    result = cli("calibrate", photos, *FLAGS[kind])[1]
    assert [result[key] for key in ("fx", "fy", "cx", "cy")] == pytest.approx([520, 524, 326, 235], abs=1.5)


@pytest.mark.parametrize(
    ("boards", "message"),
    [
        (facing_boards(2), "number of different views of the board is 2"),
        (facing_boards(1) * 4, "number of different views of the board is 1"),
        (facing_boards(5, tilt_deg=0), "cannot be trusted.*tilted"),
    ],
)
def test_too_few_or_too_similar_views_are_refused_and_change_nothing(pages, cell, boards, message):
    before = cell.read_bytes()
    with pytest.raises(InputError, match=message):
        real2sim.calibrate(photograph(pages["chess"], boards), scene=str(cell))
    assert cell.read_bytes() == before


def test_a_bent_board_is_left_out_by_name(chess_photos, capsys):
    photo = cv2.imread(str(Path(shutil.copytree(chess_photos, "photos"), "3.jpg")))
    x, y = np.float32(np.meshgrid(np.arange(640), np.arange(480)))
    cv2.imwrite("photos/3.jpg", cv2.remap(photo, x, y + 4 * np.sin(x / 30), cv2.INTER_LINEAR))
    assert real2sim.calibrate(Path("photos"))["fx"] == pytest.approx(520, abs=1.5)
    assert "Leaving out photos/3.jpg" in capsys.readouterr().err


@pytest.mark.parametrize(("kind", "roll_deg"), [("chess", 0), ("chess", 95), ("chess", 180), ("charuco", 200)])
def test_a_board_at_a_known_place_gives_the_cameras_pose(cli, pages, cell, lens_file, kind, roll_deg):
    board_to_body = pose((0.1, -0.2, 0.03), (10, -5, 40))
    board_to_camera = pose((0.02, 0, 0.5), (150, 10, roll_deg))
    photos = photograph(pages[kind], [board_to_camera])
    cli("calibrate", lens_file, "--scene", cell)
    cli("calibrate", photos, *FLAGS[kind], "--scene", cell, "--board-at", 0.1, -0.2, 0.03, "--board-turn", 10, -5, 40)
    assert_camera_is_at(cell, board_to_body @ inv(board_to_camera))


def test_after_calibration_a_prepared_photo_shows_the_board_where_the_scene_puts_it(cli, chess_photos, edited_scene):
    cell = edited_scene("width = 128\nheight = 128", "width = 400\nheight = 300")
    cli("calibrate", chess_photos, "--scene", cell)
    cli("calibrate", chess_photos / "1.jpg", "--scene", cell, "--board-at", 0, 0, 0)
    scene = load_scene(cell)
    prepared = Preparation.for_scene(scene)(Frame(cv2.imread(str(chess_photos / "1.jpg"))))["rgb"][0]
    corners_m = [(0.025 * (x - 4), 0.025 * (y - 2.5), 0, 1) for x in range(9) for y in range(6)]
    in_camera_m, intrinsics_px = (
        corners_m @ inv(scene.camera.camera_to_body()).T,
        scene.camera.intrinsics_px(scene.image),
    )
    expected_px = in_camera_m[:, :2] / in_camera_m[:, 2:3] * intrinsics_px[:2] + intrinsics_px[2:]
    seen_px = cv2.findChessboardCornersSB(prepared, (9, 6))[1]
    assert np.linalg.norm(seen_px - expected_px, axis=2).min(axis=1).max() < 0.3


@pytest.mark.parametrize("body", ["hand", "world"])
def test_hand_poses_give_the_cameras_pose(cli, chess_photos, edited_scene, lens_file, body):
    cell = edited_scene('body = "hand"', f'body = "{body}"')
    camera_to_body, board_to_holder = pose((0.02, -0.05, 0.4), (-165, 4, 8)), pose((0.3, 0.1, -0.02), (3, -2, 50))
    hands = [board_to_holder @ inv(camera_to_body @ board) for board in facing_boards(10)]
    cli("calibrate", lens_file, "--scene", cell)
    cli("calibrate", chess_photos, "--scene", cell, *write_poses(inv(hands) if body == "world" else hands))
    assert_camera_is_at(cell, camera_to_body)


def test_hand_poses_that_do_not_fit_or_hardly_turn_are_refused(refusal, chess_photos, cell):
    hands = inv([pose((0, 0.05, 0.1), (180, 0, 0)) @ board for board in facing_boards(10)])
    command = "calibrate", chess_photos, "--scene", cell
    assert "in metres" in refusal(*command, *write_poses(hands, scale=1000))
    assert "hand's in the world" in refusal(*command, *write_poses(inv(hands)))
    assert "Apart from one axis" in refusal(*command, *write_poses([pose((0, 0, 0), (0, 0, 9 * n)) for n in range(10)]))
    assert load_scene(cell).camera.lens is None


@pytest.mark.parametrize(
    ("name", "size_px", "pinhole_px", "k1"),
    [
        ("calib-chessboard/left_intrinsics.yml", (640, 480), (535.92, 535.92, 342.28, 235.57), -0.266),
        ("calib-charuco/tutorial_camera_charuco.yml", (640, 480), (452.51, 456.77, 317.70, 277.75), 0.121),
        ("ros-camera-info/test_calibration.yaml", (640, 480), (1168.68, 1169.01, 295.015, 252.247), -1.045),
        ("trifinger-cube/camera_calib_60.yml", (540, 540), (585.89, 590.51, 274.37, 281.26), -0.238),
        ("depth-npy/zed2i/left_camera_info.yaml", (960, 540), (534.63, 534.63, 478.08, 260.99), 0),
        ("depth-npy/realsense/camera_info.yaml", (1280, 720), (908.30, 908.29, 642.96, 372.73), 0),
        ("depth-exr/camera_intrinsics.yaml", (1280, 720), (921, 921, 642, 359), 0),
        ("depth-png-mm/tabletop-unaligned/color_camera.yaml", (960, 540), (698.13, 698.62, 478.46, 274.43), 0),
        ("depth-png-tenth-mm/test-camera-intrinsics.txt", (640, 480), (616.52, 616.52, 311.35, 231.09), 0),
    ],
)
def test_public_calibration_files_read_to_their_facts(real_data, name, size_px, pinhole_px, k1):
    lens = read_calibration(real_data / name, size_px if name.endswith(".txt") else None).lens
    assert (lens.size_px, lens.distortion[0]) == (size_px, pytest.approx(k1, abs=0.001))
    assert (*lens.focal_px, *lens.centre_px) == pytest.approx(pinhole_px, abs=0.01)


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_what_opencv_writes_is_read(suffix):
    storage = cv2.FileStorage(f"lens.{suffix}", cv2.FILE_STORAGE_WRITE)
    for key, value in {
        "image_width": 640,
        "image_height": 480,
        "cameraMatrix": MATRIX,
        "distCoeffs": DISTORTION,
    }.items():
        storage.write(key, value)
    storage.release()
    assert read_calibration(Path(f"lens.{suffix}")).lens == LENS


@pytest.mark.parametrize(
    "text", ["\ufeff" + ROS.replace("\n", "\r\n"), ROS.replace("  ", "\t"), f"{ROS}---\n{ROS}---\n"]
)
def test_a_calibration_file_reads_the_same_however_it_was_saved(text):
    Path("lens.yaml").write_bytes(text.encode())
    assert read_calibration(Path("lens.yaml")).lens == LENS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("520, 0, 326, 0, 524, 235, 0, 0, 1", "520, 0, 0, 0, 524, 0, 326, 235, 1", "must read fx 0 cx"),
        ("520, 0, 326, 0, 524, 235, 0, 0, 1", "0, 0, 0, 0, 0, 0, 0, 0, 0", "uncalibrated"),
        ("520,", "520,5,", "must hold 9"),
        ("-0.2, 0.06", "-0,2, 0,06", "4, 5, 8"),
        ("plumb_bob", "double_sphere", "double_sphere"),
        ("distortion_coefficients", "distortion_coefs", "no list named"),
        ("image_width: 640", "", "--size"),
        ("image_width: 640", "image_width: 640\nimage_width: 320", "twice"),
        ("image_width: 640", "image_width: 320", "inside the picture"),
    ],
)
def test_a_doubtful_calibration_file_is_refused_with_the_cause(refusal, old, new, message):
    Path("lens.yaml").write_text(ROS.replace(old, new))
    assert message in refusal("calibrate", "lens.yaml")


def test_the_depth_cameras_pose_comes_from_the_files_or_the_flag(cli, refusal, real_data, cell, lens_file):
    folder = real_data / "depth-png-mm" / "tabletop-unaligned"
    flags = "--scene", cell, "--depth-lens", folder / "depth_camera.yaml"
    cli("calibrate", folder / "color_camera.yaml", *flags)
    depth = load_scene(cell).camera.depth_lens
    assert (depth.size_px, depth.focal_px) == ((848, 480), (425.773, 425.773))
    assert depth.depth_to_colour()[0] == pytest.approx([0.99985489, 0.00778240, 0.01509715, 0.01453388], abs=1e-6)
    assert "--depth-pose" in refusal("calibrate", lens_file, *flags)
    cli("calibrate", lens_file, *flags, "--depth-pose", -0.05, 0, 0, 0, 0, 0.0872, 0.9962)
    np.testing.assert_allclose(
        load_scene(cell).camera.depth_lens.depth_to_colour(), pose((-0.05, 0, 0), (0, 0, 10)), atol=1e-3
    )


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_writing_keeps_every_other_line_and_every_backup(cli, cell, lens_file, newline):
    cell.write_bytes(original := cell.read_bytes().replace(b"\n", newline))
    first = cli("calibrate", lens_file, "--scene", cell, "--keep-view")[1]
    assert set(original.splitlines(keepends=True)) < set(cell.read_bytes().splitlines(keepends=True))
    second = cli("calibrate", lens_file, "--scene", cell)[1]
    assert Path(first["backup"]).read_bytes() == original != Path(second["backup"]).read_bytes()
    camera = load_scene(cell).camera
    assert (camera.lens, camera.focal_px[0]) == (LENS, pytest.approx(524 * 128 / 480, rel=0.06))
    assert "]  # From the data sheet.\n" in cell.read_text()
    assert "\n\n# Of the gearbox.\n[parts]" in cell.read_text()
    assert cli("calibrate", lens_file, "--scene", cell)[1]["backup"] is None


@pytest.mark.parametrize("layout", ["table", "inline", "dotted", "apart"])
def test_any_layout_of_the_camera_is_edited(cell, layout):
    text, plain = cell.read_text(), load_scene(cell).camera
    table = text[text.index("[camera]") : text.index("  # From")]
    keys, rest = table.splitlines()[1:], text.replace(table, "")
    layouts = {
        "table": text,
        "inline": f"camera = {{ {', '.join(keys)} }}\n{rest}",
        "dotted": "".join(f"camera.{key}\n" for key in keys) + rest,
        "apart": f"{text}[camera.lens]\nsize_px = [9, 9]\nfocal_px = [9, 9]\ncentre_px = [4, 4]\n",
    }
    cell.write_text(layouts[layout])
    depth = DepthLens(**dict(LENS), position_m=(0.05, 0, 0))
    straight = Lens(size_px=(320, 240), focal_px=(300, 300), centre_px=(160, 120))
    for changes in ({"lens": LENS}, {"lens": straight, "depth_lens": depth, "centre_px": (60, 61)}):
        write_camera(cell, camera := plain.model_copy(update=changes))
        assert load_scene(cell).camera == camera
        assert "\n# Of the gearbox.\n" in cell.read_text()


def test_only_this_scenes_models_are_named_as_outdated(cli, cell, lens_file):
    own = load_scene(cell).model_dump(mode="json")
    models = {"cell/policy": own, "a/b/copy": own | {"name": "copy"}, "other": own | {"name": "x", "control_hz": 5}}
    for name, scene in (models | {"folders": None}).items():
        Path("checkpoints", name).mkdir(parents=True)
        Path("checkpoints", name, "model.json").write_text(json.dumps({"spec": {"scene": scene}}))
    assert cli("calibrate", lens_file, "--scene", cell)[1]["outdated"] == [
        "checkpoints/a/b/copy",
        "checkpoints/cell/policy",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--scene", "insertion"), "based_on"),
        (("--scene", Path(real2sim.__file__).parent / "sim" / "scenes" / "insertion.toml"), "built-in"),
        (("--board", "10x7"), "count the inner corners"),
        (("--board", "nine"), "such as 9x6"),
        (("--square", 25), "write 0.025"),
        (("--marker", 0.02, "--dictionary", "9X9"), "no ArUco dictionary"),
        (("--scene", "cell.toml", "--board-at", 0, 0, 0), "no lens yet"),
        (("--scene", "cell.toml", "--board-at", 0, 0, 0, "--board", "8x6"), "turned by half"),
    ],
)
def test_bad_flags_are_refused_with_the_fix(refusal, chess_photos, cell, flags, message):
    assert message in refusal("calibrate", chess_photos / "0.jpg", *flags)


def test_a_scene_that_is_based_on_a_built_in_one_gets_a_camera_of_its_own(tmp_path):
    (path := tmp_path / "cell.toml").write_text('based_on = "grasp"\n')
    camera = load_scene(path).camera.model_copy(update={"position_m": (1.4, 0.1, 1.6)})
    write_camera(path, camera)
    assert load_scene(path).camera == camera
    assert load_scene(path).differences(load_scene("grasp")) == ["camera"]
