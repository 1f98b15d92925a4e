"""The kuka-cube photos as two fixed folds, each with a camera that is fitted on that fold alone."""

import shutil
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import tomlkit
from PIL import Image

import real2sim
from real2sim.sim.scenes import load_scene

EXAMPLE = Path(__file__).parent.parent / "examples" / "kuka_cube"
_PUBLISHED_CAMERA = {"position_m": [-1.75, 0, 1.62], "look_at_m": [-0.82, 0, 0.917], "up": [0, 0, 1]}
_PHOTO_MATRIX = np.array([[525, 0, 319.5], [0, 525, 239.5], [0, 0, 1]])
_CORNERS_M = np.array(list(product((-0.04, 0.04), repeat=3)))
_MOST_MISS_PX = 12


def folds(photos: Path) -> tuple[list[Path], list[Path]]:
    """Every other photo, by name."""
    paths = sorted(photos.glob("*.jpg"))
    return paths[::2], paths[1::2]


def label_m(photo: Path) -> np.ndarray:
    row, column = map(int, photo.stem.split("-"))
    return np.array([-0.5 - 0.15 * row, 0.61 - 0.15 * column, 0.93])


def corners_px(photo: Path, camera_to_world: np.ndarray) -> np.ndarray:
    """(9, 2): where a camera puts the labelled box's middle, and then its corners."""
    points_m = label_m(photo) + np.vstack([np.zeros(3), _CORNERS_M])
    rays = (points_m - camera_to_world[:3, 3]) @ camera_to_world[:3, :3] @ _PHOTO_MATRIX.T
    return rays[:, :2] / rays[:, 2:]


def box_misses_px(paths: list[Path], camera_to_world: np.ndarray, search_px: int = 80) -> np.ndarray:
    """(N, 2): the shift that lays each labelled box's outline on the edges that its photo alone has."""
    photos = np.array([np.array(Image.open(path)) for path in paths], np.float32)
    photos /= np.median(photos[:, 200:440], axis=(1, 2), keepdims=True)  # Exposure varies.
    empty, misses_px = np.median(photos, axis=0), []
    for path, rgb in zip(paths, photos, strict=True):
        outline = cv2.convexHull(np.rint(corners_px(path, camera_to_world)).astype(np.int32))
        drawn = cv2.polylines(np.zeros((480, 640), np.float32), [outline], True, 1, 3)
        ratio = cv2.GaussianBlur(np.log((rgb + 0.05) / (empty + 0.05)), (0, 0), 1.5)
        ratio -= 0.8 * ratio.mean(axis=2, keepdims=True)  # The box's shadow in the table's glare changes no hue.
        changed = np.linalg.norm(np.concatenate(np.gradient(ratio, axis=(0, 1)), axis=2), axis=2).clip(0, 0.03)
        overlap = cv2.matchTemplate(np.pad(changed, search_px), drawn, cv2.TM_CCORR)
        misses_px.append(np.subtract(cv2.minMaxLoc(overlap)[3], search_px))
    return np.array(misses_px)


def shuffled_copy(paths: list[Path], folder: Path) -> dict[str, Path]:
    """Copy photos under names that say nothing, and return what each was."""
    folder.mkdir(parents=True, exist_ok=True)
    order = np.random.default_rng(0).permutation(len(paths))
    names = {f"{number:02d}.jpg": paths[index] for number, index in enumerate(order)}
    for name, path in names.items():
        shutil.copyfile(path, folder / name)
    return names


def fitted_scene(paths: list[Path], folder: Path) -> Path:
    """The example's scene, with the published camera refined on these photos and their labels."""
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    scene, points = folder / "scene.toml", folder / "points.toml"
    settings = tomlkit.parse(scene.read_text())
    settings["camera"].update(_PUBLISHED_CAMERA)
    scene.write_text(tomlkit.dumps(settings))
    for _ in range(3):  # A better camera draws a better outline.
        camera_to_world = load_scene(scene).camera.camera_to_body()
        labels_m = np.array([label_m(path) for path in paths])
        seen_px = box_misses_px(paths, camera_to_world) + [corners_px(path, camera_to_world)[0] for path in paths]
        _, agrees = cv2.findHomography(labels_m[:, :2], seen_px, cv2.RANSAC, _MOST_MISS_PX)  # Glare can mislead.
        known = {
            paths[index].stem: {"pixel": seen_px[index].tolist(), "position_m": labels_m[index].tolist()}
            for index in np.flatnonzero(agrees)
        }
        points.write_text(tomlkit.dumps(known))
        real2sim.align(str(paths[0]), scene=str(scene), points=points, out=folder / "align.png")
    return scene
