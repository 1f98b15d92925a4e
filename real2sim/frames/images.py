"""Still images, read and written."""

import functools
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from real2sim.core.camera import ImageFormat
from real2sim.core.crop import middle_window_px
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames.clip import MOST_PIXELS, require_few_pixels

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif", ".ppm", ".pgm"}
MILLIMETRE_M = 0.001
FINE_DEPTH_SCALE_M = 0.0001  # Of the depth that we store or send. 16 bits of it reach 6.55 m.
SATURATED = 65535  # Some sensors write this, not 0, where they have no reading.
# A file's content picks the decoder, so a wrong ending does no harm. Some others of Pillow's start outside programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP", "AVIF", "HEIF")
_OVERSAMPLING = 2  # With fewer pixels to spare, training frames would be softer than those that the live loop prepares.
_MOST_SHIFT_PX = 0.05  # Of the prepared image, against the live loop's.
# Despite their names these only reduce, and leave colour to another flag.
_REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}


@functools.cache
def _set_up_pillow() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Such an image is refused with our own message.


@contextmanager
def open_image(name: str | Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """The file `name`, or `content` under that name. Only its header is read until its pixels are used."""
    _set_up_pillow()
    try:
        with Image.open(name if content is None else BytesIO(content), formats=_FORMATS) as image:
            require_few_pixels(name, *image.size)
            yield image
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is over the limit of {MOST_PIXELS:,} pixels. Scale it down first.") from error
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(f"Cannot open {name}: {error.strerror}. Check its path and its permissions.") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        raise InputError(f"{name} is truncated or not an image ({error}). Copy it again, or remove it.") from error


def is_deep_grey(image: Image.Image) -> bool:
    """One channel of 16 bits or more."""
    return image.mode.startswith(("I", "F"))


def _reduction(width: int, height: int, needed: ImageFormat) -> int:
    """The largest factor that leaves pixels to spare, and the prepared image where it was."""
    spare = min(width, height) / max(needed.width, needed.height)

    def keeps_the_window(width: int, height: int, factor: int) -> bool:
        whole, reduced = (middle_window_px(width // by, height // by, needed) for by in (1, factor))
        return all(
            abs(edge - factor * same) <= _MOST_SHIFT_PX * spare for edge, same in zip(whole, reduced, strict=True)
        )

    for factor in (8, 4, 2):
        # A part block at the edge would move the image's centre. The picture may yet be turned on its side.
        fits = factor * _OVERSAMPLING <= spare and width % factor == height % factor == 0
        if fits and keeps_the_window(width, height, factor) and keeps_the_window(height, width, factor):
            return factor
    return 1


def read_rgb(name: str | Path, content: bytes | None = None, needed: ImageFormat | None = None) -> np.ndarray:
    """(H, W, 3) uint8, turned as its EXIF tag says. A JPEG much larger than `needed` is decoded at 1/2, 1/4 or 1/8."""
    with open_image(name, content) as image:
        if isinstance(image, JpegImageFile) and image.mode != "CMYK":
            # OpenCV gives the same pixels, without Pillow's copies, which take longer than decoding and hold the GIL.
            encoded = np.fromfile(name, np.uint8) if content is None else np.frombuffer(content, np.uint8)
            flags = cv2.IMREAD_COLOR_RGB | _REDUCED[_reduction(*image.size, needed) if needed else 1]
            if (rgb := cv2.imdecode(encoded, flags)) is not None:  # Or else Pillow says what is wrong.
                return rgb
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode == "F":
            raise InputError(f"{name} holds floats, as depth does. Put 'depth' in its name, or save it with 8 bits.")
        if is_deep_grey(image):  # Pillow would clip these to 255, not scale them.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode == "P":
            image = image.convert("RGBA")
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def depth_units(depth_m: np.ndarray, depth_scale_m: float = FINE_DEPTH_SCALE_M) -> np.ndarray:
    """As uint16. Depth too far for 16 bits becomes 'no reading'."""
    units = np.round(depth_m / depth_scale_m)
    return np.where(units < SATURATED, units, 0).astype(np.uint16)


def png_bytes(picture: np.ndarray) -> bytes:
    """Of RGB or of 16-bit grey. OpenCV's encoder is faster than Pillow's, and lets other threads run."""
    return cv2.imencode(".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture)[1].tobytes()


def write_frame(path: Path, frame: Frame, depth_scale_m: float = MILLIMETRE_M) -> list[Path]:
    """As PNG, with NAME_depth.png beside it. Returns the files, colour first."""
    pictures = {path: frame.rgb}
    if frame.depth_m is not None:
        pictures[path.with_name(f"{path.stem}_depth.png")] = depth_units(frame.depth_m, depth_scale_m)
    for file, picture in pictures.items():
        file.write_bytes(png_bytes(picture))
    return list(pictures)
