"""Folders, globs, image formats and videos."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageFile
from test_export import calibrated, random_translator

import real2sim
from real2sim.core.camera import CameraModel, ImageFormat, Lens
from real2sim.core.errors import InputError
from real2sim.frames.ahead import AHEAD
from real2sim.frames.images import read_rgb
from real2sim.frames.names import in_natural_order
from real2sim.frames.search import domain_folder, source_exists
from real2sim.frames.source import open_frames
from real2sim.models.preparation import Preparation
from real2sim.models.translator import Translator


def smooth(width=96, height=64, seed=0):
    knots = np.random.default_rng(seed).integers(30, 226, size=(4, 6, 3), dtype=np.uint8)
    return cv2.resize(knots, (width, height), interpolation=cv2.INTER_LINEAR)


def write(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(smooth()).save(name)


def found(source):
    return [frame.name for frame in open_frames(source)]


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def encode(path, pictures, codec, **settings):
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, width=pictures[0].shape[1], height=len(pictures[0]), bit_rate=10**6)
        for key, value in settings.items():
            setattr(stream.codec_context, key, value)
        for rgb in pictures:
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            matrix = "itu709" if settings.get("colorspace") == 1 else "itu601"
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_colorspace=matrix)))
        container.mux(stream.encode())


@pytest.mark.parametrize("name", ["a.JPG", "a.Jpeg", "a.PNG", "a.TIFF", "a.tif", "a.WebP", "a.BMP", "a.HEIC", "a.avif"])
def test_every_format_reads_upright_in_any_letter_case(name):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = 6
    stored = smooth() if name == "a.BMP" else np.rot90(smooth())  # BMP has no EXIF.
    Image.fromarray(stored).save(name, exif=exif.tobytes(), **{} if "tif" in name.lower() else {"quality": 95})
    (frame,) = open_frames(".")
    assert difference(frame.rgb, smooth()) < 3


@pytest.mark.parametrize("mode", ["RGBA", "P", "CMYK", "L", "LA", "I;16"])
def test_every_mode_becomes_rgb(mode):
    expected = smooth() if mode in ("RGBA", "P", "CMYK") else smooth()[..., :1].repeat(3, axis=2)
    image = Image.fromarray(expected).convert(mode, palette=Image.Palette.ADAPTIVE)
    (Image.fromarray(expected[..., 0] * np.uint16(257)) if mode == "I;16" else image).save("a.tif")
    (frame,) = open_frames("a.tif")
    assert frame.rgb.dtype == np.uint8
    assert difference(frame.rgb, expected) < 4


def test_globs_take_files_and_folders_once_each():
    write("takes/a/1.png", "takes/a/2.jpg", "takes/b/c/3.png", "takes/[x].png", "me@lab/1.png")
    assert found("takes/*/*.png") == ["takes/a/1.png"]
    assert found("takes/[ab]") == ["takes/a/1.png", "takes/a/2.jpg", "takes/b/c/3.png"]
    assert found("takes/**") == found("takes") == ["takes/[x].png", *found("takes/[ab]")]
    assert found("takes/[x].png") + found("me@lab") == ["takes/[x].png", "me@lab/1.png"]
    assert (source_exists("takes/**/3.*"), source_exists("takes/*.bmp")) == (True, False)
    with pytest.raises(InputError, match="does not exist"):
        open_frames("takes/*.bmp")
    with pytest.raises(InputError, match="no bag or data set"):
        open_frames("takes@a")


def test_linked_folders_are_read_and_a_loop_ends():
    write("elsewhere/1.png", "data/2.png")
    Path("data/linked").symlink_to("../elsewhere")
    Path("data/loop").symlink_to(".")
    assert found("data") == ["data/2.png", "data/linked/1.png"]


def test_times_in_names_keep_their_order():
    names = ["1700000000.25.png", "1700000000.5.png", "1700000001.125.png"]
    write(*names)
    assert found(".") == names


@pytest.mark.parametrize(
    "names",
    [
        [],
        ["a/009.png", "a/010.png", "b/001.png"],
        ["take1/09.png", "take1/10.png", "take2/01.png"],
        ["2/10.png", "10/2.png"],
        ["1.5.png", "1.25.png", "9.png", "10.png", "a.png", "é2.png", "é10.png"],
        ["a/z.png", "a\n1.png", "a b/1.png", "a.png", "a2.png", "a10.png", "a_1.png"],
    ],
)
def test_names_come_in_natural_order(names):
    assert in_natural_order(names[::-1]) == in_natural_order(names) == names


def test_images_are_read_without_loading_ffmpeg():
    write("a.png")
    script = "import sys, real2sim; print(real2sim.inspect('a.png', out='sheet.png')['frames'], 'av' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1", "False"]


def test_train_a_is_real_and_train_b_is_sim():
    write("set/trainA/1.png", "set/trainB/2.png", "set/testA/3.png")
    assert found(domain_folder(Path("set"), "real")) == ["set/trainA/1.png"]
    assert found(domain_folder(Path("set"), "sim")) == ["set/trainB/2.png"]
    assert domain_folder(Path("set/testA"), "sim") == Path("set/testA")


@pytest.mark.parametrize("size", [(1920, 1080), (1001, 1333), (2048, 2048)])
def test_a_reduced_jpeg_prepares_to_the_same_image(size):
    Image.fromarray(cv2.circle(smooth(*size), (700, 500), 90, (255, 0, 0), -1)).save("a.jpg", quality=92)
    preparation = Preparation(image=ImageFormat())
    (full,), (reduced,) = open_frames("a.jpg"), open_frames("a.jpg").spread(1, preparation.image)
    assert len(reduced.rgb) == {1080: 270, 1333: 1333, 2048: 256}[size[1]]
    assert difference(preparation(full)["rgb"], preparation(reduced)["rgb"]) < 1


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("image", [(64, 64), (128, 128), (130, 100), (50, 77)])
def test_a_reduced_jpeg_keeps_things_in_their_place(image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    spot = cv2.circle(np.zeros((1080, 1920, 3), np.uint8), (1100, 400), 90, (255, 255, 255), -1)
    Image.fromarray(spot).save("a.jpg", quality=92, exif=exif)
    preparation = Preparation(image=ImageFormat(width=image[0], height=image[1]))
    (full,), (reduced,) = open_frames("a.jpg"), open_frames("a.jpg").spread(1, preparation.needed)
    moments = [cv2.moments(np.float32(preparation(frame)["rgb"][0, ..., 0])) for frame in (full, reduced)]
    np.testing.assert_allclose(*([one["m10"] / one["m00"], one["m01"] / one["m00"]] for one in moments), atol=0.06)


def test_a_view_that_zooms_in_gets_a_jpeg_as_sharp_as_the_live_frame():
    grain = cv2.resize(np.random.default_rng(0).integers(256, size=(270, 480), dtype=np.uint8), (1920, 1080))
    Image.fromarray(grain).save("a.jpg", quality=92)
    lens = Lens(size_px=(1920, 1080), focal_px=(1400, 1400), centre_px=(960, 540))
    camera = CameraModel(body="world", position_m=(0, 0, 0), look_at_m=(1, 0, 0), lens=lens, focal_px=(600, 600))
    preparation = Preparation(image=ImageFormat(), camera=camera)
    (full,), (read,) = open_frames("a.jpg"), open_frames("a.jpg").spread(1, preparation.needed)
    assert difference(preparation(full)["rgb"], preparation(read)["rgb"]) < 1


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_has_pillows_pixels_and_half_of_one_is_refused(mode, progressive):
    Image.fromarray(smooth(1024, 768)).convert(mode).save("a.jpg", progressive=progressive)
    assert difference(read_rgb("a.jpg"), np.array(Image.open("a.jpg").convert("RGB"))) < 0.01
    content = Path("a.jpg").read_bytes()
    with pytest.raises(InputError, match="truncated"):
        read_rgb("a.jpg", content[: len(content) // 2], ImageFormat())


def test_frames_are_decoded_only_a_little_ahead(monkeypatch):
    write("0.png")
    for index in range(1, 200):
        os.link("0.png", f"{index}.png")
    loaded, load = set(), ImageFile.ImageFile.load
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: loaded.add(image.filename) or load(image))
    assert all(len(loaded) < index + AHEAD + 2 for index, _ in enumerate(open_frames(".")))
    assert len(loaded) == 200


@pytest.mark.parametrize(
    ("name", "codec", "settings"),
    [
        ("a.MP4", "libsvtav1", {}),
        ("a.webm", "libvpx-vp9", {}),
        ("a.avi", "mpeg4", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.MOV", "h264", {"colorspace": 1}),  # BT.709, as phones record.
    ],
)
def test_videos_give_their_frames(name, codec, settings):
    pictures = [smooth(seed=seed) for seed in range(5)]
    encode(name, pictures, codec, **settings)
    frames = open_frames(name)
    assert len(frames) == 5
    assert all(difference(frame.rgb, rgb) < 4 for frame, rgb in zip(frames, pictures, strict=True))


def test_a_video_with_oblong_pixels_is_not_left_squeezed():
    encode("a.mp4", [smooth()], "h264", sample_aspect_ratio=Fraction(4, 3))
    assert difference(next(iter(open_frames("a.mp4"))).rgb, smooth(128, 64)) < 4


@pytest.mark.parametrize("name", ["a.mp4", "a.heic", "a.avif", "a.tif"])
def test_other_truncated_files_are_named(name):
    pillow_heif.register_heif_opener()
    encode(name, [smooth()], "h264") if name == "a.mp4" else write(name)
    Path(name).write_bytes(Path(name).read_bytes()[: -Path(name).stat().st_size // 3])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        list(open_frames("."))


def test_all_of_pngsuite_reads_as_opencv_reads_it(real_data):
    frames = list(open_frames(real_data / "pngsuite"))
    assert len(frames) == 95
    assert all(difference(frame.rgb, cv2.imread(frame.name, cv2.IMREAD_COLOR_RGB)) < 1 for frame in frames)


def test_real_files_of_one_picture_agree(real_data):
    folder = real_data / "image-formats"
    hopper = read_rgb(folder / "hopper.png")
    assert all(difference(frame.rgb, hopper) < 6 for frame in open_frames(folder / "hopper.*"))
    grey = cv2.cvtColor(hopper, cv2.COLOR_RGB2GRAY)[..., None]
    assert all(difference(read_rgb(folder / name), grey) < 6 for name in ("hopper_gray.jpg", "hopper_16bit.pgm"))
    assert difference(read_rgb(folder / "hopper_orientation_6.webp"), hopper) < 10
    assert difference(read_rgb(folder / "pil_sample_cmyk.jpg"), read_rgb(folder / "pil_sample_rgb.jpg")) < 10
    upright, *others = open_frames(real_data / "exif-orientation")
    assert all(difference(frame.rgb, upright.rgb) < 3 for frame in others)


def test_translate_keeps_a_long_video_in_order_and_stills_exact():
    pictures = [smooth(seed=seed) for seed in range(100)]
    Path("in").mkdir()
    encode("in/b.mp4", pictures, "h264")
    write("in/a.png", "in/c.png")
    model = Translator.load(random_translator("t", Preparation(image=ImageFormat(width=256, height=192))))
    real2sim.translate("in", translator="t", out="out")
    expected = [model.translate_frames([frame], "sim")[0].rgb for frame in open_frames("in").spread(15)]
    made = [frame.rgb for frame in open_frames("out").spread(15)]
    assert difference(made[0], expected[0]) < 0.01
    differences = np.array([[difference(one[::4, ::4], other[::4, ::4]) for other in expected] for one in made])
    assert differences.argmin(axis=1).tolist() == list(range(15))


def test_translate_takes_a_rigs_video_as_it_is_and_refuses_it_for_depth(scene):
    Path("in").mkdir()
    Path("in/recording.json").write_text('{"format_version": 1, "origin": "rig"}')
    encode("in/a.mp4", [smooth()] * 3, "h264")
    random_translator("lens", Preparation.for_scene(calibrated(scene)))  # It refuses a camera's frames of this size.
    assert real2sim.translate("in", translator="lens", out="out")["frames"] == 3
    random_translator("depth", Preparation(image=ImageFormat(depth_range_m=(0.3, 1))))
    with pytest.raises(InputError, match="frame 0 has no depth"):
        real2sim.translate("in", translator="depth", out="none")
