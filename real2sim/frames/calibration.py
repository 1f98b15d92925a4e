"""Calibration files: ROS's, OpenCV's, dumped CameraInfo messages, and bare camera matrices."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from real2sim.core.camera import Lens
from real2sim.core.errors import InputError
from real2sim.core.schema import parse_settings

CALIBRATION_SUFFIXES = {".yaml", ".yml", ".json", ".xml", ".txt"}

# OpenCV leaves the names to whoever writes the file. They are compared in lower case and without underscores.
_MATRIX = "camera_matrix", "k", "mtx", "intrinsic_matrix"
_DISTORTION = "distortion_coefficients", "d", "dist", "dist_coeffs", "dist_coeff", "distortion"
_PINHOLE = ("fx", "f_u"), ("fy", "f_v"), ("cx", "pp_x"), ("cy", "pp_y")
_SIZE = ("image_width", "width", "xres"), ("image_height", "height", "yres")
_IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "": False, "equidistant": True, "fisheye": True}


@dataclass(frozen=True)
class Calibration:
    lens: Lens
    rms_px: float | None = None  # The reprojection error, if it is known.
    camera_to_world: np.ndarray | None = None  # (4, 4), in whichever world the file means.


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


class _Loader(yaml.BaseLoader):
    """Builds only strings, lists and dicts, so that OpenCV's tags pass and no tag can run code."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"it has `{repeated[0]}` twice")
        return super().construct_mapping(node, deep)


def _from_xml(element: ElementTree.Element) -> Any:
    return {child.tag: _from_xml(child) for child in element} or (element.text or "").strip()


def _from_yaml(text: str) -> Any:
    text = re.sub(r"(?m)^%YAML.*", "", text).expandtabs()  # OpenCV's first line is not valid YAML.
    try:
        return next(yaml.load_all(text, _Loader), "")  # Of the messages that `ros2 topic echo` lists, the first.
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not valid YAML: {error.problem}. Look for tabs or stray text") from error


def _parse(path: Path) -> dict[str, Any]:
    text = unicodedata.normalize("NFKC", path.read_text(encoding="utf-8-sig"))  # Pasted text has no-break spaces.
    if not (values := _from_xml(ElementTree.fromstring(text)) if path.suffix.lower() == ".xml" else _from_yaml(text)):
        raise ValueError("it is empty")
    if not isinstance(values, dict):
        values = {"camera_matrix": values}
    if isinstance(values.get("intrinsics"), dict):
        values |= values.pop("intrinsics")
    return {_plain(key): value for key, value in values.items()}


def _numbers(values: dict[str, Any], names: tuple[str, ...], count: int | None = None) -> np.ndarray | None:
    """The flat numbers under whichever of the names the file uses."""
    if not (name := next((name for name in names if _plain(name) in values), None)):
        return None
    value = values[_plain(name)]
    value = value.get("data", "") if isinstance(value, dict) else value
    try:
        numbers = np.array(value.split() if isinstance(value, str) else value, float).ravel()
    except (ValueError, TypeError) as error:
        raise ValueError(f"`{name}` must hold only numbers, written like 535.9 ({error})") from error
    if count not in (None, len(numbers)) or not np.isfinite(numbers).all():
        raise ValueError(
            f"`{name}` must hold {count or 'only'} finite number{'s' * (count != 1)}, but holds {numbers.tolist()}"
        )
    return numbers


def _number(values: dict[str, Any], *names: str) -> float | None:
    numbers = _numbers(values, names, 1)
    return None if numbers is None else numbers.item()


def _pinhole_px(values: dict[str, Any]) -> list[float | None]:
    """fx, fy, cx, cy."""
    if (matrix := _numbers(values, _MATRIX, 9)) is None:
        if None in (pinhole_px := [_number(values, *names) for names in _PINHOLE]):
            raise ValueError("it has neither `camera_matrix`, nor `k`, nor all of `fx`, `fy`, `cx` and `cy`")
        return pinhole_px
    if not matrix.any():
        raise ValueError("its camera matrix is all zeros, which is how ROS marks an uncalibrated camera")
    if not np.allclose(matrix[[1, 3, 6, 7, 8]], [0, 0, 0, 0, 1], atol=1e-3):
        raise ValueError(f"its camera matrix must read fx 0 cx, 0 fy cy, 0 0 1, but is {matrix.tolist()}")
    return matrix[[0, 4, 2, 5]].tolist()


def _lens_settings(values: dict[str, Any], size_px: tuple[int, int] | None) -> dict[str, Any]:
    fx, fy, cx, cy = _pinhole_px(values)
    own_size_px = tuple(_number(values, *names) for names in _SIZE)
    if None in own_size_px and not size_px:
        raise ValueError("it has no `image_width` and `image_height`, which --size can give for a colour camera")
    if None not in own_size_px and size_px and tuple(size_px) != own_size_px:
        raise ValueError(f"it is for pictures of {own_size_px}, which is not what --size says")
    crop_px = _number(values["roi"], "width") if isinstance(values.get("roi"), dict) else None
    if crop_px not in (None, 0, own_size_px[0]):
        raise ValueError("its `roi` crops the picture, and only whole pictures can be used")
    model = str(values.get("distortionmodel", "fisheye" if _number(values, "fisheye_model") else "")).strip().lower()
    if model not in _IS_FISHEYE:
        raise ValueError(f"its distortion_model '{model}' is none of {', '.join(filter(None, _IS_FISHEYE))}")
    distortion = _numbers(values, _DISTORTION)
    # Under a name that is not known, distortion would be dropped with no sign of it.
    if distortion is None and (unread := [key for key in values if "dist" in key or key == "k1"]):
        raise ValueError(f"it has `{unread[0]}`, but no list named `distortion_coefficients`")
    lens = {"size_px": size_px or own_size_px, "focal_px": (fx, fy), "centre_px": (cx, cy)}
    bending = {} if distortion is None or not len(distortion) else {"distortion": distortion.tolist()}
    return lens | bending | {"fisheye": _IS_FISHEYE[model]}


def _camera_to_world(values: dict[str, Any]) -> np.ndarray | None:
    if (pose := _numbers(values, ("tf_world_to_camera",), 16)) is not None:
        return np.linalg.inv(pose.reshape(4, 4))
    pose = _numbers(values, ("camera2world_pose",), 16)
    return None if pose is None else pose.reshape(4, 4)


def read_calibration(path: Path, size_px: tuple[int, int] | None = None) -> Calibration:
    """`size_px`, width and height, is for a file that does not state them."""
    try:
        values = _parse(path)
        lens = parse_settings(Lens, _lens_settings(values, size_px), path)
        return Calibration(lens, _number(values, "avg_reprojection_error", "rms"), _camera_to_world(values))
    except (OSError, ValueError, yaml.YAMLError, ElementTree.ParseError) as error:
        raise InputError(
            f"Cannot read a calibration from {path}: {error}. Correct that, or export the file again from ROS or "
            "OpenCV, as UTF-8 text."
        ) from error
