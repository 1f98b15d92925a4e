"""Find the states whose renders match some pictures: by a search, and then by Gauss-Newton on their edges."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from real2sim.core.scene import Part
from real2sim.core.sharing import THREADS
from real2sim.core.sim_batch import Images, take
from real2sim.sim import slopes
from real2sim.sim.likeness import Likeness
from real2sim.sim.matching import LEVELS_PER_PIXEL_OF_DEPTH, band_pass, shared_steps
from real2sim.sim.render.layout import Views
from real2sim.sim.stage import BATCH, MOUNT, MOUNT_COLUMNS, POSE, Drawing, Stage, views_at

_GUESSES = 2000
_MOUNT_PRIOR = 0.1  # It counts in every frame, because the model's faults repeat in every frame too.
_STRIDE = 1.2  # Cauchy weights and jagged outlines both overstate the curvature.
_PATTERN_SHARE = 0.8  # Of the residual that all frames have in common.
_FEWEST_HOLE_PIXELS = 60  # A thinner crescent beside the peg is mostly blur.
_HELD_MARGIN = 0.99  # An object is taken to be in the gripper only if that fits so much better.
_PIECE = 8  # The images that a thread takes at a time. They stay in its cache.
_MOST_THREADS = 4  # More would wait for the GIL, so `share_out`, which takes every core, does not suit.
T = TypeVar("T")


def _batches(count: int, most: int) -> Iterator[slice]:
    """Of about equal size."""
    size = -(-count // -(-count // most))
    return (slice(start, start + size) for start in range(0, count, size))


def _in_pieces(work: Callable[[slice], list[T]], count: int) -> list[T]:
    """Shares `count` images out among threads. Returns what `work` gives for each, in their order."""
    with ThreadPoolExecutor(min(THREADS, _MOST_THREADS)) as pool:
        return [result for results in pool.map(work, _batches(count, _PIECE)) for result in results]


def _body_to_camera(views: Views) -> np.ndarray:
    return np.linalg.inv(views.camera_to_world)[:, None] @ views.body_to_world


class Fitter:
    """:param likeness: the look of the pictures. None: the plain one, as in a translation."""

    def __init__(self, stage: Stage, likeness: Likeness | None = None) -> None:
        self._stage, self._likeness = stage, likeness
        self._layout = layout = stage.world.pose_layout(stage.pixel_m)
        self.coarse_px = layout.search_px * max(1, round(stage.scene.image.width / 128))
        self._known_guesses: dict[tuple[bytes, int], list[tuple[np.ndarray, np.ndarray]]] = {}
        pixel_rad = 1 / stage.scene.camera.focal_px[0]
        self._nudges = np.array([*layout.per_pixel, *np.array([0.8, 0.8, 3]) * pixel_rad, *[stage.pixel_m / 2] * 3])
        # The shift along the camera's axis is held at 0. Broken edges make real parts look smaller than drawn, and the
        # fit would answer by backing the camera away.
        mount_limits = np.repeat([*stage.mount_limits, 0], [3, 2, 1])
        self._stiffness = (self._nudges / (np.append(layout.spread, mount_limits / 2) + 1e-9)) ** 2
        self._stiffness[MOUNT] *= _MOUNT_PRIOR

    def _layers(self, images: Images) -> np.ndarray:
        layers = np.asarray(images["rgb"], np.float32)
        if "depth_m" not in images:
            return layers
        levels = images["depth_m"][..., None] * np.float32(LEVELS_PER_PIXEL_OF_DEPTH / self._stage.pixel_m)
        return np.concatenate([layers, levels], axis=3)

    def _painted(self, drawing: Drawing) -> np.ndarray:
        colours = {"rgb": self._likeness.paint(drawing)} if self._likeness else {}
        return self._layers(self._stage.images(drawing) | colours)

    def _drawn_edges(self, states: np.ndarray, scale: int) -> np.ndarray:
        views = self._stage.views(states)

        def edges(some: slice) -> list[np.ndarray]:
            return [band_pass(image, scale) for image in self._painted(self._stage.draw(views_at(views, some)))]

        return np.array(_in_pieces(edges, len(states)))

    def _guesses(self, usual: np.ndarray, scale: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each thing, states that differ in it alone, and their edges as unit vectors."""
        if (key := (usual.tobytes(), scale)) not in self._known_guesses:
            rng, found = np.random.default_rng(0), list[tuple[np.ndarray, np.ndarray]]()
            for columns in self._layout.things:
                guesses = np.tile(usual, (_GUESSES, 1))
                guesses[:, columns] = self._stage.world.search_poses(rng, _GUESSES)[:, columns]
                edges = self._drawn_edges(guesses, scale)
                edges -= self._drawn_edges(usual[None], scale) * bool(found)
                found.append((guesses, edges / (np.linalg.norm(edges, axis=1, keepdims=True) + 1e-6)))
            self._known_guesses[key] = found
        return self._known_guesses[key]

    def search(self, images: Images, mount: np.ndarray, *, ignore_still: bool = False) -> np.ndarray:
        """For each image, the best of many states with this (6,) camera mount: one thing after another, then refined.

        :param ignore_still: what is in most of the images must not pass for the second thing.
        """
        usual, scale = np.append(self._layout.usual, mount), self.coarse_px
        unexplained = seen = np.array([band_pass(image, scale) for image in self._layers(images)])
        states = np.tile(usual, (len(seen), 1))
        for columns, (guesses, edges) in zip(self._layout.things, self._guesses(usual, scale), strict=True):
            if columns is not self._layout.things[0]:
                unexplained = seen - self._drawn_edges(states, scale)
                unexplained -= np.median(unexplained, axis=0) * ignore_still
            states[:, columns] = guesses[np.argmax(unexplained @ edges.T, axis=1)][:, columns]
        for finer in sorted({scale, max(2, scale // 2), 2}, reverse=True):
            states, _ = self.refine(states, images, finer)
        return states

    def _twists(self, states: np.ndarray, free: int) -> np.ndarray:
        """(N, bodies, 6, free): how each body moves before the camera, for a nudge of each column."""
        camera_to_body, twists = np.linalg.inv(_body_to_camera(self._stage.views(states))), []
        for offset in np.diag(self._nudges)[:free]:
            ahead, behind = (_body_to_camera(self._stage.views(states + side * offset)) for side in (0.5, -0.5))
            twists.append(((ahead - behind) @ camera_to_body)[..., [2, 0, 1, 0, 1, 2], [1, 2, 0, 3, 3, 3]])
        twists_array = np.stack(twists, axis=-1)
        if self._likeness and self._likeness.backdrop is not None:
            twists_array[:, self._stage.stands_still] = 0
        return twists_array

    def _compared(self, views: Views, images: Images, scale: int) -> list[slopes.Comparison]:
        drawing = self._stage.draw(views)
        drawn = self._painted(drawing)
        residuals = [band_pass(seen - render, scale) for seen, render in zip(self._layers(images), drawn, strict=True)]
        columns = residuals, drawn, drawing.depth_m, drawing.bodies, views.intrinsics_px
        return [slopes.Comparison(*row) for row in zip(*columns, strict=True)]

    def _batch_mismatches(self, states: np.ndarray, images: Images, scale: int) -> list[slopes.Mismatch]:
        stage, views = self._stage, self._stage.views(states)
        comparisons = _in_pieces(
            lambda some: self._compared(views_at(views, some), take(images, some), scale), len(states)
        )
        if self._likeness and not stage.camera_is_fixed:
            # The peg's shading is the same in every frame, and would pull at it. Where it hides what moves behind it is
            # the better clue.
            pattern = _PATTERN_SHARE * (sum(one.residual for one in comparisons) / len(comparisons))
            for one in comparisons:
                one.residual[:] -= pattern

        def mismatch(index: int) -> slopes.Mismatch:
            edges = slopes.mismatch(comparisons[index], len(stage.stands_still), scale)
            if "depth_m" in images:
                slopes.add_ranges(edges, comparisons[index], images["depth_m"][index], 2 * stage.pixel_m)
            return edges

        return _in_pieces(lambda some: list(map(mismatch, range(len(states))[some])), len(states))

    def _mismatches(self, states: np.ndarray, images: Images, scale: int) -> Iterator[slopes.Mismatch]:
        for some in _batches(len(states), BATCH):
            yield from self._batch_mismatches(states[some], take(images, some), scale)

    def refine(
        self, states: np.ndarray, images: Images, scale: int, steps: int = 4, *, mount: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Better states, and how badly each fitted before its last move. With `mount`, their shared mount moves too."""
        own = states.shape[1] - MOUNT_COLUMNS
        free, states = own + mount * MOUNT_COLUMNS, states.copy()
        twists, nudges, stiffness = self._twists(states, free), self._nudges[:free], self._stiffness[:free]
        expected = np.pad(self._stage.world.expected_poses(states[:, POSE], self._layout), ((0, 0), (0, MOUNT_COLUMNS)))
        for _ in range(steps):
            curvature, pull, misfits = map(np.array, zip(*self._mismatches(states, images, scale), strict=True))
            curvature = (twists.swapaxes(2, 3) @ curvature @ twists).sum(axis=1) + np.diag(stiffness + 0.02 / scale**2)
            pull = np.einsum("nbtk,nbt->nk", twists, pull) - stiffness * (states - expected)[:, :free] / nudges
            moves = _STRIDE * shared_steps(curvature, pull, own) / scale
            # The frames' own moves make up for the mount's, so they are shortened with it.
            moves /= np.abs(moves[0, own:]).max(initial=2) / 2
            states[:, :free] += moves.clip(-2, 2) * scale * nudges
        return states, misfits

    def best_of(self, candidates: list[np.ndarray], images: Images) -> tuple[np.ndarray, np.ndarray]:
        """For each image the candidate that fits best once refined, or the same with the object in the gripper."""
        fits = [self.refine(states, images, 1) for states in candidates]
        best = np.argmin([misfits for _, misfits in fits], axis=0), np.arange(len(candidates[0]))
        states, misfits = (np.array(values)[best] for values in zip(*fits, strict=True))
        held = np.hstack([self._stage.world.held_poses(states[:, POSE]), states[:, MOUNT]])
        if len(differing := np.flatnonzero((held != states).any(axis=1))):
            held, held_misfits = self.refine(held[differing], take(images, differing), 1)
            better = held_misfits < _HELD_MARGIN * misfits[differing]
            states[differing[better]], misfits[differing[better]] = held[better], held_misfits[better]
        return states, misfits

    def target_shown(self, states: np.ndarray, images: Images, least_area: float = 0) -> np.ndarray:
        """(N,): about 1 where an image shows the target as its state has it, and about 0 where it shows none.

        :param least_area: a target counts as none if it covers less than this share of what the median one does.
        """
        stage, shares, areas_px = self._stage, [], []
        for some in _batches(len(states), _PIECE):
            drawing, seen = stage.draw(views := stage.views(states[some])), self._layers(take(images, some))
            drawn, gone = self._painted(drawing), self._painted(stage.draw_without_target(views))
            for image, there, without, parts in zip(seen, drawn, gone, drawing.parts, strict=True):
                expected = band_pass(there - without, 2)
                shares.append(expected @ band_pass(image - without, 2) / (expected @ expected + 1))
                hole, workpiece = parts == Part.TARGET, parts == Part.FIXTURE
                areas_px.append(np.count_nonzero(hole))
                if stage.world.target_is_hole and workpiece.any() and areas_px[-1] >= _FEWEST_HOLE_PIXELS:
                    # The workpiece may be there and its hole filled in.
                    filled = there[workpiece].mean(axis=0)
                    expected = there[hole] - filled
                    shares[-1] = min(shares[-1], np.sum(expected * (image[hole] - filled)) / (np.sum(expected**2) + 1))
        return np.where(areas_px < least_area * np.median(areas_px), 0, shares)
