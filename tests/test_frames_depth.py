"""Depth files, and how they find their colour images."""

from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pytest

from real2sim.core.camera import ImageFormat
from real2sim.core.errors import InputError
from real2sim.frames.depth import read_depth_m
from real2sim.frames.source import open_frames

RGBD = ImageFormat(depth_range_m=(0.1, 2))


def write(name, array):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".exr"):
        OpenEXR.File({}, array if isinstance(array, dict) else {"Z": array}).write(name)
    elif name.endswith(".npy"):
        np.save(name, array)
    else:
        assert cv2.imwrite(name, array)


def colour(name, number=1):
    write(name, np.full((24, 32, 3), 10 * number, np.uint8))


def depth(name, number=1, size=(24, 32)):
    write(
        name, np.full(size, number / 10, "f4") if name.endswith((".exr", ".npy")) else np.full(size, 100 * number, "u2")
    )


def pairs(frames):
    return [(round(f.rgb.mean() / 10), None if f.depth_m is None else round(f.depth_m.mean() * 10)) for f in frames]


@pytest.mark.parametrize(
    ("colour_name", "depth_name"),
    [
        ("{}.png", "{}_depth.PNG"),
        ("frame-00{}.color.jpg", "frame-00{}.depth.pgm"),
        ("rgb_{}.jpg", "sync_depth_{}.tiff"),
        ("frame{}.jpg", "depth{}.png"),
        ("kinect_{}.png", "depth_{}.npy"),
        ("wristRGB{}.png", "wristDepth{}.exr"),
        ("color_{}.png", "aligned_depth_to_color_{}.png"),
        ("{}.jpg", "{}.png"),
        ("{}.jpg", "{}.npy"),
        ("{}.png", "{}_d.png"),
        ("{}.png", "depth/{}.png"),
        ("rgb/{}.png", "depth/{}.png"),
        ("images/{}.jpg", "Depths/{}.exr"),
        ("cam{}_color/0.png", "cam{}_depth/0.png"),
        ("take{}/rgb/0.png", "take{}/depth/0.png"),
        ("rgb/take{}/0.png", "depth/take{}/0.png"),
        ("rgb/130503110{}.175304.png", "depth/130503110{}.160407.png"),
        ("rgb/170000000{}123456789.png", "depth/170000000{}140000000.png"),
        ("2024-03-01_12-00-0{}.500_rgb.png", "2024-03-01_12-00-0{}.520_depth.png"),
    ],
)
def test_depth_finds_its_image_from_any_form_of_source(colour_name, depth_name):
    for number in (1, 2, 3):
        colour(f"set/{colour_name.format(number)}", number)
    for number in (1, 3):
        depth(f"set/{depth_name.format(number)}", number)
    assert open_frames("set").passed_over == []
    for source in "set", f"set/{colour_name.format('?')}", Path("set").absolute():
        assert pairs(open_frames(source)) == [(1, 1), (2, None), (3, 3)]
    assert pairs(open_frames(f"set/{colour_name.format(3)}")) == [(3, 3)]
    with pytest.raises(InputError, match="no colour images"):
        open_frames(f"set/{depth_name.format(1)}")


def test_pairing_by_time_agrees_with_a_search_of_all_pairs():
    rng = np.random.default_rng(0)
    colours_s, depths_s = np.sort(rng.uniform(0, 0.8, 25)), np.arange(0.2, 0.6, 1 / 30) + rng.normal(0, 0.002)
    for number, taken_s in enumerate(colours_s):
        colour(f"rgb/{1700000000 + taken_s:.6f}.png", number)
    for number, taken_s in enumerate(depths_s):
        depth(f"depth/{1700000000 + taken_s:.6f}.png", number + 1)
    expected = [gaps_s.argmin() + 1 if gaps_s.min() < 0.05 else None for gaps_s in abs(colours_s[:, None] - depths_s)]
    assert pairs(open_frames("rgb")) == list(enumerate(expected))


def test_one_camera_never_gets_the_depth_of_another():
    for number, name in enumerate(["front_0.png", "left_0.png", "right_0.png", "wrist_0.png"]):
        colour(name, number)
    depth("depth_0.png", 1), depth("wrist_depth_0.png", 3), depth("top_depth_0.png", 9)
    assert pairs(open_frames(".")) == [(0, None), (1, 1), (2, None), (3, 3)]
    assert "top_depth_0.png" in open_frames(".").passed_over[0]


def test_previews_and_poses_are_neither_colour_nor_depth():
    colour("rgb/0.png"), depth("depth/0.png", 5), depth("aligned_depth/0.png", 1)
    for name in "depth_vis/0.png", "depth_color/0.png", "rgb/0_depth.jpg", "rgb/0_depth_colormap.png":
        colour(name, 9)
    write("rgb/0.npy", np.eye(4))
    assert pairs(open_frames(".")) == [(1, 1)]


def test_a_16_bit_grey_camera_is_not_taken_for_depth():
    write("0.png", np.full((24, 32), 2570, np.uint16)), depth("0_depth.png", 4)
    assert pairs(open_frames(".")) == [(1, 4)]


@pytest.mark.parametrize("name", ["d.npy", "d.exr", "d.tiff", "d.png", "d.pgm"])
def test_every_mark_for_no_reading_becomes_zero(name):
    is_float = name not in ("d.png", "d.pgm")
    write(
        name,
        np.float32([[0.75, 0, 65535], [np.nan, np.inf, -np.inf]])
        if is_float
        else np.uint16([[750, 0, 65535], [0] * 3]),
    )
    np.testing.assert_array_equal(read_depth_m(Path(name)), [[0.75, 0, 0], [0, 0, 0]])
    assert read_depth_m(Path(name), 0.5)[0, 0] == (0.375 if is_float else 375)


def test_depth_of_another_size_passes_unchanged():
    colour("0.png"), depth("0_depth.png", size=(20, 40))
    assert next(iter(open_frames("."))).depth_m.shape == (20, 40)


def test_rgbd_leaves_out_frames_without_depth_and_rgb_reads_none(capsys):
    colour("1.png", 1), colour("2.png", 2), depth("2_depth.png", 2)
    assert pairs(open_frames(".").spread(9, RGBD)) == [(2, 2)]
    assert "Left out 1 of 2" in capsys.readouterr().err
    assert pairs(open_frames("1.png").spread(9, RGBD)) == [(1, None)]
    assert pairs(open_frames(".").spread(9, ImageFormat())) == [(1, None), (2, None)]


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("0_depth.npy", np.array([{"a": 1}]), "no plain array"),
        ("0_depth.npy", np.ones((5, 24, 32), "f4"), r"shape \(5, 24, 32\)"),
        ("0_depth.npy", np.ones((24, 32), "u1"), "uint8"),
        ("0_depth.exr", {"R": np.ones((24, 32), "f4"), "G": np.zeros((24, 32), "f4")}, "Name it Z"),
    ],
)
def test_what_is_no_depth_is_refused(name, array, message):
    colour("0.png"), write(name, array)
    with pytest.raises(InputError, match=message):
        list(open_frames("."))


@pytest.mark.parametrize("name", ["0_depth.npy", "0_depth.exr", "0_depth.png"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.7])
def test_truncated_depth_is_named(name, kept):
    (
        colour("0.png"),
        write(name, np.random.default_rng(0).uniform(1, 9999, (24, 32)).astype("u2" if "png" in name else "f4")),
    )
    Path(name).write_bytes(Path(name).read_bytes()[: int(kept * Path(name).stat().st_size)])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        list(open_frames("."))
