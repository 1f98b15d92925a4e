"""Preparation through a calibrated lens. tests/test_frames.py covers the plain crop."""

import cv2
import numpy as np
import onnxruntime
import pytest
import torch

from real2sim.core.camera import CameraModel, DepthLens, ImageFormat, Lens
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.models.lenses import widest_view
from real2sim.models.preparation import Preparation

RGB, RGBD = ImageFormat(width=128, height=96), ImageFormat(width=128, height=96, depth_range_m=(0.3, 1.2))
BARREL = Lens(size_px=(640, 480), focal_px=(530, 540), centre_px=(338, 230), distortion=(-0.28, 0.1, 0.002, -0.001, 0))
FISHEYE = Lens(size_px=(640, 480), focal_px=(400, 400), centre_px=(325, 236), distortion=(0.05, 0, 0, 0), fisheye=True)
BESIDE = DepthLens(
    size_px=(424, 240),
    focal_px=(215, 215),
    centre_px=(214, 118),
    distortion=(0.08, 0, 0, 0),
    position_m=(0.04, 0.003, -0.005),
    turn_rad=(0.01, -0.03, 0.02),
)
PINHOLE = np.array([[125, 0, 66], [0, 125, 45.0], [0, 0, 1]])


def preparation(image=RGB, lens=BARREL, flip="none", **changes):
    view = {"focal_px": (125, 125), "centre_px": (66, 45)} | changes
    camera = CameraModel(body="world", position_m=(0, 0, 0), look_at_m=(1, 0, 0), lens=lens, **view)
    return Preparation(image=image, flip=flip, camera=camera)


def rays(lens):
    """(H, W, 3) at z = 1, from OpenCV's iteration, which is the inverse of the formula that colour frames use."""
    pixels = np.float32(np.dstack(np.meshgrid(*map(np.arange, lens.size_px))))
    undistort = cv2.fisheye.undistortPoints if lens.fisheye else cv2.undistortPoints
    flat = undistort(pixels.reshape(-1, 1, 2), lens.matrix(), np.array(lens.distortion))
    return np.dstack([flat.reshape(pixels.shape), np.ones(pixels.shape[:2])])


def grey(shades):
    return np.repeat(np.uint8(shades)[..., None], 3, axis=2)


def blank(width, height, depth_size=None):
    depth_m = depth_size and np.full(depth_size[::-1], 0.5, np.float32)
    return Frame(grey(np.zeros((height, width))), depth_m, "a.png")


@pytest.mark.parametrize(
    ("lens", "size", "flip"),
    [
        (BARREL, (640, 480), "none"),
        (BARREL, (213, 160), "none"),
        (BARREL, (1280, 960), "vertical"),
        (FISHEYE, (640, 480), "both"),
    ],
)
def test_spots_land_where_the_scenes_pinhole_puts_them(lens, size, flip):
    places_px = np.random.default_rng(0).uniform(-2, 2, (9, 2)) + [(x, y) for x in (12, 64, 115) for y in (12, 48, 83)]
    sign = {"none": (1, 1), "vertical": (1, -1), "both": (-1, -1)}[flip]
    seen_px = rays(lens)[..., :2] * sign * 125 + (66, 45)
    rgb = grey(sum(250 * np.exp(-((seen_px - place) ** 2).sum(axis=2) / 6) for place in places_px).round())
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if size[0] < 640 else cv2.INTER_LINEAR)
    prepared = np.float32(preparation(lens=lens, flip=flip)(Frame(rgb))["rgb"][0, ..., 0])
    for place_px in places_px:
        left, top = place_px.astype(int) - 8
        spot = cv2.moments(prepared[top : top + 17, left : left + 17])
        np.testing.assert_allclose(
            [left + spot["m10"] / spot["m00"], top + spot["m01"] / spot["m00"]], place_px, atol=0.05
        )


def test_a_real_photo_is_undistorted_as_opencv_does_it(real_data):
    rgb = cv2.imread(str(real_data / "calib-chessboard" / "left01.jpg"))
    fine = np.array([[4, 0, 1.5], [0, 4, 1.5], [0, 0, 1]]) @ PINHOLE
    maps = cv2.initUndistortRectifyMap(BARREL.matrix(), np.array(BARREL.distortion), None, fine, (512, 384), cv2.CV_32F)
    expected = cv2.resize(cv2.remap(rgb, *maps, cv2.INTER_LINEAR), (128, 96), interpolation=cv2.INTER_AREA)
    assert np.abs(preparation()(Frame(rgb))["rgb"][0].astype(int) - expected).mean() < 2.5


def test_fine_texture_is_averaged_and_does_not_alias():
    stripes = grey(np.tile([0, 254], (480, 320)))
    assert np.abs(preparation()(Frame(stripes))["rgb"].astype(int) - 127).max() <= 16


def card_before_a_wall_m(directions, origin_m=(0, 0, 0)):
    """How far along each direction lies a card at z = 0.4, or else the slanted wall z = 0.9 + 0.3 x."""
    to_card = (0.4 - origin_m[2]) / directions[..., 2]
    on_card = (np.abs(to_card[..., None] * directions + origin_m)[..., :2] < 0.06).all(axis=2)
    to_wall = (0.9 - np.dot(origin_m, [-0.3, 0, 1])) / (directions @ [-0.3, 0, 1])
    return np.float32(np.where(on_card, to_card, to_wall))


def expected_depth_m():
    """The truth for the prepared image, and the pixels that are clear of the card's outline."""
    pixels = np.dstack([*np.meshgrid(np.arange(128), np.arange(96)), np.ones((96, 128))])
    truth_m = card_before_a_wall_m(pixels @ np.linalg.inv(PINHOLE).T)
    return truth_m, cv2.morphologyEx(truth_m, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 0.1


def test_aligned_depth_is_undistorted_with_its_colour():
    depth_m = card_before_a_wall_m(rays(BARREL)) * (np.random.default_rng(0).random((480, 640)) > 0.3)
    truth_m, clear = expected_depth_m()
    prepared_m = preparation(RGBD)(Frame(blank(640, 480).rgb, depth_m))["depth_m"][0]
    assert np.quantile(np.abs(prepared_m - truth_m)[clear], 0.99) < 0.001


@pytest.mark.parametrize("size", [(424, 240), (1272, 720), (159, 90)])
def test_unaligned_depth_is_seen_from_the_colour_camera_with_the_nearest_surface_in_front(size):
    directions = rays(BESIDE.scaled(size)) @ cv2.Rodrigues(np.array(BESIDE.turn_rad))[0].T
    frame = Frame(blank(640, 480).rgb, card_before_a_wall_m(directions, BESIDE.position_m))
    errors_m, clear = expected_depth_m()
    errors_m -= preparation(RGBD, depth_lens=BESIDE)(frame)["depth_m"][0]
    clear = cv2.erode(np.uint8(clear), np.ones((5, 5) if size[0] < 400 else (3, 3))) > 0
    clear[18:72, 36:50] = False  # The wall that the card hides from the depth camera.
    assert np.abs(errors_m[clear]).max() < 0.004
    assert np.abs(errors_m[clear]).mean() < 0.001


def test_a_real_unaligned_frame_agrees_with_opencvs_projection(real_data):
    folder = real_data / "depth-png-mm" / "tabletop-unaligned"
    raw = cv2.imread(str(folder / "depth_camera_image_200.png"), cv2.IMREAD_UNCHANGED)
    rgb, depth_m = cv2.imread(str(folder / "color_camera_image_200.png")), np.float32((raw < 65535) * raw / 1000)
    storage = cv2.FileStorage(str(folder / "depth_camera.yaml"), cv2.FILE_STORAGE_READ)
    pose = storage.getNode("camera2world_pose").mat()
    colour = Lens(size_px=(960, 540), focal_px=(698.128, 698.617), centre_px=(478.459, 274.426))
    place = {"position_m": pose[:3, 3].tolist(), "turn_rad": cv2.Rodrigues(pose[:3, :3])[0].ravel().tolist()}
    depth = DepthLens(size_px=(848, 480), focal_px=(425.773, 425.773), centre_px=(427.202, 237.662), **place)
    prepare = preparation(RGBD, colour, depth_lens=depth, focal_px=(140, 140))
    prepared = prepare(Frame(rgb, depth_m))

    points_m = cv2.transform((rays(depth) * depth_m[..., None])[depth_m > 0][None], pose[:3])[0]
    matrix = np.array([[140, 0, 66], [0, 140, 45.0], [0, 0, 1]])
    x, y = cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), matrix, None)[0][:, 0].round().astype(int).T
    inside = (x >= 0) & (x < 128) & (y >= 0) & (y < 96)
    assert np.median(np.abs(prepared["depth_m"][0, y[inside], x[inside]] - points_m[inside, 2])) < 0.0015

    # The orange bottle is found by its colour alone, and its depth must lie under it.
    blue, _, red = np.moveaxis(prepared["rgb"][0, 20:45].astype(int), 2, 0)
    bottle, near = red > 2 * blue + 40, prepared["depth_m"][0, 20:45] < 0.5
    bottle[:, :54] = near[:, :54] = bottle[:, 80:] = near[:, 80:] = False
    assert (bottle & near).sum() / (bottle | near).sum() > 0.85


@pytest.mark.parametrize(
    ("prepare", "frame", "message"),
    [
        (preparation(), blank(1280, 720), "a.png is 1280x720, but the camera was calibrated at 640x480"),
        (preparation(), blank(480, 640), "calibrated at 640x480"),
        (preparation(focal_px=(90, 90)), blank(640, 480), "more than the real lens sees"),
        (preparation(RGBD), blank(640, 480, (424, 240)), "its depth is 424x240.*--depth-lens"),
        (Preparation(image=RGBD), blank(640, 480, (320, 240)), "not aligned"),
        (preparation(RGBD, depth_lens=BESIDE), blank(640, 480, (640, 480)), "depth of a.png .* at 424x240"),
    ],
)
def test_frames_that_the_calibration_does_not_describe_are_refused(prepare, frame, message):
    with pytest.raises(InputError, match=message):
        prepare(frame)


@pytest.mark.parametrize("seed", range(6))
def test_the_widest_view_is_filled_and_a_wider_one_is_not(seed):
    rng = np.random.default_rng(seed)
    bending = {"distortion": (rng.uniform(-0.3, 0.2), 0.1, 0, 0), "centre_px": rng.normal((320, 240), 20).tolist()}
    lens = Lens(**dict(BARREL) | bending)
    image = ImageFormat(width=int(rng.integers(48, 200)), height=int(rng.integers(48, 200)))
    view = widest_view(lens, image)

    def overshoot_px(zoom):
        matrices = lens.matrix(), np.array(lens.distortion), None, view.matrix() @ np.diag([zoom, zoom, 1])
        x, y = cv2.initUndistortRectifyMap(*matrices, (image.width, image.height), cv2.CV_32F)
        return max(-x.min(), -y.min(), x.max() - 639, y.max() - 479)

    assert overshoot_px(1) < 0.6 < overshoot_px(0.99)


def test_a_calibrated_scene_still_takes_the_rigs_frames_as_they_are(scene):
    assert Preparation.for_scene(scene, "both") == Preparation(image=scene.image, flip="both")
    calibrated = scene.model_copy(update={"camera": scene.camera.model_copy(update={"lens": BARREL})})
    prepare = Preparation.model_validate_json(Preparation.for_scene(calibrated).model_dump_json())
    rgb = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
    np.testing.assert_array_equal(prepare(Frame(rgb, origin="rig"))["rgb"][0], rgb)
    with pytest.raises(InputError, match="calibrated at 640x480"):
        prepare(Frame(rgb))


def test_onnx_gives_the_same_images(tmp_path):
    prepare = preparation(RGBD, flip="both", depth_lens=BESIDE)

    class Graph(torch.nn.Module):
        def forward(self, rgb, depth_m):
            return tuple(prepare.tensors(rgb, depth_m).values())

    rgb = cv2.resize(np.random.default_rng(0).integers(256, size=(48, 64, 3), dtype=np.uint8), (640, 480))
    inputs = {"rgb": rgb[None], "depth_m": card_before_a_wall_m(rays(BESIDE))[None]}
    torch.onnx.export(Graph().eval(), tuple(map(torch.from_numpy, inputs.values())), "a.onnx", verbose=False)
    exported_rgb, exported_m = onnxruntime.InferenceSession("a.onnx").run(None, inputs)
    expected = prepare(Frame(rgb, inputs["depth_m"][0]))
    np.testing.assert_allclose(exported_rgb, expected["rgb"], atol=1)
    np.testing.assert_allclose(exported_m, expected["depth_m"], atol=1e-4)
