"""Translating against the reference ResNet-9, and loading photos against torchvision. Imports are not timed."""

import time
from collections.abc import Iterator
from pathlib import Path

import resnet_peer
import torchvision_peer
from speed_inputs import write_photos, write_translator, write_video
from speed_rows import Plan, Row, compare
from speed_timing import CORES, apart, measure, measure_peer, rate

_VGA, _FULL_HD = (640, 480), (1920, 1080)
# By the side of the translator's image: each video's frames and their size.
_VIDEOS = {
    128: [(1500, _VGA), (30, _VGA), (50_000, _VGA), (1500, _FULL_HD)],
    64: [(1500, _VGA)],
    256: [(1500, _VGA)],
    512: [(300, _FULL_HD)],
}
# Photos in the folder, how many of them are loaded, and the side of the image.
_QUICK_FOLDERS = [(30, 30, 128), (50_000, 500, 128)]
_FOLDERS = [(30, 30, 128), (2000, 2000, 64), (2000, 2000, 128), (2000, 2000, 256), (300, 300, 512)]
_FOLDERS += [(50_000, 2000, 128), (50_000, 50_000, 64)]
_FLOOR = "Decoding alone, a process per core"


def _frames_per_second(translator: Path, video: Path, seconds: float) -> float:
    import real2sim
    from real2sim.frames.source import open_frames

    model, frames = real2sim.Translator.load(translator), list(open_frames(video).spread(1))
    return rate(lambda: model.translate_frames(frames, "sim"), seconds)


def _video_frames_per_second(translator: Path, video: Path, out: Path) -> float:
    import av  # noqa: F401

    import real2sim
    import real2sim.frames.source
    import real2sim.models.translator

    done = real2sim.translate(video, translator=translator, out=out)
    return float(done["frames"] / done["seconds"])


def _bare_video_decoding(video: Path) -> dict[str, float]:
    import av

    started_s = time.perf_counter()
    with av.open(video) as container:
        return {"FFmpeg": sum(1 for _ in container.decode(video=0)) / (time.perf_counter() - started_s)}


def translating(plan: Plan) -> Iterator[Row]:
    for side_px, videos in ({128: _VIDEOS[128][:1]} if plan.quick else _VIDEOS).items():
        apart(write_translator, translator := plan.folder / f"translator-{side_px}", side_px)
        side_by_side = measure_peer(resnet_peer.translate, side_px, 1, plan.seconds, processes=CORES)
        paths = [plan.folder / f"{count}-{width}x{height}.mp4" for count, (width, height) in videos]
        for path, (count, size_px) in zip(paths, videos, strict=True):
            if not path.exists():
                apart(write_video, path, count, size_px)
            ours = measure(_video_frames_per_second, translator, path, translator / path.stem)
            name = "Translate a video of {:,} frames, {}x{} to {} px".format(count, *size_px, side_px)
            yield compare(name, "frames/s", ours, "ResNet-9 alone, a process per core", side_by_side, 50)
            floor = measure_peer(_bare_video_decoding, path, processes=CORES)
            yield compare(f"{name}, against the floor", "frames/s", ours, _FLOOR, floor, None)
        ours = measure(_frames_per_second, translator, paths[0], plan.seconds)
        peer = measure_peer(resnet_peer.translate, side_px, CORES, plan.seconds)
        name = "Translate one frame, {}x{} to {} px".format(*videos[0][1], side_px)
        yield compare(name, "frames/s", ours, "ResNet-9 alone, on every core", peer, 50)


def _photos_per_second(folder: Path, most: int, side_px: int) -> float:
    """As `train-cyclegan` loads a domain."""
    from real2sim.core.camera import ImageFormat
    from real2sim.frames.source import open_frames
    from real2sim.models.preparation import Preparation

    started_s, preparation = time.perf_counter(), Preparation(image=ImageFormat(width=side_px, height=side_px))
    images = preparation.batch(open_frames(folder).spread(most, preparation.needed))
    return len(images["rgb"]) / (time.perf_counter() - started_s)


def _bare_photo_decoding(folder: Path, seconds: float) -> dict[str, float]:
    """At the smallest scale that JPEG has, from memory. This is little but undoing the Huffman code."""
    import cv2
    import numpy as np

    encoded = np.fromfile(next(folder.rglob("*.jpg")), np.uint8)
    return {"libjpeg-turbo at 1/8": rate(lambda: cv2.imdecode(encoded, cv2.IMREAD_REDUCED_COLOR_8), seconds)}


def loading(plan: Plan) -> Iterator[Row]:
    for count, most, side_px in _QUICK_FOLDERS if plan.quick else _FOLDERS:
        if not (folder := plan.folder / str(count)).exists():
            apart(write_photos, folder, count)
        ours = measure(_photos_per_second, folder, most, side_px)
        name = f"Load {f'{most:,} of ' * (most < count)}{count:,} 1080p JPEGs at {side_px} px"
        for tuned, how in (False, "as they come"), (True, "with torchvision.io's decoder"):
            peer = measure_peer(torchvision_peer.load, folder, count // most, side_px, tuned)
            peer_name = f"ImageFolder and DataLoader {how}"
            yield compare(name + ", against stock" * (not tuned), "frames/s", ours, peer_name, peer, 2)
        floor = measure_peer(_bare_photo_decoding, folder, plan.seconds, processes=CORES)
        yield compare(f"{name}, against the floor", "frames/s", ours, _FLOOR, floor, None)
