"""Procedural textures for randomized looks."""

import functools

import cv2
import numpy as np

_SIZE = 128
_COUNT = 96


def _clouds(rng: np.random.Generator) -> np.ndarray:
    """Tileable noise in [0, 1] with a random spectrum: from grain through brushed metal to soft stains."""
    along, across = np.meshgrid(np.fft.rfftfreq(_SIZE), np.fft.fftfreq(_SIZE))
    frequency = np.hypot(along * rng.choice([1, 1, 8]), across) + 1 / _SIZE
    spectrum = np.fft.rfft2(rng.normal(size=(_SIZE, _SIZE))) / frequency ** rng.uniform(0.3, 2.2)
    field = np.fft.irfft2(spectrum)
    return np.clip((field - field.mean()) / (4 * field.std()) + 0.5, 0, 1)


def _pattern(rng: np.random.Generator) -> np.ndarray:
    x, y = np.meshgrid(*[np.arange(_SIZE) * 2 * np.pi / _SIZE] * 2)
    waves = rng.integers(2, 24)
    match rng.integers(6):
        case 0:
            return 0.5 + 0.5 * np.sin(waves * x + 3 * rng.random() * _clouds(rng))
        case 1:
            return 1.0 * (np.sin(waves // 2 * x) * np.sin(waves // 2 * y) > 0)
        case 2:
            return 1.0 * (_clouds(rng) > rng.uniform(0.2, 0.6))
        case _:
            return _clouds(rng)


def _add_marks(image: np.ndarray, rng: np.random.Generator, contrast: float) -> None:
    """Lines, patches and spots, so that no single dark shape is taken for the hole."""
    for _ in range(rng.integers(12)):
        colour = (1 - contrast * (1 - rng.random() * rng.uniform(0.6, 1, 3))).tolist()
        start = rng.integers(_SIZE, size=2)
        end = start + rng.integers(-30, 30, 2)
        match rng.integers(4):
            case 0:
                cv2.rectangle(image, start.tolist(), end.tolist(), colour, cv2.FILLED)
            case 1:
                cv2.circle(image, start.tolist(), int(rng.integers(2, 10)), colour, cv2.FILLED)
            case _:
                cv2.line(image, start.tolist(), (3 * end - 2 * start).tolist(), colour, int(rng.integers(1, 4)))


@functools.cache
def texture_bank() -> tuple[np.ndarray, ...]:
    """(128, 128, 3) uint8 textures, the same in every run.

    They are light, since a surface's colour tints them, and their contrast rises from the first to the last.
    """
    rng = np.random.default_rng(0)
    bank = []
    for contrast in np.linspace(0.1, 0.8, _COUNT):
        dark = 1 - contrast * rng.uniform(0.7, 1, 3)
        image = dark + (1 - dark) * _pattern(rng)[..., None]
        if rng.random() < 0.5:
            _add_marks(image, rng, min(1.0, 1.5 * contrast))
        bank.append(np.round(255 * image).astype(np.uint8))
    return tuple(bank)
