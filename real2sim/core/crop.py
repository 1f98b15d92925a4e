"""Which part of a frame becomes the image, when no lens is calibrated."""

from real2sim.core.camera import ImageFormat


def middle_window_px(width: int, height: int, image: ImageFormat) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the largest window of the image's shape, in the middle of a frame."""
    scale = min(height / image.height, width / image.width)
    rows, columns = max(1, round(image.height * scale)), max(1, round(image.width * scale))
    top, left = (height - rows) // 2, (width - columns) // 2
    return left, top, left + columns, top + rows
