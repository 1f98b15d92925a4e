"""What a translator does to the geometry of real frames, measured with no label."""

from dataclasses import dataclass

import cv2
import numpy as np

from real2sim.core.scene import Part
from real2sim.core.sim_batch import Images, take
from real2sim.evaluation.locator import Locator
from real2sim.models.translator import Translator
from real2sim.sim.likeness import Likeness, backdrop_of
from real2sim.sim.pairs import without_target
from real2sim.sim.stage import MOUNT, Stage
from real2sim.sim.twins import Twins, find_twins

_FAINTEST_KEPT = 0.3  # Of the edges round what is new in a frame, against the picture's other edges.
_LEAST_PEAK = 0.25  # Of a phase correlation, which is 1 for equal pictures.


@dataclass(frozen=True)
class Examination:
    """Arrays have a row for each frame. What needs a scene is None without one."""

    translated: Images
    lost: np.ndarray  # (N,) bool
    shifts_px: np.ndarray  # (N, 2): the object in the translation, less the object in the frame. NaN: not measured.
    likeness: float  # From -1 to 1: the translations' correlation with the plain look, or with the frames' brightness.
    outlined: np.ndarray | None = None  # (N, H, W) `Part`s, where the translations have them.
    mm_per_px: np.ndarray | None = None  # (N,), at the object.
    invented: np.ndarray | None = None  # For each frame that matched the scene: an object is seen once it is erased.
    camera_moved_px: float | None = None  # Since training, at the work area.
    camera_strain: float | None = None  # How far a wrist's is off, as a share of what policies are trained for.

    @property
    def distances_px(self) -> np.ndarray:
        return np.linalg.norm(self.shifts_px, axis=1)

    @property
    def jitters_px(self) -> np.ndarray:
        """How much the shift changes from one measured frame to the next."""
        return np.linalg.norm(np.diff(self.shifts_px[np.isfinite(self.distances_px)], axis=0), axis=1)


def _correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Of (N, H, W, C) pictures, each about its own mean colour."""
    one, other = ((x - x.mean(axis=(1, 2), keepdims=True, dtype=np.float32)).ravel() for x in (one, other))
    return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-6))


def _object_px(stage: Stage, states: np.ndarray) -> np.ndarray:
    """(N, 1 or 2, 2): the target and, for a camera on the wrist, also the target less the tip."""
    target_px, tip_px = stage.landmarks(states)[1].swapaxes(0, 1)
    return np.stack([target_px] if stage.camera_is_fixed else [target_px, target_px - tip_px], axis=1)


def _edges(rgb: np.ndarray) -> np.ndarray:
    smooth = cv2.GaussianBlur(rgb.astype(np.float32), (0, 0), 1)
    return np.linalg.norm(np.concatenate(np.gradient(smooth, axis=(0, 1)), axis=2), axis=2)


def _shift_px(before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, float]:
    """The (2,) shift between two (H, W) float32 pictures, and the peak of their phase correlation."""
    window = cv2.createHanningWindow(before.shape[::-1], cv2.CV_32F)
    shift_px, peak = cv2.phaseCorrelate(before.copy(), after.copy(), window)  # It may write to them.
    return np.array(shift_px), peak


def _camera_moved_px(translator: Translator, locator: Locator, real: Images, twins: Twins) -> float:
    """The larger of two figures. The twins trade a fixed camera's move against the poses of the things before it.
    sim_to_real remembers where it saw all that stands still, which hardly shows a move along the line of sight."""
    stage, backdrop_px = locator.stage, 0.0
    if stage.camera_is_fixed and translator.translates_to("real"):
        plain = stage.images(stage.draw(stage.views(stage.likely_states(np.random.default_rng(0), 16, locator.mount))))
        remembered = translator.translate(plain, "real")
        shift_px, peak = _shift_px(*(_edges(backdrop_of(images["rgb"])) for images in (remembered, real)))
        if peak > _LEAST_PEAK:
            backdrop_px = float(np.linalg.norm(shift_px))
    then, now = twins.states.copy(), twins.states.copy()
    then[:, MOUNT], now[:, MOUNT] = locator.mount, twins.mount
    moved_px = (stage.landmarks(now)[1] - stage.landmarks(then)[1])[:, int(not stage.camera_is_fixed)]
    return max(backdrop_px, float(np.median(np.linalg.norm(moved_px, axis=1))))


def _against_twins(translator: Translator, real: Images) -> Examination:
    """The frames' twins are fitted to the frames themselves, and so can witness against the translator."""
    locator = Locator(translator)
    stage, (translated, seen, found) = locator.stage, locator(real)
    twins = find_twins(stage, real, translated)
    plain, trusted = stage.draw(views := stage.views(twins.states)), twins.trusted

    shifts_px = _object_px(stage, seen) - _object_px(stage, twins.states)
    shifts_px = shifts_px[np.arange(len(seen)), np.linalg.norm(shifts_px, axis=2).argmax(axis=1)]
    shifts_px[~(found & trusted)] = np.nan
    ranges_m = np.linalg.norm(stage.landmarks(twins.states)[0][:, 0] - views.camera_to_world[:, :3, 3], axis=1)

    likeness = Likeness(stage, plain, real["rgb"], detailed=True)
    erased = take(without_target(stage, likeness, views, real), trusted)
    return Examination(
        translated,
        ~found,
        shifts_px,
        _correlation(translated["rgb"], plain.rgb),
        outlined=np.where(found[:, None, None], stage.draw(stage.views(seen)).parts, Part.BACKGROUND),
        mm_per_px=1000 * ranges_m / stage.scene.camera.focal_px[0],
        invented=locator(erased).found if trusted.any() else np.zeros(0, bool),
        camera_moved_px=_camera_moved_px(translator, locator, real, twins),
        camera_strain=None if stage.camera_is_fixed else stage.mount_strain(twins.mount),
    )


def _by_edges(translator: Translator, real: Images) -> Examination:
    """With no scene, the object is whatever most sets a frame apart from the others."""
    pieces = np.array_split(np.arange(len(real["rgb"])), -(-len(real["rgb"]) // 16))
    translations = [translator.translate(take(real, piece), "sim") for piece in pieces]
    translated = {key: np.concatenate([piece[key] for piece in translations]) for key in real}
    before, after = (np.array([_edges(rgb) for rgb in images["rgb"]]) for images in (real, translated))
    window_px, shifts_px, kept = (max(before.shape[1:]) // 10,) * 2, [], []
    usual = np.median(before, axis=0)
    for own, theirs in zip(before, after, strict=True):
        novel = np.maximum(own - usual, 0)
        column, row = cv2.minMaxLoc(cv2.blur(novel, window_px))[3]
        strengths = [cv2.blur(novel * edges, window_px)[row, column] / (edges.mean() + 1e-6) for edges in (own, theirs)]
        kept.append(strengths[1] >= _FAINTEST_KEPT * strengths[0])
        shifts_px.append(_shift_px(own, theirs)[0])
    brightness = (images["rgb"].mean(axis=3, keepdims=True, dtype=np.float32) for images in (real, translated))
    return Examination(translated, ~np.array(kept), np.array(shifts_px), _correlation(*brightness))


def examine(translator: Translator, real: Images) -> Examination:
    """:param real: prepared frames, in the order in which they were taken."""
    return (_against_twins if translator.spec.scene else _by_edges)(translator, real)
