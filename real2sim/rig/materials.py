"""Worn metal, paint and plastic for the path tracer, and the room that lights them."""

from typing import Any

import cv2
import mitsuba as mi
import numpy as np

from real2sim.core.scene import Part

Plugin = dict[str, Any]  # Mitsuba's description of one object.

_TEXTURE_PX = 512
# Linear reflectance, and whether it is bare metal.
_FINISHES = {
    "aluminium": ((0.75, 0.76, 0.78), True),
    "steel": ((0.5, 0.5, 0.52), True),
    "zinc": ((0.62, 0.68, 0.74), True),
    "brass": ((0.75, 0.56, 0.24), True),
    "black oxide": ((0.12, 0.115, 0.11), True),
    "grey paint": ((0.3, 0.32, 0.33), False),
    "green paint": ((0.1, 0.25, 0.15), False),
    "red paint": ((0.45, 0.07, 0.05), False),
    "white plastic": ((0.75, 0.73, 0.65), False),
    "black plastic": ((0.035, 0.035, 0.04), False),
    "wood": ((0.45, 0.27, 0.12), False),
    "blue mat": ((0.08, 0.17, 0.38), False),
}
INSERTION_FINISHES = {
    Part.FIXTURE: ("aluminium", "steel", "zinc", "brass", "grey paint", "green paint", "red paint", "white plastic"),
    Part.HELD: ("steel", "zinc", "brass", "black oxide"),
    Part.ROBOT: ("black plastic", "aluminium", "grey paint", "white plastic"),
    Part.BACKGROUND: ("wood", "blue mat", "grey paint", "white plastic", "steel", "black plastic"),
}
# Bare aluminium mirrors the table, and at four samples a pixel a small part of it drowns in the path tracer's grain.
GRASP_FINISHES = INSERTION_FINISHES | {
    Part.FIXTURE: INSERTION_FINISHES[Part.BACKGROUND],
    Part.TARGET: ("brass", "green paint", "red paint", "white plastic", "black plastic", "wood"),
    Part.HELD: ("black plastic", "black oxide", "white plastic"),
}
_LEAST_CONTRAST = 0.25  # In some channel, after gamma.


def _mottle(rng: np.random.Generator, columns: int, rows: int) -> np.ndarray:
    cells = rng.normal(size=(rows, columns)).astype(np.float32)
    return cv2.resize(cells, (_TEXTURE_PX, _TEXTURE_PX), interpolation=cv2.INTER_CUBIC)


def _wear(rng: np.random.Generator, colour: np.ndarray, *, labelled: bool) -> np.ndarray:
    """(512, 512, 3) linear reflectance with stains, grain, scratches and stickers."""
    shade = 1 + 0.13 * _mottle(rng, 14, 14) + 0.08 * _mottle(rng, 160, 160) + 0.08 * _mottle(rng, 6, 200)
    image = (np.clip(shade[..., None] * colour, 0, 1) * 255).astype(np.uint8)
    for _ in range(150):
        start = rng.integers(_TEXTURE_PX, size=2)
        tone = np.clip(255 * colour * rng.choice([0.45, 1.4]) + rng.uniform(0, 25), 0, 255)
        cv2.line(image, start.tolist(), (start + rng.integers(-45, 45, 2)).tolist(), tone.tolist(), 1, cv2.LINE_AA)
    for _ in range(14 * labelled):
        x, y = rng.integers(_TEXTURE_PX, size=2).tolist()
        paper = [(210, 210, 200), (215, 170, 20)][rng.integers(2)]
        cv2.rectangle(image, (x, y), (x + 46, y + 16), paper, cv2.FILLED)
        cv2.putText(image, f"A{rng.integers(1000)}", (x + 3, y + 13), cv2.FONT_HERSHEY_PLAIN, 0.9, (8, 8, 8))
    return image.astype(np.float32) / 255


def random_finish(rng: np.random.Generator, choices: tuple[str, ...], unlike: str | None) -> str:
    def contrast(one: str, other: str) -> float:
        return np.ptp(np.array([_FINISHES[one][0], _FINISHES[other][0]]) ** (1 / 2.2), axis=0).max()

    return str(rng.choice([name for name in choices if not unlike or contrast(name, unlike) >= _LEAST_CONTRAST]))


def random_material(rng: np.random.Generator, part: Part, finish_name: str, tint: np.ndarray) -> Plugin:
    base, is_metal = _FINISHES[finish_name]
    colour = np.array(base) * rng.uniform(0.85, 1.15, 3) ** 0.5 * tint
    reflectance = _wear(rng, colour, labelled=part in (Part.FIXTURE, Part.BACKGROUND))
    texture = {"type": "bitmap", "bitmap": mi.Bitmap(reflectance), "raw": True}
    finish = {"metallic": rng.uniform(0.7, 1) * is_metal, "roughness": rng.uniform(0.35, 0.6)}
    return {"type": "twosided", "inner": {"type": "principled", "base_color": texture, **finish}}


def random_room(rng: np.random.Generator) -> np.ndarray:
    """(32, 64, 3) radiance from walls, a window and a lamp or two. Their size is what makes the shadows soft."""
    tint = np.array([1, 1, 1]) + rng.uniform(-0.2, 0.2) * np.array([1, 0, -1])
    walls: np.ndarray = cv2.resize(rng.uniform(0.1, 0.6, (4, 8, 1)) * rng.uniform(0.7, 1, (4, 8, 3)), (64, 32))
    for highest, lowest, power in [(2, 8, 25), (2, 9, 10 * rng.random()), (8, 12, 6 * rng.random())]:
        row, column = rng.integers(highest, lowest), rng.integers(56)
        walls[row : row + 3, column : column + 8] += power * rng.uniform(0.85, 1, 3)
    return walls * tint


def room_light(radiance: np.ndarray) -> Plugin:
    y_up_to_z_up = mi.ScalarTransform4f().rotate([1, 0, 0], 90)
    return {"type": "envmap", "bitmap": mi.Bitmap(radiance.astype(np.float32)), "to_world": y_up_to_z_up}
