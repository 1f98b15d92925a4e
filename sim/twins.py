"""Find each real frame's twin: the simulator state whose render matches it. No label is needed.

A rough translation of the frame gives the first guess. From there the frame itself decides: a render is repainted
in the real cell's colours, and Gauss-Newton moves it until the edges of both agree. All frames share one camera mount.
"""

import cv2
import numpy as np

from real2sim.core.camera import rigid_transforms
from real2sim.core.scene import Part, Scene
from real2sim.core.sim_batch import SimBatch
from real2sim.sim.matching import LEVELS_PER_PIXEL_OF_DEPTH, band_pass, shared_steps
from real2sim.sim.simulator import Simulator

# A state is a world's pose, then these columns for the camera: its turn, and its shift. The shift along its own axis is
# left out: broken edges make real parts look smaller than drawn, and the fit would answer by backing the camera away.
_TURN, _SHIFT, _CAMERA_COLUMNS = slice(-5, -2), slice(-2, None), 5
_BATCH = 128
_GUESSES = 2000
_KEPT_SHARE = 0.9
_COLOURS = 2**14
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))

Images = dict[str, np.ndarray]


def _colour_keys(rgb: np.ndarray, parts: np.ndarray, *, has_hole: bool) -> np.ndarray:
    """(N, H, W): pixels of plain renders that should look alike in the real cell get the same key."""
    coarse = (rgb >> 4).astype(np.uint16)
    keys = coarse[..., 0] << 8 | coarse[..., 1] << 4 | coarse[..., 2]
    if not has_hole:
        return keys
    held, target = ((parts == part).view(np.uint8).reshape(-1, parts.shape[2]) for part in (Part.HELD, Part.TARGET))
    # A real rim is chamfered, and a gap beside the peg is darker than an open hole. Both would pass for a wider gap.
    rim, gap = cv2.dilate(target, _CROSS) & ~held, cv2.dilate(held, _CROSS, iterations=4) & target
    return keys | (rim + 2 * gap).astype(np.uint16).reshape(keys.shape) << 12


class TwinFinder:
    def __init__(self, scene: Scene) -> None:
        self._image = scene.image
        self._simulator = Simulator(scene, [2] * _BATCH, seed=0)
        self._world = self._simulator.world
        self._palette: np.ndarray | None = None  # The real colour for each key. None: the plain look.
        self._pixel_m, pixel_rad = scene.view_width_m / scene.image.width, 1 / scene.camera.focal_px[0]
        self._layout = layout = self._world.pose_layout(self._pixel_m)
        self._nudges = np.array([*layout.per_pixel, *np.array([0.8, 0.8, 3]) * pixel_rad, *[self._pixel_m / 2] * 2])
        spread = scene.randomization
        mount_limits = np.repeat([np.radians(spread.mount_turn_deg), spread.mount_shift_m], [3, 2])
        self._usual = np.pad(layout.usual, (0, _CAMERA_COLUMNS))
        self._prior_stds = np.append(layout.spread, mount_limits / 2) + 1e-9

    def _render(self, states: np.ndarray) -> tuple[Images, np.ndarray]:
        """Plain images and part masks."""
        batches, parts = [], np.empty((len(states), self._image.height, self._image.width), np.int32)
        for start in range(0, len(states), _BATCH):
            some = states[start : start + _BATCH]
            mounts = rigid_transforms(some[:, _TURN], np.pad(some[:, _SHIFT], ((0, 0), (0, 1))))
            indices = self._simulator.arrange(some[:, :-_CAMERA_COLUMNS], mounts)
            batches.append(self._simulator.render(indices, parts=parts[start : start + _BATCH]))
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}, parts

    def _edges_of(self, images: Images, scale: int) -> np.ndarray:
        layers = np.asarray(images["rgb"], np.float32)
        if self._image.has_depth:
            levels = images["depth_m"][..., None] * np.float32(LEVELS_PER_PIXEL_OF_DEPTH / self._pixel_m)
            layers = np.concatenate([layers, levels], axis=3)
        return np.array([band_pass(image, scale) for image in layers])

    def _predict(self, states: np.ndarray, scale: int) -> np.ndarray:
        """The edges that each state would show."""
        edges = []
        for start in range(0, len(states), _BATCH):
            images, parts = self._render(states[start : start + _BATCH])
            if self._palette is not None:
                keys = _colour_keys(images["rgb"], parts, has_hole=self._world.target_is_hole)
                images["rgb"] = self._palette.take(keys, axis=0)
            edges.append(self._edges_of(images, scale))
        return np.concatenate(edges)

    def _learn_palette(self, states: np.ndarray, real_rgb: np.ndarray) -> None:
        plain, parts = self._render(states)
        keys = _colour_keys(plain["rgb"], parts, has_hole=self._world.target_is_hole).ravel()
        sums = np.stack([np.bincount(keys, channel, _COLOURS) for channel in real_rgb.reshape(-1, 3).T], axis=1)
        counts = np.bincount(keys, minlength=_COLOURS)[:, None]
        self._palette = ((sums + sums.sum(axis=0) / len(keys)) / (counts + 1)).astype(np.float32)

    def _search(self, like: np.ndarray, images: Images, scale: int, rng: np.random.Generator) -> np.ndarray:
        """For each image, the best of many states that have the camera mount of `like`: one thing after another."""
        seen, usual = self._edges_of(images, scale), np.append(self._layout.usual, like[-_CAMERA_COLUMNS:])
        states = np.tile(usual, (len(seen), 1))
        for columns in self._layout.things:
            guesses = np.tile(usual, (_GUESSES, 1))
            guesses[:, columns] = self._world.search_poses(rng, _GUESSES)[:, columns]
            edges = self._predict(guesses, scale)
            if columns is self._layout.things[0]:
                unexplained = seen
            else:  # What stands still, or is already found, must not pass for this thing.
                unexplained = seen - self._predict(states, scale)
                unexplained -= np.median(unexplained, axis=0)
                edges -= np.median(edges[:50], axis=0)
            best = np.argmax(unexplained @ edges.T / (np.linalg.norm(edges, axis=1) + 1e-6), axis=1)
            states[:, columns] = guesses[best][:, columns]
        return states

    def _refine(self, states: np.ndarray, images: Images, scale: int, free: int) -> tuple[np.ndarray, np.ndarray]:
        """Move the first `free` columns. Returns the new states, and how badly each fitted before its last move."""
        seen, channels = self._edges_of(images, scale), self._image.channels
        count, own = len(states), min(free, len(self._layout.usual))
        nudges = self._nudges[:free] * scale
        offsets = np.eye(states.shape[1])[:free] * nudges[:, None]
        slopes = np.empty((count, free, seen.shape[1]), np.float32)
        for state, slope in zip(states, slopes, strict=True):
            ahead, behind = np.split(self._predict(np.vstack([state + offsets, state - offsets]), scale), 2)
            slope[:] = (ahead - behind) / 2
        stiffness = (nudges / self._prior_stds[:free]) ** 2
        stiffness[own:] *= 0.5  # Counted in every frame, because the model's faults repeat in every frame too.
        states = states.copy()
        for _ in range(4):
            residuals = seen - self._predict(states, scale)
            squares = np.square(residuals).reshape(count, -1, channels) @ np.full(channels, 1 / channels, np.float32)
            noise = 4 * np.median(squares[:, ::7]) + 0.01
            # Cauchy weights let stickers and clutter go. Neighbouring pixels say much the same, hence the tenth.
            weighted = slopes * np.repeat(0.1 / (noise + squares), channels, axis=1)[:, None]
            curvature = weighted @ slopes.transpose(0, 2, 1) + np.diag(stiffness + 1e-3)
            pull = (weighted @ residuals[..., None])[..., 0] - stiffness * (states - self._usual)[:, :free] / nudges
            # Jagged renders overstate the curvature, so the steps are lengthened.
            states[:, :free] += 1.5 * shared_steps(curvature, pull, own).clip(-2, 2) * nudges
        return states, np.log1p(squares / 8).mean(axis=1)

    def states(self, real: Images, rough: Images) -> tuple[np.ndarray, np.ndarray]:
        """The state of each real frame, given their rough translations, and how badly each fits."""
        rng, self._palette = np.random.default_rng(0), None
        coarse, placing, every = self._layout.search_px, self._layout.placing, len(self._usual)
        states = self._search(self._usual, rough, coarse, rng)
        for scale in (coarse, 2):
            states, _ = self._refine(states, rough, scale, every)
        # Where the translation misleads, a search on the frame itself does better.
        self._learn_palette(states, real["rgb"])
        rivals, _ = self._refine(self._search(states[0], real, min(3, coarse), rng), real, 2, placing)
        (states, misfits), (rivals, rival_misfits) = (self._refine(s, real, 1, placing) for s in (states, rivals))
        states = np.where((rival_misfits < misfits)[:, None], rivals, states)
        # Coarsely first: at full detail the mount cannot leave a shift that the rough translation had in every frame.
        for scale in (2, 2, 2, 1, 1):
            self._learn_palette(states, real["rgb"])
            states, misfits = self._refine(states, real, scale, every)
        return states, misfits

    def twins(self, real: Images, rough: Images) -> tuple[np.ndarray, SimBatch]:
        """The indices of the frames that fit well, and their twins."""
        states, misfits = self.states(real, rough)
        kept = np.sort(np.argsort(misfits, kind="stable")[: max(1, round(_KEPT_SHARE * len(states)))])
        plain, parts = self._render(states[kept])
        if self._image.has_depth:  # The camera's distance was not fitted, and the translator must not alter depth.
            plain["depth_m"] += np.median(real["depth_m"][kept] - plain["depth_m"]) * (plain["depth_m"] > 0)
        return kept, SimBatch(plain, mask=parts)
