"""Find each real frame's twin: the simulator state whose render matches it. No label is needed.

A rough translation of the frame gives the first guess. From there the frame itself decides: a render is repainted
in the real cell's colours, and Gauss-Newton moves it until the edges of both agree. All frames share one camera mount.
"""

import cv2
import numpy as np

from real2sim.core.camera import rigid_transforms
from real2sim.core.scene import Part, Scene
from real2sim.core.sim_batch import SimBatch
from real2sim.sim.simulator import Simulator

# Columns of a state. The camera's shift along its own axis is left out: broken edges make real parts look smaller
# than drawn, and the fit would answer by backing the camera away.
_HAND, _GRIP, _TURN, _SHIFT = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 11)
_POSITION_ONLY, _OWN, _ALL = 3, 6, 11  # The first columns, that each frame has for itself, and all of them.
_BATCH = 128
_GUESSES = 2000
_KEPT_SHARE = 0.9
_COLOURS = 2**14
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _edges(image: np.ndarray, scale: int) -> np.ndarray:
    """A flat band-pass of an (H, W, 3) image. It keeps detail of about `scale` pixels, and drops soft shadows."""
    image = np.asarray(image, np.float32)
    if scale > 1:
        image = cv2.resize(image, None, fx=1 / scale, fy=1 / scale, interpolation=cv2.INTER_AREA)
    image = cv2.GaussianBlur(image, (5, 5), 1)
    return (image - cv2.blur(image, (5, 5))).ravel()


def _colour_keys(rgb: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """(N, H, W): pixels of plain renders that should look alike in the real cell get the same key."""
    coarse = (rgb >> 4).astype(np.uint16)
    keys = coarse[..., 0] << 8 | coarse[..., 1] << 4 | coarse[..., 2]
    held, target = ((parts == part).view(np.uint8).reshape(-1, parts.shape[2]) for part in (Part.HELD, Part.TARGET))
    # A real rim is chamfered, and a gap beside the peg is darker than an open hole. Both would pass for a wider gap.
    rim, gap = cv2.dilate(target, _CROSS) & ~held, cv2.dilate(held, _CROSS, iterations=4) & target
    return keys | (rim + 2 * gap).astype(np.uint16).reshape(keys.shape) << 12


class TwinFinder:
    """States are rows of: hand position, grip error, camera turn and camera shift, in metres and radians."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._simulator = Simulator(scene, [2] * _BATCH, seed=0)
        self._palette: np.ndarray | None = None  # The real colour for each key. None: the plain look.
        pixel_m, pixel_rad = scene.view_width_m / scene.image.width, 1 / scene.camera.focal_px[0]
        # Each moves the picture by about a pixel.
        point_m, turn_rad = (
            [0.8 * pixel_m, 0.8 * pixel_m, 3 * pixel_m],
            [0.8 * pixel_rad, 0.8 * pixel_rad, 3 * pixel_rad],
        )
        self._nudges = np.array([*point_m, *point_m, *turn_rad, pixel_m / 2, pixel_m / 2])
        spread = scene.randomization
        mount_limits = np.repeat([np.radians(spread.mount_turn_deg), spread.mount_shift_m], [3, 2])
        limits = [1, 1, 1, *scene.skill.grip_error_m, *mount_limits]  # The hand may be anywhere.
        self._prior_stds = np.array(limits) / 2 + 1e-9

    def _render(self, states: np.ndarray) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Plain images and part masks."""
        image, batches = self._scene.image, []
        parts = np.empty((len(states), image.height, image.width), np.int32)
        for start in range(0, len(states), _BATCH):
            some = states[start : start + _BATCH]
            mounts = rigid_transforms(some[:, _TURN], np.pad(some[:, _SHIFT], ((0, 0), (0, 1))))
            indices = self._simulator.arrange(some[:, _HAND] + some[:, _GRIP], some[:, _GRIP], mounts)
            batches.append(self._simulator.render(indices, parts=parts[start : start + _BATCH]))
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}, parts

    def _predict(self, states: np.ndarray, scale: int) -> np.ndarray:
        """The edges that each state would show."""
        edges = []
        for start in range(0, len(states), _BATCH):
            plain, parts = self._render(states[start : start + _BATCH])
            rgb = plain["rgb"]
            if self._palette is not None:
                rgb = self._palette.take(_colour_keys(rgb, parts), axis=0)
            edges += [_edges(image, scale) for image in rgb]
        return np.array(edges)

    def _learn_palette(self, states: np.ndarray, real_rgb: np.ndarray) -> None:
        plain, parts = self._render(states)
        keys, pixels = _colour_keys(plain["rgb"], parts).ravel(), real_rgb.reshape(-1, 3).T
        sums = np.stack([np.bincount(keys, channel, _COLOURS) for channel in pixels], axis=1)
        counts = np.bincount(keys, minlength=_COLOURS)[:, None]
        self._palette = ((sums + sums.sum(axis=0) / len(keys)) / (counts + 1)).astype(np.float32)

    def _search(self, like: np.ndarray, seen: np.ndarray, scale: int, rng: np.random.Generator) -> np.ndarray:
        """For each row of `seen`, the best of many states that have the camera mount of `like`."""
        skill, guesses = self._scene.skill, np.tile(like, (_GUESSES, 1))
        heights_m = (skill.start_height_m[1] + skill.descent_m) * rng.random(_GUESSES)
        guesses[:, _HAND] = skill.likely_tips_m(rng, heights_m) * [1.25, 1.25, 1]
        guesses[:, _GRIP] = 0
        edges = self._predict(guesses, scale)
        return guesses[np.argmax(seen @ edges.T / (np.linalg.norm(edges, axis=1) + 1e-6), axis=1)]

    def _refine(self, states: np.ndarray, seen: np.ndarray, scale: int, free: int) -> tuple[np.ndarray, np.ndarray]:
        """Move the first `free` columns. Returns the new states, and how badly each fitted before its last move."""
        count, own = len(states), min(free, _OWN)
        nudges = self._nudges[:free] * scale
        offsets = np.eye(_ALL)[:free] * nudges[:, None]
        slopes = np.empty((count, free, seen.shape[1]), np.float32)
        for state, slope in zip(states, slopes, strict=True):
            ahead, behind = np.split(self._predict(np.vstack([state + offsets, state - offsets]), scale), 2)
            slope[:] = (ahead - behind) / 2
        stiffness = (nudges / self._prior_stds[:free]) ** 2
        stiffness[own:] *= 0.5  # Counted in every frame, because the model's faults repeat in every frame too.
        states = states.copy()
        for _ in range(4):
            residuals = seen - self._predict(states, scale)
            squares = np.square(residuals).reshape(count, -1, 3) @ np.full(3, 1 / 3, np.float32)
            noise = 4 * np.median(squares[:, ::7]) + 0.01
            # Cauchy weights let stickers and clutter go. Neighbouring pixels say much the same, hence the tenth.
            weighted = slopes * np.repeat(0.1 / (noise + squares), 3, axis=1)[:, None]
            curvature = weighted @ slopes.transpose(0, 2, 1) + np.diag(stiffness + 1e-3)
            pull = (weighted @ residuals[..., None])[..., 0] - stiffness * states[:, :free] / nudges
            # Jagged renders overstate the curvature, so the steps are lengthened.
            states[:, :free] += 1.5 * _solve(curvature, pull, own).clip(-2, 2) * nudges
        return states, np.log1p(squares / 8).mean(axis=1)

    def states(self, real_rgb: np.ndarray, rough_rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state of each of (N, H, W, 3) frames, given their rough translations, and how badly each fits."""
        rng, self._palette = np.random.default_rng(0), None
        rough, real = (
            {s: np.array([_edges(x, s) for x in rgb]) for s in scales}
            for rgb, scales in ((rough_rgb, (4, 2)), (real_rgb, (1, 2, 3)))
        )
        states = self._search(np.zeros(_ALL), rough[4], 4, rng)
        for scale in (4, 2):
            states, _ = self._refine(states, rough[scale], scale, _ALL)
        # Where the translation misleads, a search on the frame itself does better.
        self._learn_palette(states, real_rgb)
        rivals, _ = self._refine(self._search(states[0], real[3], 3, rng), real[2], 2, _POSITION_ONLY)
        (states, misfits), (rivals, rival_misfits) = (
            self._refine(s, real[1], 1, _POSITION_ONLY) for s in (states, rivals)
        )
        states = np.where((rival_misfits < misfits)[:, None], rivals, states)
        for _ in range(2):
            self._learn_palette(states, real_rgb)
            states, misfits = self._refine(states, real[1], 1, _ALL)
        return states, misfits

    def twins(self, real_rgb: np.ndarray, rough_rgb: np.ndarray) -> tuple[np.ndarray, SimBatch]:
        """The indices of the frames that fit well, and their twins."""
        states, misfits = self.states(real_rgb, rough_rgb)
        kept = np.sort(np.argsort(misfits, kind="stable")[: max(1, round(_KEPT_SHARE * len(states)))])
        plain, parts = self._render(states[kept])
        return kept, SimBatch(plain, mask=parts)


def _solve(curvature: np.ndarray, pull: np.ndarray, own: int) -> np.ndarray:
    """Newton steps (N, K) whose columns from `own` on are the same for all frames, by the Schur complement."""
    inverse, coupling = np.linalg.inv(curvature[:, :own, :own]), curvature[:, :own, own:]
    carried = coupling.transpose(0, 2, 1) @ inverse
    shared = np.linalg.solve(
        (curvature[:, own:, own:] - carried @ coupling).sum(axis=0),
        (pull[:, own:] - (carried @ pull[:, :own, None])[..., 0]).sum(axis=0),
    )
    steps = (inverse @ (pull[:, :own] - coupling @ shared)[..., None])[..., 0]
    return np.hstack([steps, np.tile(shared, (len(steps), 1))])
