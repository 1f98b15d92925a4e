"""Calibration boards, and finding them in photos.

A board's frame has its origin in the middle of the pattern. Seen from the front, x points right, y up and z at the
viewer. A chessboard is the right way up with its columns across and a black square at the top left.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from real2sim.core.devices import Frame
from real2sim.core.errors import InputError, require_positive
from real2sim.core.progress import say

_SEARCH_SIDE_PX = 1280  # Larger photos are searched scaled down, which is faster and finds more.
_SMALLEST_SIDE_PX = 32  # OpenCV's search fails on icons.
_FEWEST_CORNERS = 8


@dataclass(frozen=True)
class View:
    """A board in one photo. points_m: (N, 3) corners in the board's frame. pixels: (N, 2) where they are seen."""

    name: str
    size_px: tuple[int, int]
    points_m: np.ndarray
    pixels: np.ndarray


@dataclass(frozen=True)
class Board:
    squares: tuple[int, int]  # Across, down.
    square_m: float
    marker_m: float | None = None  # None: a plain chessboard.
    dictionary: str = "6X6_250"

    @classmethod
    def from_flags(cls, board: str, square_m: float, marker_m: float | None, dictionary: str) -> Self:
        """`board` counts as OpenCV does: a chessboard's inner corners, but a ChArUco board's squares."""
        require_positive(square=square_m, marker=marker_m)
        counts = re.fullmatch(r"(\d\d?)\s*[xX\u00d7]\s*(\d\d?)", board.strip())
        if not counts or min(int(counts[1]), int(counts[2])) < 3:
            raise InputError(f"--board must be two counts from 3 to 99, such as 9x6, but is '{board}'.")
        if square_m >= 0.5:
            raise InputError(f"--square is in metres, but is {square_m:g}. For millimetres, write {square_m / 1000:g}.")
        across, down = (int(count) + (marker_m is None) for count in counts.groups())
        dictionary = dictionary.upper().removeprefix("DICT_")
        if marker_m is not None:
            if marker_m >= square_m:
                raise InputError(f"--marker must be smaller than --square, in metres, but is {marker_m:g}.")
            if not hasattr(cv2.aruco, f"DICT_{dictionary}"):
                raise InputError(f"OpenCV has no ArUco dictionary '{dictionary}'. Give one such as 4X4_50 or 6X6_250.")
            if across * down // 2 > len(_markers(dictionary).bytesList):
                raise InputError(f"{dictionary} has too few markers for a {board} board. Give a larger --dictionary.")
        return cls((across, down), square_m, marker_m, dictionary)

    def __str__(self) -> str:
        """As the flags that describe it."""
        across, down = (count - (self.marker_m is None) for count in self.squares)
        markers = f" --marker {self.marker_m:g} --dictionary {self.dictionary}" if self.marker_m else ""
        return f"--board {across}x{down} --square {self.square_m:g}{markers}"

    def require_one_way_up(self) -> None:
        if self.marker_m is None and sum(self.squares) % 2 == 0:
            raise InputError(
                f"The chessboard {self} looks the same turned by half, so it cannot give a pose. Use one with an odd "
                "and an even count, such as 9x6, or a ChArUco board."
            )

    def picture(self, square_px: int) -> np.ndarray:
        """(H, W) uint8, with no margin."""
        across, down = self.squares
        if self.marker_m:
            return self._charuco().generateImage((across * square_px, down * square_px))
        shades = (255 * (np.indices((down, across)).sum(axis=0) % 2)).astype(np.uint8)
        return shades.repeat(square_px, axis=0).repeat(square_px, axis=1)

    def find_in(self, frames: Iterable[Frame]) -> list[View]:
        """Photos without the board are named and passed over."""
        views: list[View] = []
        missed = []
        for frame in frames:
            if not (view := self._find(frame)):
                missed.append(frame.name)
            elif views and view.size_px != views[0].size_px:
                raise InputError(
                    f"{view.name} is {view.size_px[0]}x{view.size_px[1]}, unlike {views[0].name}. Give photos from one "
                    "camera, at one resolution and the same way up."
                )
            else:
                views.append(view)
        if not views:
            raise InputError(
                f"No photo shows the board {self}. For a chessboard, count the inner corners, where four squares "
                "meet, and keep it whole in the picture. For ChArUco, count squares and give --marker and --dictionary."
            )
        if missed:
            say(f"Found no board in {len(missed)} of the photos: {', '.join(missed[:5])}{', ...' * (len(missed) > 5)}")
        return views

    def _find(self, frame: Frame) -> View | None:
        if min(frame.rgb.shape[:2]) < _SMALLEST_SIDE_PX:
            return None
        grey = cv2.cvtColor(frame.rgb, cv2.COLOR_RGB2GRAY)
        indices, pixels = self._charuco_corners(grey) if self.marker_m else self._chessboard_corners(grey)
        cells = np.stack(np.divmod(indices, self.squares[0] - 1)[::-1], axis=1)
        if len(cells) < _FEWEST_CORNERS or np.linalg.matrix_rank(cells - cells[0]) < 2:  # A line fixes no plane.
            return None
        flat_m = (cells + 1 - np.divide(self.squares, 2)) * [self.square_m, -self.square_m]
        return View(frame.name, (grey.shape[1], grey.shape[0]), np.pad(flat_m, ((0, 0), (0, 1))), pixels.astype(float))

    def _charuco(self, *, legacy: bool = False) -> cv2.aruco.CharucoBoard:
        board = cv2.aruco.CharucoBoard(self.squares, self.square_m, self.marker_m or 0, _markers(self.dictionary))
        board.setLegacyPattern(legacy)
        return board

    def _charuco_corners(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Before OpenCV 4.6, boards with an even number of rows began with a white square. Many are still about.
        for legacy in (False, True)[: 2 - self.squares[1] % 2]:
            pixels, indices, _, _ = cv2.aruco.CharucoDetector(self._charuco(legacy=legacy)).detectBoard(grey)
            if indices is not None and len(indices) >= _FEWEST_CORNERS:
                return indices.ravel(), pixels.reshape(-1, 2)
        return np.zeros(0, int), np.zeros((0, 2))

    def _chessboard_corners(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns, rows = self.squares[0] - 1, self.squares[1] - 1
        scale = min(1.0, _SEARCH_SIDE_PX / max(grey.shape))
        small = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        flags = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK
        found, corners = cv2.findChessboardCorners(small, (columns, rows), flags=flags)
        if not found:
            return np.zeros(0, int), np.zeros((0, 2))
        corners = ((corners + 0.5) / scale - 0.5).astype(np.float32)
        spacing_px = min(
            np.linalg.norm(np.diff(corners.reshape(rows, columns, 2), axis=a), axis=2).min() for a in (0, 1)
        )
        reach_px = max(2, int(spacing_px / 3))  # A wider window would take in the next corner's edges.
        until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 0.001
        grid = cv2.cornerSubPix(grey, corners, (reach_px, reach_px), (-1, -1), until).reshape(rows, columns, 2)
        return np.arange(rows * columns), _upright(grid, grey).reshape(-1, 2)


def _markers(dictionary: str) -> cv2.aruco.Dictionary:
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{dictionary}"))


def _upright(grid: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """(rows, columns, 2) corners in the printed order. OpenCV does not promise at which end it starts."""
    if np.linalg.det([grid[0, -1] - grid[0, 0], grid[-1, 0] - grid[0, 0]]) < 0:
        grid = grid[::-1]
    x_px, y_px = np.moveaxis((grid[:-1, :-1] + grid[1:, 1:]) / 2, 2, 0).round().astype(int)
    shades, should_be_white = grey[y_px, x_px], np.indices(x_px.shape).sum(axis=0) % 2 == 1
    return grid if shades[should_be_white].mean() > shades[~should_be_white].mean() else grid[::-1, ::-1]
