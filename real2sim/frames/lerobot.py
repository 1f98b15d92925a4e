"""LeRobot data sets, v2 and v3."""

import functools
import glob
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from real2sim.core.camera import ImageFormat
from real2sim.core.devices import Frame
from real2sim.core.errors import InputError
from real2sim.frames import names
from real2sim.frames.clip import Job, NoImages, strided, wants_depth
from real2sim.frames.depth import read_depth_image, to_metres
from real2sim.frames.images import read_rgb
from real2sim.frames.streams import Kind, choose_streams
from real2sim.frames.video import Video

_INFO_FILE = "meta/info.json"
_TOP_CODE = 4095  # Depth videos have 12 bits.


def is_data_set(folder: Path) -> bool:
    return (folder / _INFO_FILE).is_file() and b"codebase_version" in (folder / _INFO_FILE).read_bytes()


class _Column:
    """The image files that one Parquet file holds for a feature."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        with self._opened() as table:
            self._count: int = table.metadata.num_rows

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError as error:
            raise InputError(f"{self._path} holds images, and reading them needs: pip install pyarrow") from error
        try:
            with parquet.ParquetFile(self._path, buffer_size=1 << 20) as table:
                yield table
        except (ArrowException, OSError, KeyError) as error:
            raise InputError(f"{self._path} is truncated or lacks {self._key} ({error}). Copy it again.") from error

    def __len__(self) -> int:
        return self._count

    def pictures(self, first: int, stride: int) -> Iterator[bytes]:
        with self._opened() as table:
            cells = (cell for rows in table.iter_batches(8, columns=[self._key]) for cell in rows[self._key])
            yield from (cell["bytes"].as_py() or b"" for cell in islice(cells, first, None, stride))


def _kind(key: str, feature: dict[str, Any]) -> Kind:
    info = feature.get("info") or feature.get("video_info") or {}
    flagged = info.get("is_depth_map") or info.get("video.is_depth_map")
    return "depth" if flagged or (names.says_depth(key) and not names.says_colour(key)) else "colour"


def _dequantised_m(codes: np.ndarray, info: dict[str, Any]) -> np.ndarray:
    """Codes are spaced evenly, or evenly in log(depth + shift). Both ends stand for all that was out of range."""
    near_m, far_m, shift_m = info["video.depth_min"], info["video.depth_max"], info.get("video.shift", 0)
    spaced = np.geomspace if info.get("video.use_log") else np.linspace
    levels_m = spaced(near_m + shift_m, far_m + shift_m, _TOP_CODE + 1) - shift_m
    levels_m[[0, -1]] = 0
    return levels_m.astype(np.float32)[codes]


class DataSet:
    """One camera through all episodes. Their files follow each other in both layouts, so no index is needed."""

    def __init__(self, path: str, choice: str, depth_scale_m: float | None) -> None:
        self.path, self._depth_scale_m = path, depth_scale_m
        try:
            self._info = json.loads(Path(path, _INFO_FILE).read_bytes())
            if not (version := self._info["codebase_version"]).startswith(("v2.", "v3.")):
                raise InputError(f"{path} is a LeRobot {version} data set. Convert it to v2.1 or v3.0.")
            features = self._info["features"]
            self.kinds = {key: _kind(key, f) for key, f in features.items() if f["dtype"] in ("video", "image")}
            if "colour" not in self.kinds.values():
                raise NoImages(f"{path} has no colour camera. Record one too. Its features: {', '.join(features)}.")
            self.colour, self.depth = choose_streams(path, self.kinds, choice)
            self._depth_info = features[self.depth].get("info") or {} if self.depth else {}
            if self.depth and features[self.depth]["dtype"] == "video" and "video.depth_max" not in self._depth_info:
                self.depth = None  # An 8-bit picture of depth, with no way back to metres.
            self._colours, self._depths = self._parts(self.colour), self._parts(self.depth) if self.depth else []
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{Path(path, _INFO_FILE)} is truncated or damaged ({error!r}). Copy it again.") from error
        if self.depth and sum(map(len, self._depths)) != len(self):
            raise InputError(f"{path} has unequal numbers of frames in {self.colour} and {self.depth}. Copy it again.")

    def _parts(self, key: str) -> list[Video | _Column]:
        is_video = self._info["features"][key]["dtype"] == "video"
        template = self._info["video_path" if is_video else "data_path"]
        pattern = re.sub(r"\{.*?\}", "*", template.replace("{video_key}", glob.escape(key)))
        if not (files := names.in_natural_order(list(Path(self.path).glob(pattern)))):
            raise InputError(f"{self.path} has no files {pattern}. Copy the whole data set.")
        return [Video(str(file)) if is_video else _Column(file, key) for file in files if not file.name.startswith(".")]

    def __len__(self) -> int:
        return sum(map(len, self._colours))

    def jobs(self, first: int, stride: int, needed: ImageFormat | None) -> Iterator[Job]:
        def pictures(parts: list[Video | _Column]) -> Iterator[Any]:
            for part, start in strided(parts, first, stride):
                yield from part.pictures(start, stride)

        depths = pictures(self._depths) if self._depths and wants_depth(needed) else repeat(None)
        for number, (colour, depth) in enumerate(zip(pictures(self._colours), depths, strict=False)):
            yield functools.partial(self._frame, f"{self.path}, frame {first + number * stride}", colour, depth)

    def _frame(self, name: str, colour: Any, depth: Any) -> Frame:
        if isinstance(depth, bytes):
            depth = to_metres(read_depth_image(f"The depth of {name}", depth), self._depth_scale_m)
        elif depth is not None:
            depth = _dequantised_m(depth.to_ndarray(format="gray12le"), self._depth_info)
        return Frame(
            read_rgb(name, colour) if isinstance(colour, bytes) else colour.to_ndarray(format="rgb24"), depth, name
        )
