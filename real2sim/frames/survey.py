"""Figures and warnings about any number of frames, gathered in constant memory."""

from collections import Counter
from typing import Any

import cv2
import numpy as np

from real2sim.core.devices import Frame

ENOUGH_FRAMES = 100
LIKELY_DEPTH_M = (0.01, 4.0)  # The median distance of a work cell from its camera.
_THUMBNAIL = (16, 16)
_SAME_WITHIN = 12  # Of 255, in every cell of the thumbnail. A mean would hide a small part that moves.
_REMEMBERED = 256  # Distinct frames that a new one is compared with.


class _Median:
    """Of positive float32 values, to 1 part in 4,000. Their bits sort as they do, so the top ones make the bins."""

    _DROPPED_BITS = 11

    def __init__(self) -> None:
        self._counts, self._sums = np.zeros((2, 1 << (31 - self._DROPPED_BITS)))

    def add(self, values: np.ndarray) -> None:
        if len(values):
            bins = values.view(np.int32) >> self._DROPPED_BITS
            used = slice(bins.min(), bins.max() + 1)
            self._counts[used] += np.bincount(bins - used.start)
            self._sums[used] += np.bincount(bins - used.start, values)

    def value(self) -> float | None:
        below = self._counts.cumsum()
        middle = np.searchsorted(below, [(below[-1] + 1) // 2, below[-1] // 2 + 1])
        return float(f"{np.mean(self._sums[middle] / self._counts[middle]):.6g}") if below[-1] else None


class Survey:
    def __init__(self) -> None:
        self.frames = self._distinct = self._depth_frames = self._depth_pixels = self._readings = 0
        self._sizes: Counter[tuple[int, int]] = Counter()
        self._rgb_sum = np.zeros(3)
        self._thumbnails = np.zeros((_REMEMBERED, _THUMBNAIL[0] * _THUMBNAIL[1] * 3), np.int16)
        self._median = _Median()
        self._duplicate = self._unaligned = self._without_depth = ""  # The first example of each.

    def add(self, frame: Frame) -> None:
        height, width = frame.rgb.shape[:2]
        self.frames += 1
        self._sizes[width, height] += 1
        self._rgb_sum += cv2.mean(frame.rgb)[:3]
        step = max(1, min(height, width) // 128)
        thumbnail = cv2.resize(frame.rgb[::step, ::step], _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()
        if (np.abs(self._thumbnails[: self._distinct] - thumbnail).max(axis=1) <= _SAME_WITHIN).any():
            self._duplicate = self._duplicate or frame.name
        else:
            self._thumbnails[self._distinct % _REMEMBERED] = thumbnail
            self._distinct += 1
        if frame.depth_m is None:
            self._without_depth = self._without_depth or frame.name
            return
        readings_m = frame.depth_m[frame.depth_m > 0]
        self._median.add(readings_m)
        self._depth_frames += 1
        self._depth_pixels += frame.depth_m.size
        self._readings += len(readings_m)
        if frame.depth_m.shape != (height, width) and not self._unaligned:
            self._unaligned = "{} is {}x{} and its depth {}x{}".format(
                frame.name, width, height, *frame.depth_m.shape[::-1]
            )

    def figures(self) -> dict[str, Any]:
        """The width and height are those of most frames, and each frame counts once in the mean colour."""
        (width, height), _ = self._sizes.most_common(1)[0]
        return {
            "frames": self.frames,
            "width": width,
            "height": height,
            "sizes": {f"{width}x{height}": count for (width, height), count in self._sizes.most_common(10)},
            "mean_rgb": (self._rgb_sum / self.frames).round(2).tolist(),
            "near_duplicates": self.frames - self._distinct,
            "depth_frames": self._depth_frames,
            "depth_median_m": self._median.value(),
            "depth_valid_share": self._readings / self._depth_pixels if self._depth_pixels else None,
        }

    def warnings(self) -> dict[str, str]:
        found = {}
        if self._distinct < ENOUGH_FRAMES:
            found["too_few_frames"] = (
                f"Too few frames to train on: {self._distinct} distinct. Record at least {ENOUGH_FRAMES}, "
                "with the parts and the tool in many places."
            )
        if (duplicates := self.frames - self._distinct) > self.frames / 10:
            found["near_duplicates"] = (
                f"{duplicates} of {self.frames} frames are near-duplicates of earlier ones, such as {self._duplicate}. "
                "They add little to training. Move the parts or the tool between frames."
            )
        if len(self._sizes) > 1:
            found["mixed_sizes"] = (
                f"The frames have {len(self._sizes)} sizes. Each is cropped to its middle, so check that they show "
                "the same view."
            )
        return found | self._depth_warnings() if self._depth_frames else found

    def _depth_warnings(self) -> dict[str, str]:
        found, median_m = {}, self._median.value()
        if median_m is None:
            found["empty_depth"] = "The depth has no valid pixel. Check the sensor and its distance."
        elif not LIKELY_DEPTH_M[0] <= median_m <= LIKELY_DEPTH_M[1]:
            found["doubtful_depth_scale"] = (
                f"The depth scale is doubtful: the median depth is {median_m:.3g} m. If that is wrong, give "
                "--depth-scale in metres per unit: 0.001 for millimetres, 0.0001 for a RealSense D405 or SR300, "
                "0.00025 for an L515, 0.0002 for TUM RGB-D, or 1 for metres."
            )
        if self._without_depth:
            found["missing_depth"] = (
                f"{self.frames - self._depth_frames} of {self.frames} frames have no depth, such as "
                f"{self._without_depth}. RGB-D training leaves them out."
            )
        if self._unaligned:
            found["unaligned_depth"] = f"Depth is not aligned to colour: {self._unaligned}. Record it aligned."
        return found
