"""ROS `Image` and `CompressedImage` messages as arrays."""

import re
import struct
from typing import Any

import cv2
import numpy as np

from real2sim.core.camera import ImageFormat
from real2sim.core.errors import InputError
from real2sim.frames import names
from real2sim.frames.clip import require_few_pixels
from real2sim.frames.depth import read_depth_image, to_metres
from real2sim.frames.images import read_rgb
from real2sim.frames.streams import Kind

# Encoding: the type of a value, values a pixel, and the conversion to RGB.
_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    f"{layout}{bits}": (f"u{bits // 8}", channels, conversion)
    for bits in (8, 16)
    for layout, channels, conversion in (
        ("rgb", 3, None),
        ("bgr", 3, cv2.COLOR_BGR2RGB),
        ("rgba", 4, cv2.COLOR_RGBA2RGB),
        ("bgra", 4, cv2.COLOR_BGRA2RGB),
        ("mono", 1, cv2.COLOR_GRAY2RGB),
        *((f"bayer_{p}", 1, getattr(cv2, f"COLOR_Bayer{p.upper()}2RGB")) for p in ("rggb", "bggr", "gbrg", "grbg")),
    )
}
_ENCODINGS |= {"uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY), "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2)}
_ENCODINGS |= {"32fc1": ("f4", 1, None), "64fc1": ("f8", 1, None)}
_ALIASES = {
    "8uc1": "mono8",
    "16uc1": "mono16",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
_DEPTH_HEADER = struct.Struct("<iff")


def _is_raw(message: Any) -> bool:
    return hasattr(message, "encoding")


def _encoding(message: Any) -> str:
    """Of the camera's own image, which a compressed message names before a semicolon."""
    return (message.encoding if _is_raw(message) else message.format.partition(";")[0]).strip().lower()


def kind_of(topic: str, message: Any) -> Kind:
    encoding = _encoding(message)
    if not _is_raw(message) and "compressedDepth" in message.format:
        return "depth"
    if encoding in ("16uc1", "32fc1", "64fc1"):
        return "grey" if {"ir", "infra", "infrared"} & set(names.words(topic)) and "depth" not in topic else "depth"
    if encoding in ("mono16", "png") and names.says_depth(topic) and (_is_raw(message) or not names.says_colour(topic)):
        return "depth"
    return "grey" if encoding.startswith(("mono", "8uc1")) else "colour"


def _pixels(name: str, message: Any) -> tuple[np.ndarray, int | None]:
    """(H, W, C) in this machine's byte order, and its conversion to RGB."""
    encoding = _ALIASES.get(_encoding(message), _encoding(message))
    if encoding not in _ENCODINGS:
        raise InputError(f"{name} has the encoding '{message.encoding}'. Record one of: {' '.join(_ENCODINGS)}.")
    code, channels, conversion = _ENCODINGS[encoding]
    stored = np.dtype(code).newbyteorder(">" if message.is_bigendian else "<")
    row_bytes = message.width * channels * stored.itemsize
    require_few_pixels(name, message.width, message.height)
    if not 0 < row_bytes <= message.step or not 0 < message.height * message.step <= len(message.data):
        raise InputError(
            f"{name} is damaged: {len(message.data)} bytes in rows of {message.step} are not "
            f"{message.width}x{message.height} pixels of {message.encoding}. Check the driver, and record again."
        )
    rows = message.data[: message.height * message.step].reshape(message.height, -1)[:, :row_bytes]
    return np.ascontiguousarray(rows).view(stored).astype(code).reshape(message.height, -1, channels), conversion


def message_rgb(name: str, message: Any, needed: ImageFormat | None) -> np.ndarray:
    """(H, W, 3) uint8."""
    if _is_raw(message):
        pixels, conversion = _pixels(name, message)
        pixels = (pixels >> 8).astype(np.uint8) if pixels.itemsize == 2 else pixels
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    if (encoding := _encoding(message)).startswith("bayer") and encoding in _ENCODINGS:  # The mosaic, as a grey image.
        return cv2.cvtColor(read_rgb(name, message.data.tobytes())[..., 0], _ENCODINGS[encoding][2] or 0)
    rgb = read_rgb(name, message.data.tobytes(), needed)
    # The format ends with the order given to OpenCV's encoder, which takes any order for BGR.
    return rgb[..., ::-1].copy() if re.search(r"compressed rgb", message.format) else rgb


def _decode_rvl(name: str, content: bytes) -> np.ndarray:
    """Wilson's RVL: runs of zeros and of differences, each number in nibbles of three bits and a 'more' bit."""
    width, height = struct.unpack_from("<II", content)
    require_few_pixels(name, width, height)
    packed = np.frombuffer(content, "<u4", (len(content) - 8) // 4, 8)
    nibbles = (packed[:, None] >> np.arange(28, -1, -4) & 15).ravel()
    starts = np.flatnonzero(np.r_[True, nibbles[:-1] < 8])
    places = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
    numbers = np.add.reduceat((nibbles & 7) << 3 * places, starts)
    differences = (numbers >> 1) ^ -(numbers & 1)
    steps, valid, pixel, at = np.zeros(width * height, np.int64), np.zeros(width * height, bool), 0, 0
    while pixel < len(steps):
        start, count = pixel + int(numbers[at]), int(numbers[at + 1])
        pixel, at = start + count, at + 2 + count
        steps[start:pixel], valid[start:pixel] = differences[at - count : at], True
    return (steps.cumsum() * valid).astype(np.uint16).reshape(height, width)


def message_depth_m(name: str, message: Any, depth_scale_m: float | None) -> np.ndarray:
    """(H, W) float32, 0 = no reading."""
    if _is_raw(message):
        return to_metres(_pixels(name, message)[0][..., 0], depth_scale_m)
    content = message.data.tobytes()
    if "compressedDepth" not in message.format:
        return to_metres(read_depth_image(name, content), depth_scale_m)
    try:
        _, quantum, offset = _DEPTH_HEADER.unpack_from(content)
        raw = (_decode_rvl if "rvl" in message.format else read_depth_image)(name, content[_DEPTH_HEADER.size :])
    except (struct.error, IndexError, ValueError) as error:
        raise InputError(f"{name} is truncated depth. Check the driver, and record again.") from error
    if _encoding(message) == "32fc1":  # Floats are stored as quantised inverse depth.
        raw = np.divide(quantum, raw - offset, out=np.zeros(raw.shape), where=raw > 0)
    return to_metres(raw, depth_scale_m)
