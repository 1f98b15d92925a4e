"""Between a lens's pixels and rays, and which pinhole images a lens can fill. A ray is (x, y) at z = 1."""

import cv2
import numpy as np

from real2sim.core.camera import CameraModel, ImageFormat, Lens
from real2sim.core.errors import InputError

_UNTIL_EXACT = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6  # OpenCV's 5 rounds leave pixels of error.


def to_pixels(lens: Lens, rays: np.ndarray) -> np.ndarray:
    """(..., 2) rays to (..., 2) pixels."""
    points, zero = cv2.convertPointsToHomogeneous(rays.reshape(-1, 2)).astype(float), np.zeros(3)
    project = cv2.fisheye.projectPoints if lens.fisheye else cv2.projectPoints
    return project(points, zero, zero, lens.matrix(), np.array(lens.distortion))[0].reshape(rays.shape)


def to_rays(lens: Lens, pixels: np.ndarray) -> np.ndarray:
    """(..., 2) pixels to (..., 2) rays."""
    points, matrix, distortion = pixels.reshape(-1, 1, 2).astype(float), lens.matrix(), np.array(lens.distortion)
    if lens.fisheye:
        return cv2.fisheye.undistortPoints(points, matrix, distortion).reshape(pixels.shape)
    return cv2.undistortPointsIter(points, matrix, distortion, np.eye(3), np.eye(3), _UNTIL_EXACT).reshape(pixels.shape)


def pixel_rays(lens: Lens, stride: int = 1) -> np.ndarray:
    """(H, W, 2): the ray of every `stride`th pixel."""
    return to_rays(lens, np.dstack(np.meshgrid(*(np.arange(0, side, stride) for side in lens.size_px))))


def pinhole(camera: CameraModel, image: ImageFormat) -> Lens:
    """The prepared image, as a lens with no distortion. Its centre may lie outside it."""
    fx, fy, cx, cy = camera.intrinsics_px(image).tolist()
    return Lens.model_construct(size_px=(image.width, image.height), focal_px=(fx, fy), centre_px=(cx, cy))


def covers(lens: Lens, view: Lens) -> bool:
    """Whether the lens's picture holds all of the pinhole `view`."""
    view_px = np.dstack(np.meshgrid(*(np.linspace(0, side - 1, 33) for side in view.size_px)))
    pixels = to_pixels(lens, to_rays(view, view_px))
    # Far from where it was fitted, a distortion polynomial turns round and leads back into the picture.
    folds = (np.diff(pixels[..., 0], axis=1) <= 0).any() or (np.diff(pixels[..., 1], axis=0) <= 0).any()
    return not folds and bool((pixels >= -0.5).all() and (pixels <= np.subtract(lens.size_px, 0.5)).all())


def require_cover(lens: Lens, view: Lens) -> None:
    if not covers(lens, view):
        raise InputError(
            "The scene's camera.focal_px and centre_px take in more than the real lens sees. Raise focal_px, or let "
            "`real2sim calibrate` set both."
        )


def widest_view(lens: Lens, image: ImageFormat) -> Lens:
    """The widest pinhole with square pixels that the lens fills, around the middle of its picture."""
    size_px = image.width, image.height
    middle_ray = to_rays(lens, np.subtract(lens.size_px, 1) / 2)

    def view(focal_px: float) -> Lens:
        centre_px = np.subtract(size_px, 1) / 2 - focal_px * middle_ray
        return Lens.model_construct(size_px=size_px, focal_px=(focal_px, focal_px), centre_px=(*centre_px.tolist(),))

    # No wider than 110 degrees: beyond that, a fisheye's pinhole would spend most of its pixels on the rim.
    too_wide_px, enough_px = 0.35 * max(size_px), 1000.0 * max(size_px)
    while enough_px - too_wide_px > 0.01:
        focal_px = (too_wide_px + enough_px) / 2
        too_wide_px, enough_px = (too_wide_px, focal_px) if covers(lens, view(focal_px)) else (focal_px, enough_px)
    return view(round(enough_px + 0.1, 1))
