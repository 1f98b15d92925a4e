import cv2
import numpy as np
import pytest
from PIL import Image

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.depth import read_depth_m
from real2sim.frames.images import read_rgb
from real2sim.frames.recording import RecordingWriter
from real2sim.frames.source import open_frames
from real2sim.frames.video import VideoWriter
from real2sim.models.preparation import Preparation
from real2sim.models.tensors import decode, encode

RGBD = ImageFormat(width=64, height=48, depth_range_m=(0.3, 1.0))


def flat(value, size=(48, 64)):
    return np.full((*size, 3), value, np.uint8)


def write_video(path, values):
    with VideoWriter(path, 10) as video:
        for value in values:
            video.write(flat(value))


def levels(frames):
    return [round(frame.rgb.mean() / 10) for frame in frames]


def test_a_folder_is_read_in_natural_order_without_its_stray_files(tmp_path):
    for name, level in {"2.png": 1, "10.JPG": 2, "more/1.bmp": 3, "._2.png": 9, ".thumbs/1.png": 9}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(flat(10 * level)).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("hello")
    assert levels(open_frames(tmp_path)) == [1, 2, 3]


@pytest.mark.parametrize("most", [1, 2, 3, 5, 13, 100])
def test_thinning_is_even_across_images_and_videos(tmp_path, most):
    Image.fromarray(flat(0)).save(tmp_path / "0.png")
    write_video(tmp_path / "1.mp4", range(10, 80, 10))
    Image.fromarray(flat(80)).save(tmp_path / "2.png")
    write_video(tmp_path / "3:a.mp4", range(90, 130, 10))
    assert levels(open_frames(tmp_path).spread(most)) == list(range(13))[:: -(-13 // most)]


def test_a_video_keeps_its_channel_order_for_opencv_too(tmp_path):
    write_video(tmp_path / "red.mp4", [(200, 30, 60)])
    np.testing.assert_allclose(next(iter(open_frames("red.mp4"))).rgb[5, 5], [200, 30, 60], atol=4)
    np.testing.assert_allclose(cv2.VideoCapture("red.mp4").read()[1][5, 5], [60, 30, 200], atol=4)


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.webp", "a.bmp"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_image_is_named(tmp_path, name, kept):
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)).save(name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        list(open_frames(tmp_path))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_huge_image_is_refused(tmp_path):
    Image.new("1", (10_000, 10_000)).save("huge.png")
    with pytest.raises(InputError, match="Scale it down"):
        list(open_frames(tmp_path))


def test_a_recording_gives_back_its_frames_depth_and_origin(tmp_path):
    rng, recording = np.random.default_rng(0), RecordingWriter(tmp_path / "take", "rig")
    frame = Frame(rng.integers(256, size=(48, 64, 3), dtype=np.uint8), rng.uniform(0, 2, (48, 64)).astype(np.float32))
    recording.add(frame, {})
    frames = open_frames(tmp_path)
    (read,) = frames
    assert frames.origin == "rig"
    np.testing.assert_array_equal(read.rgb, frame.rgb)
    np.testing.assert_allclose(read.depth_m, frame.depth_m, atol=0.00006)
    with pytest.raises(InputError, match="not empty"):
        RecordingWriter(tmp_path / "take", "rig")


def test_8_bit_depth_is_refused(tmp_path):
    Image.fromarray(flat(9)).save("a.png")
    Image.fromarray(flat(9)[..., 0]).save("a_depth.png")
    with pytest.raises(InputError, match="not 16-bit"):
        list(open_frames(tmp_path))


def test_real_images_read_as_opencv_reads_them(real_data):
    paths = [*(real_data / "pngsuite").glob("bas*.png"), *(real_data / "exif-orientation").glob("*.jpg")]
    assert len(paths) > 20
    for path in paths:
        assert np.abs(read_rgb(path).astype(int) - cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)).mean() < 1, path


def test_real_depth_has_its_published_scale(real_data):
    depth_m = read_depth_m(next((real_data / "depth-png-tum").rglob("1_depth.png")), 1 / 5000)
    assert np.median(depth_m[depth_m > 0]) == pytest.approx(1.502, abs=0.001)


@pytest.mark.parametrize("size", [(480, 640), (640, 480), (97, 131), (40, 40)])
def test_preparation_crops_the_middle_and_never_stretches(size):
    rgb, radius = flat(0, size), min(size) // 4
    cv2.circle(rgb, (8 * (size[1] - 1), 8 * (size[0] - 1)), 16 * radius, (255, 255, 255), cv2.FILLED, cv2.LINE_AA, 4)
    moments = cv2.moments(np.float32(Preparation(image=ImageFormat())(Frame(rgb))["rgb"][0, ..., 0]))
    np.testing.assert_allclose([moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]], 63.5, atol=0.3)
    assert moments["mu20"] == pytest.approx(moments["mu02"], rel=0.02)


@pytest.mark.parametrize(("flip", "code"), [("vertical", 0), ("horizontal", 1), ("both", -1)])
def test_flips_agree_with_opencv(flip, code):
    rgb = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
    np.testing.assert_array_equal(
        Preparation(image=ImageFormat(), flip=flip)(Frame(rgb))["rgb"][0], cv2.flip(rgb, code)
    )


def test_depth_holes_are_filled_from_their_surroundings():
    ramp_m = np.tile(np.linspace(0.5, 0.6, 640, dtype=np.float32), (480, 1))
    holed_m = np.where(np.random.default_rng(0).random(ramp_m.shape) < 0.3, 0, ramp_m)
    holed_m[100:200, 300:380] = 0
    prepared_m = Preparation(image=RGBD)(Frame(flat(0, (480, 640)), holed_m))["depth_m"][0]
    np.testing.assert_allclose(prepared_m, cv2.resize(ramp_m, (64, 48), interpolation=cv2.INTER_AREA), atol=0.006)


@pytest.mark.parametrize(("depth_m", "message"), [(None, "has no depth"), (0, "no valid pixel"), (6.5, "depth scale")])
def test_unusable_depth_is_refused(depth_m, message):
    with pytest.raises(InputError, match=message):
        Preparation(image=RGBD)(Frame(flat(0), None if depth_m is None else np.full((48, 64), depth_m, np.float32)))


def test_encoding_for_the_networks_loses_nothing():
    rng = np.random.default_rng(0)
    images = {
        "rgb": rng.integers(256, size=(2, 48, 64, 3), dtype=np.uint8),
        "depth_m": np.float32(rng.uniform(0.3, 1, (2, 48, 64))),
    }
    back = decode(encode(images, RGBD), RGBD)
    np.testing.assert_array_equal(back["rgb"], images["rgb"])
    np.testing.assert_allclose(back["depth_m"], images["depth_m"], atol=1e-6)
