"""Still images and their depth, read and written."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
DEPTH_ENDING = "_depth.png"
MILLIMETRE_M = 0.001
_SATURATED = 65535  # Some sensors write this, not 0, where they have no reading.


def depth_path(image_path: Path) -> Path:
    return image_path.with_name(image_path.stem + DEPTH_ENDING)


def _open_upright(path: Path) -> Image.Image:
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path) as image,
        ):
            return ImageOps.exif_transpose(image)
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise InputError(f"{path} has over {Image.MAX_IMAGE_PIXELS} pixels. Scale it down first.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"{path} is truncated or not an image ({error}). Copy it again, or remove it.") from error


def _is_16_bit(image: Image.Image) -> bool:
    return image.mode.startswith("I")


def read_rgb(path: Path) -> np.ndarray:
    """(H, W, 3) uint8, turned as its EXIF tag says."""
    image = _open_upright(path)
    if _is_16_bit(image):  # Pillow would clip these to 255, not scale them.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.array(image.convert("RGBA").convert("RGB") if image.mode == "P" else image.convert("RGB"))


def read_depth_m(path: Path, depth_scale_m: float) -> np.ndarray:
    """(H, W) float32, 0 = no reading."""
    image = _open_upright(path)
    if not _is_16_bit(image):
        raise InputError(f"{path} is not 16-bit grey, as depth must be. Export it again as uint16, or move it away.")
    raw = np.asarray(image)
    return np.where(raw == _SATURATED, 0, raw * depth_scale_m).astype(np.float32)


def read_frame(path: Path, depth_scale_m: float) -> Frame:
    """An image, with the depth file beside it if there is one."""
    rgb = read_rgb(path)
    depth_m = read_depth_m(depth_path(path), depth_scale_m) if depth_path(path).exists() else None
    if depth_m is not None and depth_m.shape != rgb.shape[:2]:
        raise InputError(f"{depth_path(path)} differs in size from {path.name}. Align depth to colour before saving.")
    return Frame(rgb, depth_m, str(path))


def write_frame(path: Path, frame: Frame, depth_scale_m: float = MILLIMETRE_M) -> None:
    """As PNG. Depth too far for 16 bits becomes 'no reading'."""
    Image.fromarray(frame.rgb).save(path, compress_level=1)
    if frame.depth_m is not None:
        raw = np.minimum(np.round(frame.depth_m / depth_scale_m), _SATURATED).astype(np.uint16)
        Image.fromarray(raw).save(depth_path(path), compress_level=1)
