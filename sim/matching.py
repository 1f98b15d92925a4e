"""What every fit of renders to real frames needs: which detail to compare, and steps that share a camera."""

import cv2
import numpy as np

LEVELS_PER_PIXEL_OF_DEPTH = 6  # A step in depth as long as a pixel is wide counts as so many grey levels.


def band_pass(image: np.ndarray, scale: int) -> np.ndarray:
    """A flat band-pass of an (H, W, C) image. It keeps detail of about `scale` pixels, and drops soft shadows."""
    if scale > 1:
        image = cv2.resize(image, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (5, 5), 1)
    return (image - cv2.blur(image, (5, 5))).ravel()


def shared_steps(curvature: np.ndarray, pull: np.ndarray, own: int) -> np.ndarray:
    """Newton steps (N, K) whose columns from `own` on are the same for all frames, by the Schur complement."""
    inverse, coupling = np.linalg.inv(curvature[:, :own, :own]), curvature[:, :own, own:]
    carried = coupling.transpose(0, 2, 1) @ inverse
    shared = np.linalg.solve(
        (curvature[:, own:, own:] - carried @ coupling).sum(axis=0),
        (pull[:, own:] - (carried @ pull[:, :own, None])[..., 0]).sum(axis=0),
    )
    steps = (inverse @ (pull[:, :own] - coupling @ shared)[..., None])[..., 0]
    return np.hstack([steps, np.tile(shared, (len(steps), 1))])
