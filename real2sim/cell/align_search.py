"""A first camera and first poses for frames whose colours are unknown, good to a few pixels.

A render is split into one layer for each material. It explains a picture as far as some colouring of the layers does.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import differential_evolution

from real2sim.cell.align_sketch import Sketch, Sketcher
from real2sim.sim.matching import band_pass

_SIDE_PX = 32  # Of the pictures compared, which are drawn twice as large.
_CAMERAS, _APART_PX = 4, 0.025  # So many rivals are tried on every frame, this share of the width apart.
_POSES = 400
_RESTARTS = 6


class Start(NamedTuple):
    misfit: float
    change: np.ndarray
    poses: np.ndarray


def _solved(grams: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Least squares, with a ridge that gives no colour to a material that hardly shows."""
    return np.linalg.inv(grams + np.eye(grams.shape[-1], dtype=np.float32) * 1e-2) @ sums


class Search:
    """levels: (N, H, W, C) float32 frames."""

    def __init__(self, sketcher: Sketcher, levels: np.ndarray) -> None:
        self._sketcher, self._rng = sketcher, np.random.default_rng(0)
        sides = np.array(levels.shape[2:0:-1])
        width, height = 2 * np.rint(sides * _SIDE_PX / np.sqrt(sides.prod())).astype(int)
        self._size_px = int(width), int(height)
        small = [cv2.resize(one, self._size_px, interpolation=cv2.INTER_AREA) for one in levels]
        self._seen = self._detail(np.array(small))
        # How much each pixel varies. It outlines what stands still even where that has the colour of what is behind.
        self._unrest = self._detail(np.log1p(np.std(small, axis=0).mean(axis=2))[None, ..., None])[0]
        self._unrest /= self._unrest.std() + 1e-6
        self._seen /= np.sqrt(np.square(self._seen).mean(axis=(0, 1))) + 1e-6
        self._layer_of = np.eye(sketcher.geom_material.max() + 1, dtype=np.float32)[sketcher.geom_material]

    @staticmethod
    def _detail(images: np.ndarray) -> np.ndarray:
        """(N, pixels, C)"""
        return np.array([band_pass(image, 2).reshape(-1, images.shape[3]) for image in images])

    def _layers(self, sketch: Sketch) -> np.ndarray:
        return np.concatenate([self._detail(self._layer_of.take(geoms[None], axis=0)) for geoms in sketch.geoms])

    def _rival_cameras(self) -> list[np.ndarray]:
        """Different changes at which what stands still explains the mean frame."""
        sketcher, still = self._sketcher, self._sketcher.still_bodies()
        mean = np.hstack([self._seen.mean(axis=0), 1.5 * self._unrest])
        tried: list[np.ndarray] = []

        def costs(shares: np.ndarray) -> np.ndarray:
            layers = self._layers(sketcher.draw(still, shares.T * sketcher.reach, self._size_px))
            sums = layers.mT @ mean
            explained = (sums * _solved(layers.mT @ layers, sums)).sum(axis=(1, 2)) / (np.square(mean).sum() + 1e-6)
            beyond = np.maximum(np.linalg.norm(shares.reshape(2, 3, -1), axis=1) - 1, 0).sum(axis=0)
            tried.append(np.column_stack([beyond - explained, shares.T * sketcher.reach]))
            return beyond - explained

        differential_evolution(
            costs, [(-1, 1)] * 6, strategy="randtobest1bin", maxiter=70, popsize=10, tol=0, recombination=0.9,
            rng=self._rng, polish=False, updating="deferred", vectorized=True,
        )  # fmt: skip
        table = np.concatenate(tried)
        changes = table[table[:, 0].argsort(), 1:]
        rivals: list[np.ndarray] = []
        while len(changes) and len(rivals) < _CAMERAS:
            rivals.append(changes[0])
            changes = changes[sketcher.apart_px(changes, changes[0]) > _APART_PX * sketcher.scene.image.width]
        return rivals

    def guesses(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Poses of the hand, and their bodies. Loose objects say little about the camera, and stay out of sight."""
        sketcher, hand = self._sketcher, self._sketcher.layout.things[0]
        poses = np.tile(sketcher.layout.usual, (count, 1))
        poses[:, hand] = sketcher.world.search_poses(self._rng, count)[:, hand]
        return poses, sketcher.bodies(poses)

    def explain(self, change: np.ndarray, poses: np.ndarray, bodies: np.ndarray) -> Start:
        """Pick a pose for each frame, and one colouring for all, in turn."""
        layers, seen = self._layers(self._sketcher.draw(bodies, change, self._size_px)), self._seen
        # At first each frame may have its own colours. Means are taken away, and with them all that stands still.
        moving = (layers - layers.mean(axis=0)).mT
        sums = np.tensordot(moving, seen - seen.mean(axis=0), (2, 1)).reshape(*moving.shape[:2], -1)
        explained = (sums * _solved(moving @ moving.mT, sums)).sum(axis=1)
        picks = explained.reshape(len(poses), len(seen), -1).sum(axis=2).argmax(axis=0)
        for _ in range(3):
            picked = layers[picks].reshape(-1, layers.shape[2])
            painted = layers @ _solved(picked.T @ picked, picked.T @ seen.reshape(len(picked), -1))
            marks = np.median(seen - painted[picks], axis=0)  # Stickers and clutter, which must not pass for the hand.
            flat = painted.reshape(len(poses), -1)
            picks = ((seen - marks).reshape(len(seen), -1) @ flat.T - np.square(flat).sum(axis=1) / 2).argmax(axis=1)
        return Start(float(np.log1p(4 * np.square(seen - painted[picks])).mean()), change, poses[picks])

    def starts(self, count: int) -> list[Start]:
        """The best `count`."""
        guesses = self.guesses(_POSES)
        tried = [self.explain(change, *guesses) for _ in range(_RESTARTS) for change in self._rival_cameras()]
        return sorted(tried, key=lambda start: start.misfit)[:count]
