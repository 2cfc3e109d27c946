"""How well readers agree, and whose gaze is displaced as by a bad calibration."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import fft

from ..heat import render_layers

# Readers are compared on a coarse square grid, whatever the image's shape.
GRID = 32
REACH = 8
# About a degree in the paper's set-up.
SIGMA = 0.035
SMALLEST_SHIFT_CELLS = 1.5
# One reading often fits better somewhere else by chance, and many readings do not.
READING_GAIN = 0.4
READING_FIT = 0.7
READER_GAIN = 0.1
READER_MIN_IMAGES = 5


@dataclass(frozen=True)
class Shift:
    """Gaze lies this fraction of the image to the right of, and below, the other readers' gaze."""

    x: float
    y: float


def _best_shift(fits: np.ndarray, gain: float, fit: float = 0) -> Shift | None:
    row, column = divmod(int(fits.argmax()), fits.shape[1])
    right, down = column - REACH, row - REACH
    if fits[row, column] < max(fit, fits[REACH, REACH] + gain):
        return None
    is_far = np.hypot(right, down) >= SMALLEST_SHIFT_CELLS
    return Shift(right / GRID, down / GRID) if is_far else None


class Agreement:
    """Compares each reader of an image with its other readers, one image at a time."""

    def __init__(self) -> None:
        self.shifted_readings: list[tuple[str, str, Shift]] = []
        self._counts: dict[str, int] = defaultdict(int)
        self._fits: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2 * REACH + 1,) * 2))

    def add(
        self,
        image: str,
        readers: Sequence[str],
        points: np.ndarray,
        weights: np.ndarray,
        layers: np.ndarray,
    ) -> float | None:
        """Return the readers' mean CC with the others. `layers` indexes `readers` by point."""
        if len(readers) < 2:
            return None
        maps = render_layers(points, weights, layers, (GRID, GRID), SIGMA)
        maps /= maps.sum(axis=(1, 2), keepdims=True)
        padded = (GRID + REACH,) * 2
        own, others = (fft.rfft2(_unit(m), padded) for m in (maps, maps.sum(axis=0) - maps))
        near = np.arange(-REACH, REACH + 1)
        all_fits = fft.irfft2(own * others.conj(), padded)[:, near][:, :, near]
        for reader, fits in zip(readers, all_fits, strict=True):
            self._counts[reader] += 1
            self._fits[reader] += fits
            if shift := _best_shift(fits, READING_GAIN, READING_FIT):
                self.shifted_readings.append((image, reader, shift))
        return float(all_fits[:, REACH, REACH].mean())

    def of_reader(self, reader: str) -> float | None:
        count = self._counts.get(reader)
        return float(self._fits[reader][REACH, REACH] / count) if count else None

    def shift_of(self, reader: str) -> Shift | None:
        """A displacement that holds across a reader's images."""
        if (count := self._counts.get(reader, 0)) < READER_MIN_IMAGES:
            return None
        return _best_shift(self._fits[reader] / count, READER_GAIN)


def _unit(maps: np.ndarray) -> np.ndarray:
    centred = maps - maps.mean(axis=(1, 2), keepdims=True)
    return centred / (np.linalg.norm(centred, axis=(1, 2), keepdims=True) + 1e-12)
