"""Pictures whose translation is known: each comes with the plain render of the same state, and with its masks."""

from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np

from real2sim.core.scene import Part
from real2sim.core.sim_batch import Images, SimBatch, take
from real2sim.sim import photograph
from real2sim.sim.depth_sensor import measured
from real2sim.sim.likeness import Likeness, backdrop_of
from real2sim.sim.render.layout import Views
from real2sim.sim.stage import MOUNT, MOUNT_COLUMNS, Drawing, Stage, views_at
from real2sim.sim.tasks import Look
from real2sim.sim.textures import texture_bank

# Shares of the pictures.
_NO_TARGET = 0.1
_NO_SCENE = 0.25  # Of the randomized ones with no target.
_OBSTRUCTED = 0.4
_OVER_BACKDROP = 0.5  # Of the randomized ones, if the camera is fixed.
_DISTURBED = 0.7  # Of the real ones.


def _shifted(batch: SimBatch, rng: np.random.Generator) -> SimBatch:
    """Move each pair by a few pixels, in place. A network then cannot tell where the peg is from where it always is."""
    masks = np.asarray(batch.masks).view(np.uint8)
    count, height, width, _ = masks.shape
    most_px = max(height, width) // 24
    for index, (left, top) in enumerate(rng.integers(2 * most_px + 1, size=(count, 2))):
        for layer in (*batch.plain.values(), *(batch.source or {}).values(), masks):
            padded = cv2.copyMakeBorder(layer[index], most_px, most_px, most_px, most_px, cv2.BORDER_REFLECT_101)
            layer[index] = padded[top : top + height, left : left + width]
    return batch


class ScenePairs:
    """Randomized renders. For a fixed camera, some have the real frames' backdrop behind all that moves."""

    def __init__(self, stage: Stage, real: Images) -> None:
        self.stage, self._real = stage, real
        self._mount = np.zeros(MOUNT_COLUMNS)  # Of the camera that saw the backdrop.

    @cached_property
    def _backdrop(self) -> np.ndarray | None:
        return backdrop_of(self._real["rgb"]) if self.stage.camera_is_fixed else None

    def plain(self, count: int, rng: np.random.Generator) -> SimBatch:
        """Every one shows the target, and none has a counterpart."""
        return self._answers(self.stage.views(self.stage.likely_states(rng, count)), np.zeros(count, bool))[0]

    def randomized(self, count: int, rng: np.random.Generator) -> SimBatch:
        stage = self.stage
        states, absent = stage.likely_states(rng, count), rng.random(count) < _NO_TARGET
        backed = rng.random(count) < _OVER_BACKDROP * stage.camera_is_fixed
        states[backed, MOUNT] = self._mount
        views = stage.views(states)
        focal_errors = stage.scene.randomization.focal_error * rng.uniform(-1, 1, count) * ~backed
        views.intrinsics_px[:, :2] *= 1 + focal_errors[:, None]
        batch, drawing = self._answers(views, absent)
        looks = stage.hiding(stage.looks.sample(np.full(count, Look.HOSTILE), rng), stage.target_parts, absent)
        pictures = stage.draw(views, looks).rgb
        for index, rgb in enumerate(pictures):
            rgb[:] = photograph.exposed(rgb, rng)
            if self._backdrop is not None and backed[index]:
                np.copyto(rgb, self._backdrop, where=stage.stands_still[drawing.bodies[index], None])
            elif absent[index] and rng.random() < _NO_SCENE:
                texture = texture_bank()[rng.integers(len(texture_bank()))]
                rgb[:] = cv2.resize(texture, rgb.shape[1::-1]) * (rng.random() * rng.uniform(0.5, 1, 3))
        return batch._replace(source=self._photographed(pictures, drawing, rng))

    def _answers(self, views: Views, absent: np.ndarray) -> tuple[SimBatch, Drawing]:
        stage = self.stage
        looks = stage.hiding(stage.plain_looks(len(absent)), stage.target_parts, absent)
        drawing = stage.draw(views, looks)
        # The target's mask goes on behind the tool, so that a peg in its hole is no reason to doubt the view.
        bare = stage.draw(views, stage.hiding(looks, (Part.HELD, Part.ROBOT)))
        masks = np.stack([bare.parts == Part.TARGET, drawing.parts == Part.HELD], axis=-1)
        return SimBatch(stage.images(drawing), masks=masks), drawing

    def _spoil(self, images: Images, drawing: Drawing, indices: Iterable[int], rng: np.random.Generator) -> None:
        casts_shadow, parts = not self.stage.world.target_is_hole, drawing.parts
        for index in indices:
            rgb, depth_m = images["rgb"][index], drawing.depth_m[index]
            rgb[:] = photograph.photograph(rgb, parts[index], depth_m, rng, target_casts_shadow=casts_shadow)
            if rng.random() < _OBSTRUCTED:
                photograph.obstruct(rgb, images["depth_m"][index] if "depth_m" in images else None, rng)

    def _photographed(self, pictures: np.ndarray, drawing: Drawing, rng: np.random.Generator) -> Images:
        images, scene = {"rgb": pictures}, self.stage.scene
        if scene.image.has_depth:
            images["depth_m"] = measured(drawing.depth_m, rng, scene)
        self._spoil(images, drawing, range(len(pictures)), rng)
        return images


class TwinPairs(ScenePairs):
    """Adds the real frames with their twins, and any other state in the real cell's colours."""

    def __init__(self, stage: Stage, real: Images, states: np.ndarray) -> None:
        super().__init__(stage, real)
        self._views, self._mount = stage.views(states), states[0, MOUNT]
        drawing = stage.draw(self._views)
        self._likeness = Likeness(stage, drawing, real["rgb"], detailed=True)
        self._backdrop = self._likeness.backdrop
        # The camera's distance was not fitted, and the translator must not alter depth.
        self._depth_offset_m = np.median(real["depth_m"] - drawing.depth_m) if "depth_m" in real else 0

    def twins(self, count: int, rng: np.random.Generator, *, disturbed: bool = False) -> SimBatch:
        """With `disturbed`, most frames get other colours, light and clutter, and some lose their target."""
        picks, absent = rng.integers(len(self._real["rgb"]), size=count), rng.random(count) < _NO_TARGET * disturbed
        views, real = views_at(self._views, picks), take(self._real, picks)
        batch, drawing = self._answers(views, absent)
        drawing.depth_m[drawing.depth_m > 0] += self._depth_offset_m
        if absent.any():
            erased = without_target(self.stage, self._likeness, views, real)
            for key, values in real.items():
                values[absent] = erased[key][absent]
        changed = np.flatnonzero(absent | (rng.random(count) < _DISTURBED * disturbed))
        for index in changed:
            real["rgb"][index] = photograph.recoloured(real["rgb"][index], drawing.parts[index], rng)
        self._spoil(real, drawing, changed, rng)
        return _shifted(batch._replace(source=real), rng)

    def repainted(self, count: int, rng: np.random.Generator) -> SimBatch:
        views = self.stage.views(self.stage.likely_states(rng, count, self._mount))
        batch, drawing = self._answers(views, rng.random(count) < _NO_TARGET)
        painted = zip(self._likeness.paint(drawing), drawing.parts, strict=True)
        pictures = np.array([photograph.recoloured(rgb, parts, rng) for rgb, parts in painted])
        return _shifted(batch._replace(source=self._photographed(pictures, drawing, rng)), rng)


def without_target(stage: Stage, likeness: Likeness, views: Views, real: Images) -> Images:
    """Real frames with the target painted out. A hole takes its workpiece with it."""
    there, gone = stage.draw(views), stage.draw_without_target(views)
    outline = np.isin(there.parts, stage.target_parts).view(np.uint8).reshape(-1, there.labels.shape[2])
    reach_px = 2 * (stage.scene.image.width // 64) + 3  # A real outline is blurred, and a twin's is a little off.
    erased = cv2.dilate(outline, np.ones((reach_px, reach_px))).reshape(there.labels.shape).astype(bool)
    erased &= ~np.isin(there.parts, (Part.HELD, Part.ROBOT))
    images = {"rgb": np.where(erased[..., None], likeness.paint(gone).astype(np.uint8), real["rgb"])}
    if "depth_m" in real:
        offset_m = np.median((real["depth_m"] - there.depth_m)[:, ::4, ::4])
        images["depth_m"] = np.where(erased, gone.depth_m + offset_m, real["depth_m"])
    return images
