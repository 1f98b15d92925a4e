"""Depth files, read into metres."""

from pathlib import Path

import numpy as np
import OpenEXR
from PIL import ImageOps

from real2sim.core.errors import InputError
from real2sim.frames.clip import require_few_pixels
from real2sim.frames.images import MILLIMETRE_M, SATURATED, is_deep_grey, open_image

ARRAY_SUFFIXES = (".npy", ".exr")  # These are never colour.
DEPTH_SUFFIXES = (*ARRAY_SUFFIXES, ".tiff", ".tif", ".pgm", ".png")  # Best first: a PNG beside an array is a preview.
_LEAST_SIDE = 16  # A smaller array beside an image is a pose or a camera matrix.


def to_metres(raw: np.ndarray, depth_scale_m: float | None) -> np.ndarray:
    """(H, W) float32, 0 = no reading. With no scale given, integers are millimetres and floats are metres."""
    scale_m = depth_scale_m or (1.0 if raw.dtype.kind == "f" else MILLIMETRE_M)
    raw = raw.astype(np.float64)
    return np.where(np.isfinite(raw) & (raw > 0) & (raw != SATURATED), raw * scale_m, 0).astype(np.float32)


def read_depth_image(name: str | Path, content: bytes | None = None) -> np.ndarray:
    """(H, W), as stored."""
    with open_image(name, content) as image:
        if not is_deep_grey(image):
            raise InputError(f"{name} is not 16-bit grey, as depth must be. Export it as uint16, or move it away.")
        return np.asarray(ImageOps.exif_transpose(image))


def _map_npy(path: Path) -> np.ndarray:
    try:
        raw = np.lib.format.open_memmap(path, "r").squeeze()  # Mapping never unpickles.
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated or no plain array ({error}). Save it with numpy.save.") from error
    if raw.ndim != 2 or raw.dtype.kind not in "uif" or raw.itemsize < 2:
        raise InputError(
            f"{path} holds {raw.dtype} of shape {raw.shape}. Save depth as one (H, W) array of uint16 or floats a file."
        )
    require_few_pixels(path, *raw.shape[::-1])
    return raw


def _read_exr(path: Path) -> np.ndarray:
    try:
        low, high = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
        require_few_pixels(path, *map(int, high - low + 1))
        channels = OpenEXR.File(str(path), separate_channels=True).channels()
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{path} is truncated or not an EXR file. Copy it again, or remove it.") from error
    # Renderers name the channel Z or LAYER.Depth.Z. Other programs repeat the depth in R, G and B.
    named = [name for name in channels if name == "Z" or "depth" in name.lower()]
    planes = [channels[name].pixels for name in named or channels if name.rpartition(".")[2] != "A"]
    if not planes or not all(np.array_equal(planes[0], other, equal_nan=True) for other in planes[1:]):
        raise InputError(f"Cannot tell which of the channels {', '.join(channels)} of {path} is depth. Name it Z.")
    return planes[0]


def read_depth_m(path: Path, depth_scale_m: float | None = None) -> np.ndarray:
    """(H, W) float32, 0 = no reading."""
    read = {".npy": _map_npy, ".exr": _read_exr}.get(path.suffix.lower(), read_depth_image)
    return to_metres(read(path), depth_scale_m)


def could_be_depth(path: Path) -> bool:
    """By its header, for a file whose name leaves the question open."""
    try:
        if path.suffix.lower() in ARRAY_SUFFIXES:
            return path.suffix.lower() == ".exr" or min(_map_npy(path).shape) >= _LEAST_SIDE
        with open_image(path) as image:
            return is_deep_grey(image)
    except (InputError, OSError):  # A damaged image is named later, when it is read as colour.
        return False
