"""What the timed commands are given: made-up photos and videos, scenes of any size, and untrained models."""

import os
from pathlib import Path
from typing import TYPE_CHECKING
from xml.etree import ElementTree

if TYPE_CHECKING:
    import numpy as np

    from real2sim.core.scene import Scene

_DISTINCT_PHOTOS = 30
_PAN_PX = 256


def _backdrop(width: int, height: int) -> "np.ndarray":
    """Patches and texture at every scale. As a JPEG of quality 90 it takes about 1.5 bits a pixel, as photos do."""
    import cv2
    import numpy as np

    rng, picture = np.random.default_rng(0), np.zeros((height, width, 3), np.float32)
    for _ in range(200):
        corner = rng.integers((width, height))
        colour = rng.uniform(40, 200) + rng.normal(0, 20, 3)
        cv2.circle(picture, corner.tolist(), int(rng.integers(10, height // 4)), colour.tolist(), cv2.FILLED)
    for cell_px in (1, 4, 16, 64):
        grain = rng.standard_normal((height // cell_px, width // cell_px), np.float32)
        picture += 1.8 * cell_px**0.4 * cv2.resize(grain, (width, height), interpolation=cv2.INTER_CUBIC)[..., None]
    return picture.clip(0, 255).astype(np.uint8)


def write_photos(folder: Path, count: int) -> None:
    """1080p JPEGs in a subfolder, where ImageFolder looks for them. Most of a large number are links to the first."""
    import cv2

    (folder / "frames").mkdir(parents=True)
    backdrop, paths = _backdrop(1920 + _PAN_PX, 1080), [folder / f"frames/{index:06d}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        if index < _DISTINCT_PHOTOS:
            cv2.imwrite(str(path), backdrop[:, 7 * index :][:, :1920], [cv2.IMWRITE_JPEG_QUALITY, 90])
        else:
            os.link(paths[index % _DISTINCT_PHOTOS], path)


def write_video(path: Path, count: int, size_px: tuple[int, int]) -> None:
    """A camera that pans to and fro, in H.264 with a key frame every second."""
    from real2sim.frames.video import VideoWriter

    backdrop = _backdrop(size_px[0] + _PAN_PX, size_px[1])
    with VideoWriter(path, 30) as video:
        for index in range(count):
            video.write(backdrop[:, abs(index % (2 * _PAN_PX) - _PAN_PX) :][:, : size_px[0]])


def write_translator(folder: Path, side_px: int) -> None:
    """A network is as fast untrained as trained. Its output gets some detail, which the video encoder works on."""
    import torch

    from real2sim.models.checkpoint import TranslatorSpec, save_model
    from real2sim.models.generators import Generators
    from real2sim.models.preparation import Preparation

    torch.manual_seed(0)
    scene = sized_scene("insertion", side_px)
    run = {"steps": 1, "seed": 0, "learning_rate": 1, "origin": "camera", "frames_sha256": ""}
    spec = TranslatorSpec.model_validate(
        run | {"preset": "small", "scene": scene, "preparation": Preparation.for_scene(scene)}
    )
    generators = Generators("small", scene.image, anchored=spec.anchored)
    for name, parameter in generators.named_parameters():
        if name.endswith("head.weight"):
            torch.nn.init.normal_(parameter, std=0.02)
    folder.mkdir()
    save_model(folder, spec, generators)


def sized_scene(name: str, side_px: int | None = None, triangles: int | None = None) -> "Scene":
    """A built-in scene, with its view at another resolution.

    :param triangles: in the insertion scene, draw only the table and a ring of about so many, which fills the view.
    """
    from real2sim.sim.scenes import load_scene

    scene = load_scene(name)
    if side_px:
        focal_px = tuple(focal * side_px / scene.image.width for focal in scene.camera.focal_px)
        image = scene.image.model_copy(update={"width": side_px, "height": side_px})
        scene = scene.model_copy(
            update={"image": image, "camera": scene.camera.model_copy(update={"focal_px": focal_px})}
        )
    if triangles:
        root = ElementTree.fromstring(scene.mjcf)
        for geom in root.iterfind("worldbody/body//geom"):
            geom.set("group", "3")
        ring = f"""<more>
            <asset><mesh name="ring" builtin="supertorus" params="{round((triangles / 2) ** 0.5)} 0.5 1 1"
                         scale="0.02 0.02 0.01"/></asset>
            <worldbody><geom class="drawn" type="mesh" mesh="ring" material="case"/></worldbody>
        </more>"""
        root.extend(ElementTree.fromstring(ring))
        scene = scene.model_copy(update={"mjcf": ElementTree.tostring(root, encoding="unicode")})
    return scene
