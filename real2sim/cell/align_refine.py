"""Gauss-Newton on one camera and every frame's hand, until the edges of repainted renders lie on the frames'.

The slopes come from the picture's gradient and the motion of each body. Differences of renders would be too jagged:
a turn of the camera and a shift of it look almost alike, and what tells them apart would drown.
"""

import cv2
import numpy as np

from real2sim.cell.align_sketch import Sketch, Sketcher
from real2sim.sim.matching import band_pass, shared_steps

_FINER = 2  # Samples along a pixel's side.
_BLUR_PX = 0.6  # Of a camera's lens.
_FACINGS = 64  # Four levels for each of three lamps.
_TINY = 1e-3
_STILL_WEIGHT = 4  # In frames. What stands still repeats its faults, so more frames do not make it more certain.
# How far the guess is taken to be off, as shares of the reach. Its shift counts for more than its doubt deserves, most
# of all along the line of sight: a shadow makes a thing look larger, and the fit would answer by moving closer.
_GUESS_STDS = np.array([1, 1, 1, 0.28, 0.28, 0.15])
_TILES = 5  # Along each side, for the jackknife.


def _shrunk(image: np.ndarray, times: int) -> np.ndarray:
    height, width = (side // times for side in image.shape[:2])
    return cv2.resize(image[: height * times, : width * times], (width, height), interpolation=cv2.INTER_AREA)


def _twists(moved: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(..., 6): the small turn and shift that take (..., 4, 4) poses to `moved`."""
    motion = moved @ np.linalg.inv(poses)
    return np.concatenate([motion[..., [2, 0, 1], [1, 2, 0]], motion[..., :3, 3]], axis=-1)


def _compared(image: np.ndarray, scale: int) -> np.ndarray:
    """(h, w, C', ...) from (H, W, C, ...): the edges and, since a plane has none, also the depth itself."""
    small = _shrunk(image.reshape(*image.shape[:2], -1), scale)
    shape = *small.shape[:2], *image.shape[2:]
    return np.concatenate([band_pass(small, 1).reshape(shape), small.reshape(shape)[:, :, 3:]], axis=2)


def _weights(misses: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Cauchy weights, which let clutter go. No edge counts as sharper than a fraction of a pixel."""
    squares = np.square(misses)
    noise = 4 * np.median(squares.reshape(-1, misses.shape[-1])[::7], axis=0) + 0.01
    squares[..., :3] = squares[..., :3].mean(axis=-1, keepdims=True)
    weights = 0.1 / (noise + 0.05 * contrast + squares)  # Neighbouring pixels say much the same, hence the tenth.
    weights[..., 4:] *= 0.1  # In plain depth they do so over whole surfaces.
    return weights


def _tile_sums(slopes: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(tiles, K, K + 1): the curvature of each tile of the picture, and in the last column its pull."""
    columns = np.concatenate([slopes, misses[..., None]], axis=-1) * np.sqrt(weights)[..., None]
    tiles = [tile for band in np.array_split(columns, _TILES) for tile in np.array_split(band, _TILES, axis=1)]
    return np.array([flat[:, :-1].T @ flat for flat in (tile.reshape(-1, tile.shape[-1]) for tile in tiles)], float)


class Refinement:
    """levels: (N, H, W, C) float32 frames. A fourth channel is depth, in the sketcher's levels."""

    def __init__(self, sketcher: Sketcher, levels: np.ndarray, change: np.ndarray, poses: np.ndarray) -> None:
        self.change, self.poses = change.copy(), poses.copy()
        self._heading, self._stride = np.zeros(6), 1.0
        self._sketcher, self._levels, self._size_px = sketcher, levels, (levels.shape[2], levels.shape[1])
        loose = [column for thing in sketcher.layout.things[1:] for column in thing]
        self._free = np.setdiff1d(np.flatnonzero(sketcher.layout.spread), loose)
        self._units = np.append(sketcher.layout.per_pixel[self._free], sketcher.reach)
        self.palette = np.tile(levels[..., :3].mean(axis=(0, 1, 2)), (_FACINGS * len(sketcher.geom_body), 1))
        # Each frame is sampled at other spots, or a level edge would jump by half a pixel in all of them at once.
        self._jitter_px = np.pad(np.outer(np.arange(len(levels)), [0.7549, 0.5698]) % 1 - 0.5, ((0, 0), (2, 0)))
        self._intrinsics_px = fx, fy, cx, cy = sketcher.intrinsics_px(self._size_px).tolist()
        rows, columns = np.indices((*levels.shape[1:3], 1), np.float32)[:2]
        self._rays = (columns - cx) / fx, (rows - cy) / fy

    def _draw(self, bodies: np.ndarray) -> Sketch:
        width, height = self._size_px
        return self._sketcher.draw(bodies, self.change, (_FINER * width, _FINER * height), self._jitter_px)

    @staticmethod
    def _keys(sketch: Sketch) -> np.ndarray:
        """Pixels of one geom that face the same way should look alike, and get the same key."""
        facing = sketch.facing >> 6
        return sketch.geoms * _FACINGS + (facing[..., 0] << 4 | facing[..., 1] << 2 | facing[..., 2])

    def _paint(self, sketch: Sketch) -> np.ndarray:
        """The sketch as the frames' camera would show it. Each call brings the palette closer to the frames."""
        keys = self._keys(sketch)

        def painted() -> np.ndarray:
            sharp = (_shrunk(self.palette.take(one, axis=0), _FINER) for one in keys)
            return np.array([cv2.GaussianBlur(one, (3, 3), _BLUR_PX) for one in sharp])

        sampled = np.ravel([one[n // _FINER % _FINER :: _FINER, n % _FINER :: _FINER] for n, one in enumerate(keys)])
        misses = (self._levels[..., :3] - painted()).reshape(-1, 3)
        sums = np.stack([np.bincount(sampled, miss, len(self.palette)) for miss in misses.T], axis=1)
        sums = sums.reshape(-1, _FACINGS, 3)
        counts = np.bincount(sampled, minlength=len(self.palette)).reshape(-1, _FACINGS, 1)
        of_geom = sums.sum(axis=1, keepdims=True) / (counts.sum(axis=1, keepdims=True) + 1)
        self.palette += ((sums + 20 * of_geom) / (counts + 20)).reshape(-1, 3)  # A rare facing follows its geom.
        if self._levels.shape[3] == 3:
            return painted()
        depth_m = np.array([_shrunk(one, _FINER) for one in sketch.depth_m])
        return np.concatenate([painted(), depth_m[..., None] * self._sketcher.levels_per_m], axis=3)

    def _motions(self, bodies: np.ndarray) -> np.ndarray:
        """(N, bodies, 6, K): how each body moves before the camera, for each free column and then the change's."""
        sketcher, to_camera = self._sketcher, np.linalg.inv(self._sketcher.camera_to_body(self.change))
        twists = []
        for column in self._free:
            poses = self.poses.copy()
            poses[:, column] -= _TINY * sketcher.layout.per_pixel[column]  # Backward: a gripper opens no further.
            twists.append(-_twists(to_camera @ sketcher.bodies(poses), to_camera @ bodies))
        for nudge in np.diag(_TINY * sketcher.reach):
            twist = _twists(np.linalg.inv(sketcher.camera_to_body(self.change + nudge)), to_camera)
            twists.append(np.broadcast_to(twist, twists[0].shape))
        return (np.stack(twists, axis=-1) / _TINY).astype(np.float32)

    def _owners(self, depth_m: np.ndarray, geoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depth and body that each pixel moves with. Along an outline that is the nearer side."""
        depth_m, body_bits = np.where(depth_m > 0, depth_m, 1e3), 0xFFF
        # The body rides in the last bits of the depth, so that one erosion finds both.
        packed = (depth_m.view(np.int32) & ~body_bits | self._sketcher.geom_body.take(geoms)).astype(np.int32)
        nearest_m = cv2.erode(packed.view(np.float32), np.ones((6, 6)))[1::_FINER, 1::_FINER].copy()
        own_m = _shrunk(depth_m, _FINER)
        return np.where(own_m < 1.03 * nearest_m, own_m, nearest_m), nearest_m.view(np.int32) & body_bits

    def _slopes(self, image: np.ndarray, z_m: np.ndarray, twists: np.ndarray) -> np.ndarray:
        """(H, W, C, K) for one frame, from (H, W, 1) depths and (H, W, 6, K) motions."""
        (x, y), (wx, wy, wz, vx, vy, vz) = self._rays, np.moveaxis(twists, 2, 0)
        away = wx * y - wy * x + vz / z_m
        flow = np.stack([wy - wz * y + vx / z_m - x * away, wz * x - wx + vy / z_m - y * away], axis=2)
        gradient = [-self._intrinsics_px[axis] * np.gradient(image, axis=1 - axis) for axis in (0, 1)]
        slopes = np.stack(gradient, axis=3) @ flow
        slopes[:, :, 3:] += (away * z_m * self._sketcher.levels_per_m)[:, :, None]
        return slopes

    def _linearise(self, scale: int) -> np.ndarray:
        """(N, tiles, K, K + 1), as in `_tile_sums`. What moves is judged in each frame, what does not in their mean."""
        sketcher, count, own = self._sketcher, len(self.poses), len(self._free)
        bodies = sketcher.bodies(self.poses)
        sketch, motions = self._draw(bodies), self._motions(bodies)
        images = self._paint(sketch)
        predicted, seen = (np.array([_compared(one, scale) for one in some]) for some in (images, self._levels))
        misses, contrast = seen - predicted, np.array([cv2.blur(np.square(one), (3, 3)) for one in predicted])
        contrast[..., 4:] = 10 * contrast[..., 3:4]
        is_still = sketcher.is_still[sketcher.geom_body].astype(np.float32)
        shown = np.array([cv2.blur(_shrunk(is_still.take(one), _FINER * scale), (3, 3)) for one in sketch.geoms])
        shown = shown[..., None] ** 2
        # Stickers and clutter are the same in every frame that shows them, and must not pull on the hand.
        rest = misses - shown * (shown * misses).sum(axis=0) / (shown.sum(axis=0) + 1)
        sums, still_slopes = [], np.zeros((*images.shape[1:], 6), np.float32)
        for index, weights in enumerate(_weights(rest, contrast)):
            z_m, owners = self._owners(sketch.depth_m[index], sketch.geoms[index])
            slopes = self._slopes(images[index], z_m[..., None], motions[index, owners])
            of_still = slopes[..., own:] * sketcher.is_still[owners][..., None, None]
            slopes[..., own:] -= of_still
            still_slopes += of_still / count
            sums.append(_tile_sums(_compared(slopes, scale), rest[index], weights))
        mean, tiles = misses.mean(axis=0), np.array(sums)
        weights = _weights(mean, (shown * contrast).mean(axis=0)) * _STILL_WEIGHT / count
        tiles[..., own:, own:] += _tile_sums(_compared(still_slopes, scale), mean, weights)
        return tiles

    def _steps(self, sums: np.ndarray, scale: int, hold: float = 0) -> np.ndarray:
        """(N, K) in units, from (N, K, K + 1) and what was known before any frame."""
        layout, count, own = self._sketcher.layout, len(self.poses), len(self._free)
        stiffness = np.append((self._units[:own] / layout.spread[self._free]) ** 2, _GUESS_STDS**-2 / count)
        strayed = np.hstack([(self.poses - layout.usual)[:, self._free], np.tile(self.change, (count, 1))])
        curvature = sums[..., :-1] + np.diag(stiffness + np.repeat([0.02 / scale**2, hold], [own, 6]))
        # The palette has details that the frames lack. They overstate the curvature, so the steps are lengthened.
        return 1.5 * shared_steps(curvature, sums[..., -1] - stiffness * strayed / self._units, own)

    def step(self, scale: int, *, hold_camera: bool = False) -> None:
        """One step, on detail of about `scale` pixels."""
        own, sums = len(self._free), self._linearise(scale).sum(axis=1)
        steps = self._steps(sums, scale, hold=1e12)
        if not hold_camera:
            with_camera = self._steps(sums, scale) - steps
            heading = with_camera[0, own:] / (np.linalg.norm(with_camera[0, own:]) + 1e-12)
            # Along a flat valley the steps are too short, so they grow for as long as they keep their direction.
            self._stride = min(1.5 * self._stride, 4) if heading @ self._heading > 0.7 else 1.0
            self._heading = heading
            steps += self._stride * with_camera
        self.poses[:, self._free] += steps[:, :own].clip(-3 * scale, 3 * scale) * self._units[:own]
        self.change += steps[0, own:] * self._units[own:]

    def pick_again(self, poses: np.ndarray, bodies: np.ndarray) -> None:
        """Now that the colours are known, give each frame the best of these poses if that beats its own."""

        def detail(bodies: np.ndarray) -> np.ndarray:
            sketches = (self._sketcher.draw(one[None], self.change, self._size_px) for one in bodies)
            return np.array([band_pass(self.palette.take(self._keys(one)[0], axis=0), 2) for one in sketches])

        seen = np.array([band_pass(one[..., :3], 2) for one in self._levels])
        now, others = detail(self._sketcher.bodies(self.poses)), detail(bodies)
        seen -= np.median(seen - now, axis=0)
        scores = seen @ others.T - np.square(others).sum(axis=1) / 2
        is_better = scores.max(axis=1) > (seen * now - now**2 / 2).sum(axis=1)
        self.poses[is_better] = poses[scores.argmax(axis=1)[is_better]]

    def explained(self) -> float:
        """The share of the frames' edges that the renders account for."""
        images = self._paint(self._draw(self._sketcher.bodies(self.poses)))
        predicted, seen = (np.array([band_pass(one, 2) for one in some]) for some in (images, self._levels))
        usual = np.square(seen).mean() + 1e-3
        return float(1 - (np.log1p((seen - predicted) ** 2 / usual).sum() + 1) / (np.log1p(seen**2 / usual).sum() + 1))

    def doubts(self) -> np.ndarray:
        """(M, 6) changes of the camera whose squares add up to its variance.

        Most are what leaving out one tile of every frame would do. That shows faults which repeat in all frames, as a
        shadow taken for an edge does. Six more are the spread that noise leaves, or the guess's if nothing is seen.
        """
        tiles, own = self._linearise(1), len(self._free)
        whole = tiles.sum(axis=1)
        usual = self._steps(whole, 1)[0, own:]
        jackknife = [self._steps(whole - tile, 1)[0, own:] - usual for tile in tiles.swapaxes(0, 1)]
        pulls = np.zeros((6, *whole.shape))
        pulls[range(6), 0, range(own, own + 6), -1] = 1
        covariance = np.array([self._steps(whole + pull, 1)[0, own:] - usual for pull in pulls])
        variances, axes = np.linalg.eigh(covariance)
        return np.vstack([jackknife, (axes * np.sqrt(np.abs(variances))).T]) * self._sketcher.reach
