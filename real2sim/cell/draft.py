"""A new scene's files before they are written, and the proof and preview that go with them."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from real2sim.cell.proof import require_solvable
from real2sim.core.camera import CameraModel
from real2sim.core.errors import InputError
from real2sim.core.progress import say
from real2sim.core.runs import make_empty_folder
from real2sim.core.scene import Part, Scene
from real2sim.core.schema import Vector3
from real2sim.sim.render.layout import Views
from real2sim.sim.scenes import load_scene
from real2sim.sim.shapes import drawn_geoms, geom_shape
from real2sim.sim.simulator import Simulator

SCENE_FILE, PREVIEW_FILE = "scene.toml", "preview.png"
_STARTS = 64
_LEAST_PIXELS = 4  # Of the target, for it to count as seen.
_TILE_PX = 256


@dataclass(frozen=True)
class Mount:
    """What the user said of the camera. None: choose it."""

    position_m: Vector3 | None
    look_at_m: Vector3 | None
    focal_px: float | None


@dataclass(frozen=True)
class Draft:
    files: dict[str, str]  # By their paths in the scene's folder.
    facts: dict[str, Any]
    overview_m: float  # How much to show from outside.


def numbers(values: Any) -> str:
    """As MJCF writes a list."""
    return " ".join(f"{value:.7g}" for value in np.ravel(values).round(7) + 0.0)


def fill_template(template: str, **values: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("real2sim.cell", ""),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["numbers"] = numbers
    templates.filters["value"] = lambda value: json.dumps((np.round(value, 6) + 0.0).tolist())
    templates.filters["text"] = lambda text: json.dumps(text, ensure_ascii=False)
    return templates.get_template(f"{template}.jinja").render(values)


def _seen_share(scene: Scene) -> float:
    """The share of starts from which the camera sees the target."""
    parts = np.empty((_STARTS, scene.image.height, scene.image.width), np.int32)
    Simulator(scene, [2] * _STARTS, seed=0).render(parts=parts)
    return float(((parts == Part.TARGET).sum(axis=(1, 2)) >= _LEAST_PIXELS).mean())


def _preview(simulator: Simulator, overview_m: float) -> Image.Image:
    """Above, the cell from two sides and two starts in task 4's look. Below, the teacher's way in the plain look."""
    views, middle_m = simulator.views(slice(1)), simulator.world.work_area_m()[0] + [0, 0, overview_m / 4]
    tiles, way = [], []
    for side in ([1.4, -1.4, 1], [0.7, 1, 1.8]):
        eye = CameraModel(
            body="world", position_m=middle_m + overview_m * np.array(side), look_at_m=middle_m, focal_px=(1, 1)
        )
        outside = Views(views.body_to_world, eye.camera_to_body()[None], _TILE_PX * np.array([[2, 2, 0.5, 0.5]]))
        tiles.append(np.empty((_TILE_PX, _TILE_PX, 3), np.uint8))
        simulator.look_sampler.renderer.render(outside, simulator.looks.take(slice(1)), tiles[-1][None])
    tiles += list(simulator.render(slice(1, 3))["rgb"])
    for _ in range(simulator.scene.step_limit):
        way.append(simulator.render(slice(1))["rgb"][0])
        if simulator.step(simulator.coach.teacher_actions()).success[0]:
            break
    tiles += [way[round(share * (len(way) - 1))] for share in (0, 0.4, 0.75, 1)]
    sheet = Image.new("RGB", (4 * _TILE_PX, 2 * _TILE_PX))
    for index, tile in enumerate(tiles):
        enlarged = Image.fromarray(tile).resize((_TILE_PX, _TILE_PX), Image.Resampling.NEAREST)
        sheet.paste(enlarged, (index % 4 * _TILE_PX, index // 4 * _TILE_PX))
    return sheet


def write_proven(draft: Draft, out: Path, target: str) -> dict[str, Any]:
    """`out` gets the files only once the camera sees the `target` and the teacher has solved the scene."""
    with tempfile.TemporaryDirectory() as trial:
        for name, text in draft.files.items():
            (path := Path(trial, name)).parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        scene = load_scene(Path(trial, SCENE_FILE))
        if (seen := _seen_share(scene)) < 0.5:
            raise InputError(
                f"The camera cannot see the {target} from {1 - seen:.0%} of the starts: it is hidden or out of the "
                "picture. Change --camera-at, --look-at or --focal, or leave them out."
            )
        if seen < 0.7:  # A peg hides its hole from a fifth of the starts or so, and the socket shows the way.
            say(f"Warning: the camera cannot see the {target} from {1 - seen:.0%} of the starts. See the preview.")
        solved = require_solvable(scene)
        simulator = Simulator(scene, [2, 4, 4], seed=0)
        _preview(simulator, draft.overview_m).save(Path(trial, PREVIEW_FILE))
        make_empty_folder(out)
        for path in Path(trial).iterdir():
            shutil.move(path, out)
    model = simulator.world.model
    return draft.facts | {
        "mm_per_pixel": 1000 * scene.view_width_m / scene.image.width,
        "triangles": sum(len(geom_shape(model, geom).faces) for geom in drawn_geoms(model)),
        "seen_rate": seen,
        "teacher_success_rate": solved,
        "scene": str(out / SCENE_FILE),
        "preview": str(out / PREVIEW_FILE),
    }
