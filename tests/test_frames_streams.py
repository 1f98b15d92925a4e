"""ROS bags and LeRobot data sets."""

import json
import struct
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pyarrow as pa
import pytest
import torch
from pyarrow import parquet
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import real2sim
from real2sim.core.camera import ImageFormat
from real2sim.core.errors import InputError
from real2sim.frames.ros_images import message_depth_m, message_rgb
from real2sim.frames.source import open_frames
from real2sim.frames.streams import choose_streams
from real2sim.frames.video import VideoWriter
from real2sim.models.preparation import Preparation
from real2sim.models.translator import Translator

RGB = np.random.default_rng(0).integers(256, size=(6, 10, 3), dtype=np.uint8)
MILLIMETRES = np.random.default_rng(1).integers(300, 9000, size=(6, 10), dtype=np.uint16) * (RGB[..., 0] > 70)


def raw(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(
        **size, encoding=encoding, is_bigendian=int(pixels.dtype.byteorder == ">"), data=rows.ravel()
    )


def compressed(form, content):
    return SimpleNamespace(format=form, data=np.frombuffer(content, np.uint8))


def png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def rvl(pixels):
    runs, numbers, previous = [(valid, list(run)) for valid, run in groupby(pixels.ravel().tolist(), bool)], [], 0
    for valid, run in [(False, [])] * runs[0][0] + runs + [(True, [])]:
        numbers.append(len(run))
        for value in run * valid:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    digits = "".join(
        f"{int(digit) + 8 * (place > 0):x}" for number in numbers for place, digit in [*enumerate(f"{number:o}")][::-1]
    )
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    return struct.pack("<II", *pixels.shape[::-1]) + words.astype("<u4").tobytes()


def flat(number):
    return np.full((64, 64, 3), 10 * number, np.uint8)


def flat_depth(number):
    return np.full((64, 64), 100 * number, np.uint16)


def pairs(frames):
    return [(round(f.rgb.mean() / 10), None if f.depth_m is None else round(f.depth_m.mean() * 10)) for f in frames]


def write_bag(path, messages, storage="MCAP"):
    """messages: (topic, time taken, message). Depth is recorded late, as a driver that aligns it publishes it."""
    is_ros1 = path.endswith(".bag")
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    plugin, connections = rosbag2.StoragePlugin[storage], {}
    with rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9, storage_plugin=plugin) as writer:
        for topic, taken_s, fields in messages:
            kind = "sensor_msgs/msg/" + ("Image" if hasattr(fields, "step") else "CompressedImage")
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(round(taken_s * 1e9), 10**9))
            header = store.types["std_msgs/msg/Header"](*[0] * is_ros1, stamp, "optical")
            serialize = store.serialize_ros1 if is_ros1 else store.serialize_cdr
            content = serialize(store.types[kind](header=header, **vars(fields)), kind)
            writer.write(connections[topic], round((taken_s + 0.08 * ("depth" in topic)) * 1e9), content)


@pytest.mark.parametrize(
    "message",
    [
        raw("rgb8", RGB),
        raw("bgr8", RGB[..., ::-1], padding=2),
        raw("rgba8", np.dstack([RGB, RGB[..., 0]])),
        raw("bgra8", np.dstack([RGB[..., ::-1], RGB[..., 0]]), padding=8),
        raw("rgb16", (RGB * np.uint16(256) + 7).astype(">u2"), padding=3),
        compressed("png", png(RGB[..., ::-1])),
        compressed("rgb8; png compressed bgr8", png(RGB[..., ::-1])),
        compressed("rgb8; png compressed rgb8", png(RGB)),
    ],
)
def test_colour_messages_give_rgb(message):
    np.testing.assert_array_equal(message_rgb("m", message, None), RGB)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_mosaic_gives_its_colour(pattern):
    mosaic = np.tile(np.uint8([{"r": 200, "g": 90, "b": 30}[letter] for letter in pattern]).reshape(2, 2), (4, 4))
    for message in raw(f"bayer_{pattern}8", mosaic), compressed(f"bayer_{pattern}8; png compressed", png(mosaic)):
        assert message_rgb("m", message, None)[4, 4].tolist() == [200, 90, 30]


@pytest.mark.parametrize(("encoding", "red"), [("yuv422", [90, 81, 240, 81]), ("yuv422_yuy2", [81, 90, 81, 240])])
def test_yuv_gives_its_colour(encoding, red):
    rgb = message_rgb("m", raw(encoding, np.tile(np.uint8(red), 8).reshape(4, 4, 2)), None)
    np.testing.assert_allclose(rgb[1, 1], [255, 0, 0], atol=2)


@pytest.mark.parametrize(
    "message",
    [
        raw("16UC1", MILLIMETRES, padding=4),
        raw("mono16", MILLIMETRES.astype(">u2")),
        raw("32FC1", np.where(MILLIMETRES, MILLIMETRES / 1000, np.nan).astype(">f4")),
        compressed("16UC1; png compressed", png(MILLIMETRES)),
        compressed("16UC1; compressedDepth", bytes(12) + png(MILLIMETRES)),
        compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(MILLIMETRES)),
        compressed(
            "32FC1; compressedDepth png",
            struct.pack("<iff", 0, 10100, -1009)
            + png(np.where(MILLIMETRES, np.round(10100e3 / np.maximum(MILLIMETRES, 300) - 1009), 0).astype(np.uint16)),
        ),
    ],
)
def test_depth_messages_give_metres(message):
    np.testing.assert_allclose(message_depth_m("m", message, None), MILLIMETRES / 1000, rtol=0.0005)


def test_bad_messages_are_named():
    with pytest.raises(InputError, match="m has the encoding 'nv24'"):
        message_rgb("m", raw("nv24", RGB), None)
    with pytest.raises(InputError, match="m is damaged"):
        message_rgb("m", raw("rgba8", RGB), None)
    with pytest.raises(InputError, match="m is truncated"):
        message_depth_m("m", compressed("16UC1; compressedDepth rvl", bytes(12) + rvl(MILLIMETRES)[:40]), None)


@pytest.mark.parametrize(("path", "storage"), [("run.bag", "MCAP"), ("run", "MCAP"), ("run", "SQLITE3")])
def test_a_bag_pairs_depth_by_the_time_it_was_taken(path, storage):
    colours = [("/cam/color/image_raw", 5 + number / 10, raw("rgb8", flat(number))) for number in range(1, 7)]
    depths = [("/cam/depth/image", 5.01 + number / 10, raw("16UC1", flat_depth(number))) for number in (2, 3, 4, 5, 6)]
    write_bag(path, colours + depths, storage)
    expected = [(1, None), (2, 2), (3, 3), (4, 4), (5, 5), (6, 6)]
    for source in path, ".", "**/run*.[bdm]*":
        assert pairs(open_frames(source)) == expected
    assert pairs(open_frames(path).spread(2)) == expected[::3]
    (file,) = Path().glob("**/run*.[bdm]*")
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=f"{path} is truncated"):
        list(open_frames(path))


def test_the_source_chooses_among_cameras():
    wrist = ("/wrist/image_raw/compressed", 1, compressed("png", png(flat(1))))
    write_bag("run", [wrist, ("/top/rgb", 1, raw("rgb8", flat(2))), ("/top/depth", 1, raw("16UC1", flat_depth(3)))])
    with pytest.raises(InputError, match=r"run@/top/rgb\n  run@/wrist/image_raw/compressed"):
        open_frames("run")
    with pytest.raises(InputError, match=r"no image stream named like 'side'"):
        open_frames("run@side")
    assert pairs(open_frames("run@wrist")) == [(1, None)]
    assert pairs(open_frames(Path("run@/top/rgb"))) == [(2, 3)]
    assert pairs(open_frames("run@wrist,/top/depth")) == [(1, 3)]


def test_a_realsense_driver_needs_no_choice():
    kinds = {
        "/c/color/image_raw": "colour",
        "/c/color/image_raw/compressed": "colour",
        "/c/infra1/image_rect_raw": "grey",
    }
    for stream in "depth/image_rect_raw", "aligned_depth_to_infra1/image_raw", "aligned_depth_to_color/image_raw":
        kinds[f"/c/{stream}"] = "depth"
    assert choose_streams("b", kinds, "") == ("/c/color/image_raw", "/c/aligned_depth_to_color/image_raw")


def write_info(version, features, **paths):
    Path("set/meta").mkdir(parents=True)
    features = {**features, "action": {"dtype": "float32"}}
    Path("set/meta/info.json").write_text(json.dumps({"codebase_version": version, "features": features, **paths}))


def new_file(template, key, index):
    path = Path(
        "set", template.format(video_key=key, episode_chunk=0, chunk_index=0, episode_index=index, file_index=index)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize(
    ("version", "template"),
    [
        ("v2.1", "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"),
        ("v3.0", "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"),
    ],
)
def test_a_data_set_gives_one_camera_with_its_depth(version, template):
    top, wrist, depth = (f"observation.images.{name}" for name in ("top", "wrist", "top_depth"))
    info = {
        "is_depth_map": True,
        "video.depth_min": 0.01,
        "video.depth_max": 10,
        "video.shift": 3.5,
        "video.use_log": True,
    }
    features = {top: {"dtype": "video"}, wrist: {"dtype": "video"}, depth: {"dtype": "video", "info": info}}
    write_info(version, features, video_path=template)
    for key, index, numbers in (top, 0, [1, 2]), (top, 1, [3, 4, 5]), (wrist, 0, [9]):
        with VideoWriter(new_file(template, key, index), 10) as video:
            for number in numbers:
                video.write(flat(number))
    with av.open(new_file(template, depth, 0), "w") as container:
        options = {"x265-params": "lossless=1:keyint=1:log-level=none"}  # Predicted frames vary from run to run.
        stream = container.add_stream("hevc", 10, options, width=64, height=64, pix_fmt="gray12le")
        for depth_m in 0.1, 0.2, 0.3, 0.4, 0.5:
            codes = np.full((64, 64), round(4095 * np.log((depth_m + 3.5) / 3.51) / np.log(13.5 / 3.51)), np.uint16)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(codes, format="gray12le")))
        container.mux(stream.encode())
    assert pairs(open_frames("set@top")) == [(number, number) for number in range(1, 6)]
    assert pairs(open_frames("set@top").spread(2)) == [(1, 1), (4, 4)]
    assert pairs(open_frames(".@wrist")) == [(9, None)]
    with pytest.raises(InputError, match=f"set@{wrist}"):
        open_frames("set")


def test_a_data_set_may_keep_its_images_in_parquet():
    template = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    write_info("v2.1", {"image": {"dtype": "image"}, "depth": {"dtype": "image"}}, data_path=template, video_path=None)
    for index, numbers in enumerate([range(1, 12), [12]]):
        makers = {"image": flat, "depth": flat_depth}
        columns = {key: [{"bytes": png(make(n)), "path": "a.png"} for n in numbers] for key, make in makers.items()}
        parquet.write_table(pa.table(columns), new_file(template, "", index))
    assert pairs(open_frames("set")) == [(number, number) for number in range(1, 13)]
    new_file(template, "", 1).write_bytes(b"PAR1")
    with pytest.raises(InputError, match=r"episode_000001\.parquet is truncated"):
        open_frames("set")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("in", {"a/0.png": [1], "clip.mp4": [2, 3], "run": [4, 5]}),
        ("in/run@rgb", {"run": [4, 5]}),
        ("in/*/*.png", {"a/0.png": [1]}),
    ],
)
def test_translate_names_its_outputs_after_any_source(monkeypatch, source, expected):
    spec = SimpleNamespace(preparation=Preparation(image=ImageFormat()))
    unchanged = SimpleNamespace(spec=spec, generators=SimpleNamespace(device=torch.device("cpu")))
    unchanged.translate_frames = lambda same, _: same
    monkeypatch.setattr(Translator, "load", lambda _: unchanged)
    Path("in/a").mkdir(parents=True)
    cv2.imwrite("in/a/0.png", flat(1))
    with VideoWriter(Path("in/clip.mp4"), 10) as video:
        video.write(flat(2)), video.write(flat(3))
    write_bag("in/run", [("/rgb", number, raw("rgb8", flat(number))) for number in (4, 5)])
    assert real2sim.translate(source, out="out", translator="t")["frames"] == len(open_frames("out"))
    assert len(open_frames("out")) == sum(map(len, expected.values()))
    assert {name: [number for number, _ in pairs(open_frames(f"out/{name}"))] for name in expected} == expected


def test_a_bags_depth_from_another_lens_is_refused_though_its_size_matches(real_data):
    bag = next((real_data / "ros-bags/realsense").glob("*.bag"))
    prepare = Preparation(image=ImageFormat(depth_range_m=(0.5, 3)))
    with pytest.raises(InputError, match=r"(?s)another lens.*--depth-lens"):
        prepare(next(iter(open_frames(bag))))
    assert prepare(next(iter(open_frames(f"{bag}@Color,Depth"))))["depth_m"].min() > 0
