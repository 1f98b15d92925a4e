import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from real2sim.api.inspect import inspect
from real2sim.core.errors import InputError
from real2sim.frames.source import open_frames


@pytest.fixture(autouse=True)
def own_temporary_folder(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("sheets")))


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_agree_with_numpy(seed):
    rng = np.random.default_rng(seed)
    colours, depths_m = rng.integers(256, size=(3, 20, 30, 3)) // [1, 2, 3], rng.normal(0.5, 0.4, (3, 20, 30))
    for index, (rgb, depth_m) in enumerate(zip(colours, depths_m, strict=True)):
        cv2.imwrite(f"{index}.png", np.uint8(rgb[..., ::-1]))
        np.save(f"{index}_depth.npy", depth_m)
    result = inspect(".")
    assert (result["frames"], result["width"], result["height"]) == (3, 30, 20)
    assert result["mean_rgb"] == pytest.approx(colours.mean(axis=(0, 1, 2)), abs=0.01)
    assert result["depth_median_m"] == pytest.approx(np.median(depths_m[depths_m > 0]), rel=1 / 4000)
    assert set(result["warnings"]) == {"too_few_frames"}


def test_noise_is_a_duplicate_and_a_small_part_that_moves_is_not():
    rng = np.random.default_rng(0)
    for index in range(140):
        rgb = rng.normal(100, 4, (96, 96, 3)).astype(np.uint8)
        row, column = divmod(index % 110, 11)
        rgb[8 * row : 8 * row + 5, 8 * column : 8 * column + 5] = 220
        cv2.imwrite(f"{index}.bmp", rgb)
    result = inspect(".")
    assert (result["near_duplicates"], list(result["warnings"])) == (30, ["near_duplicates"])
    assert "110.bmp" in result["warnings"]["near_duplicates"]


def test_every_damaged_image_is_named(noise_folder):
    folder = noise_folder("in")
    for name in "1.png", "3.png":
        (folder / name).write_bytes((folder / name).read_bytes()[:500])
    result = inspect(folder)
    assert (result["frames"], result["damaged"]) == (2, 2)
    assert all(name in result["warnings"]["damaged"] for name in ("1.png", "3.png"))
    with pytest.raises(InputError, match=r"1\.png is truncated"):
        inspect(folder / "1.png")


def test_the_sheet_shows_the_frames_and_replaces_nothing(tmp_path):
    cv2.imwrite("a.png", np.full((30, 40, 3), (10, 20, 200), np.uint8))
    assert cv2.imread(inspect("a.png")["out"])[90, 120].tolist() == [10, 20, 200]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.png"]
    assert inspect("a.png", out=Path("sheets/a.jpg"))["out"] == "sheets/a.jpg"
    with pytest.raises(InputError, match="must name a new"):
        inspect("a.png", out=Path("a.png"))


def test_depth_can_be_named_for_one_image(noise_folder):
    folder = noise_folder("in")
    np.save("range.npy", np.full((64, 64), 6500, np.uint16))
    assert "doubtful_depth_scale" in inspect(folder / "0.png", depth="range.npy")["warnings"]
    result = inspect(folder / "0.png", depth="range.npy", depth_scale=0.0001)
    assert (result["depth_median_m"], list(result["warnings"])) == (0.65, ["too_few_frames"])
    with pytest.raises(InputError, match="single image"):
        inspect(folder, depth="range.npy")


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("kuka-cube", {"640x480": 31, "224x224": 12}),
        ("dish-rack/real", {"120x120": 87}),
        ("dish-rack/sim", {"120x120": 168}),
        ("franka-videos/*/2.mp4", {"320x192": 845}),
        ("trifinger-cube", {"540x540": 3}),
        ("calib-chessboard", {"640x480": 13}),
        ("calib-charuco", {"640x480": 4}),
        ("exif-orientation", {"1200x1800": 5}),
        ("image-formats/progressive", {"320x240": 1}),
        ("textures/poly-haven", {"1024x1024": 2}),
    ],
)
def test_real_sets_have_their_known_sizes(real_data, source, sizes):
    assert inspect(real_data / source)["sizes"] == sizes


def test_real_sets_have_their_known_counts(real_data):
    counts = {"image-formats": 14, "textures/furniture": 5, "depth-exr": 4, "depth-npy": 3, "depth-tiff": 2}
    assert {name: len(list(open_frames(real_data / name))) for name in counts} == counts
    episodes = sorted((real_data / "franka-videos").glob("0*"))
    assert [len(open_frames(episode)) / 3 for episode in episodes] == [88, 206, 146, 42, 47, 85, 57, 174]


@pytest.mark.parametrize(
    ("source", "scale_m", "size", "median_m", "valid_share"),
    [
        ("depth-png-mm/realsense-d435i", None, (640, 480), 0.525, 0.988),
        ("depth-png-mm/tabletop-unaligned", None, (960, 540), 0.5495, 0.643),
        ("depth-png-tenth-mm/test-image.*", 0.0001, (640, 480), 0.6503, 0.760),
        ("depth-png-tenth-mm/test-background.*", 0.0001, (640, 480), 0.6814, None),
        ("depth-png-tum", 0.0002, (640, 480), 1.502, 0.667),
        ("depth-exr/*080-opaque*", None, (1280, 720), 0.599, None),
        ("depth-exr/*080-transparent*", None, (1280, 720), 0.619, None),
        ("depth-exr/*123-opaque*", None, (1280, 720), 0.6025, None),
        ("depth-exr/*123-transparent*", None, (1280, 720), 0.603, None),
        ("depth-npy/zed2i/left_image_0.png", None, (960, 540), 2.683, 0.820),
        ("depth-npy/zed2i/left_image_1.png", None, (960, 540), 2.703, None),
        ("depth-npy/realsense", None, (1280, 720), 1.732, None),
        ("depth-tiff/*55.814212*", None, (640, 480), 0.878, None),
        ("depth-tiff/*56.068683*", None, (640, 480), 0.880, None),
        ("ros-bags/realsense", None, (640, 480), 1.471, 0.933),
    ],
)
def test_real_depth_has_its_known_median(real_data, source, scale_m, size, median_m, valid_share):
    result = inspect(real_data / source, depth_scale=scale_m)
    assert (result["frames"], result["width"], result["height"]) == (1, *size)
    assert result["depth_median_m"] == pytest.approx(median_m, abs=0.0006)
    assert valid_share is None or result["depth_valid_share"] == pytest.approx(valid_share, abs=0.001)
    unaligned = {"unaligned_depth"} if "unaligned" in source or "bags" in source else set()
    assert set(result["warnings"]) == {"too_few_frames"} | unaligned


def test_real_millimetres_agree_with_real_metres(real_data):
    folder = real_data / "depth-npy"
    result = inspect(folder / "zed2i/left_image_0.png", depth=folder / "zed2i-uint16/depth_0.npy")
    assert result["depth_median_m"] == pytest.approx(2.683, abs=0.001)


@pytest.mark.parametrize(
    ("source", "warning", "expected"),
    [
        ("depth-png-tenth-mm", "doubtful_depth_scale", True),
        ("depth-png-tum", "doubtful_depth_scale", True),
        ("dish-rack/real", "near_duplicates", True),
        ("kuka-cube/real", "near_duplicates", False),
    ],
)
def test_real_faults_are_flagged(real_data, source, warning, expected):
    assert (warning in inspect(real_data / source)["warnings"]) == expected


def test_a_real_bag_without_images_names_its_topics(real_data):
    with pytest.raises(InputError, match=r"(?s)/fluid_pressure .* 7 messages.*/parameter_events.*/rosout"):
        inspect(real_data / "ros-bags/ros2-no-images")
