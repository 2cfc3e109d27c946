"""How much gaze lies in a rectangle, counted at full resolution."""

from bisect import bisect_left, bisect_right
from functools import lru_cache
from math import ceil
from typing import Literal

import cv2
import numpy as np

from ..errors import FocusError

Measure = Literal['region', 'mass']
# (a, b, c, d, e, f): the point (x, y), in pixels from the image's corner, is in the rectangle
# when a*x + b*y + c and d*x + e*y + f both lie in 0..1. So it may be rotated or mirrored.
Frame = tuple[float, float, float, float, float, float]

_SLACK = 1e-6  # of a pixel, so that rounding cannot move an edge that lies on the grid
_MIN_SLANT = 1e-12  # of an edge, which keeps its crossings within 64 bits


@lru_cache(maxsize=512)
def _row_layout(count: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's running sum starts and ends, and the rows' numbers above a row of ones."""
    numbers = np.arange(count)
    return numbers * (width + 1), numbers * (width + 1) + width, np.stack([numbers, np.ones(count)])


def peak_of(gaze: np.ndarray) -> float:
    peak = float(gaze.max())
    if not peak < np.inf:
        raise FocusError('`gaze_map` holds NaN or infinite values. Give values from 0 to 1.')
    return peak


class GazeWeights:
    """A map prepared for scoring: each row's running sum, so a rectangle costs one pass of rows.

    Args:
        gaze: A float32 map of the image's size.
        measure: 'region' counts the pixels above `floor` times the peak; 'mass' sums the map.
    """

    def __init__(self, gaze: np.ndarray, measure: Measure = 'region', floor: float = 0.1) -> None:
        self.height, self.width = gaze.shape
        self.measure = measure
        peak = peak_of(gaze)
        self.empty = peak <= 0
        if self.empty:
            return
        self.support = gaze > (floor * peak if measure == 'region' else 0)  # the pixels that count
        counted = self.support.view(np.uint8)
        # Only the rows that hold gaze are kept, so all that follows counts rows from `_top`.
        _, self._top, _, self._count = cv2.boundingRect(counted)
        rows = slice(self._top, self._top + self._count)
        if measure == 'region':
            table = cv2.integral(counted[rows])
        else:
            table = cv2.integral(np.maximum(gaze[rows], 0), sdepth=cv2.CV_64F)
        self._table, self.total = table, float(table.item(-1))
        self._running = (table[1:] - table[:-1]).ravel()
        self._starts, self._ends, self._rows = _row_layout(self._count, self.width)
        self._cores: dict[float, tuple[int, int, int, int]] = {}

    def core(self, keep: float) -> tuple[int, int, int, int]:
        """Left, top, right, bottom: an upright window that keeps `keep` reaches all four."""
        if not keep:
            return self.width, self.height, 0, 0
        if keep not in self._cores:
            spare, needed = (1 - keep) * self.total, keep * self.total
            across, down = self._table[-1].data, self._table[:, -1].data
            left, top = bisect_right(across, spare) - 1, bisect_right(down, spare) - 1
            right, bottom = bisect_left(across, needed), bisect_left(down, needed)
            self._cores[keep] = left, self._top + top, right, self._top + bottom
        return self._cores[keep]

    def bounds(self, frame: Frame) -> tuple[float, float]:
        """At least and at most what `touching` gives, from upright boxes, which are quicker."""
        a, b, c, d, e, f = frame
        area = a * e - b * d
        x, y = (e * (0.5 - c) - b * (0.5 - f)) / area, (a * (0.5 - f) - d * (0.5 - c)) / area
        a, b, d, e = abs(a), abs(b), abs(d), abs(e)
        across, down = (e + b) / abs(2 * area), (a + d) / abs(2 * area)
        fits = 0.5 / max(a * across + b * down, d * across + e * down)
        most = self._upright(x, y, across, down)
        return self._upright(x, y, across * fits, down * fits) if most and fits < 1 else most, most

    def _upright(self, x: float, y: float, across: float, down: float) -> float:
        left, right = max(int(x - across + _SLACK), 0), min(ceil(x + across - _SLACK), self.width)
        y -= self._top
        top, bottom = max(int(y - down + _SLACK), 0), min(ceil(y + down - _SLACK), self._count)
        if left >= right or top >= bottom:
            return 0.0
        at = self._table.item
        return (at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)) / self.total

    def inside(self, frame: Frame) -> float:
        """The fraction of gaze on pixels that lie wholly in the rectangle."""
        return self._fraction(frame, 0.5 - _SLACK)

    def touching(self, frame: Frame) -> float:
        """The fraction of gaze on pixels that the rectangle covers any of."""
        return self._fraction(frame, _SLACK - 0.5)

    def _fraction(self, frame: Frame, inset: float) -> float:
        # Each pair of opposite edges bounds x in every row, by two lines in the row's number.
        # The lines give places in the running sums, which lie row after row.
        lines: list[float] = []
        for a, b, c in (frame[:3], frame[3:]):
            margin = inset * (abs(a) + abs(b))
            if abs(a) < _MIN_SLANT:
                a = _MIN_SLANT
            near, far = (margin, 1 - margin) if a > 0 else (1 - margin, margin)
            slope, c = self.width + 1 - b / a, c + b * (self._top + 0.5)
            lines += slope, (near - c) / a + 0.5, slope, (far - c) / a + 0.5
        edges = np.array(lines).reshape(4, 2).dot(self._rows).astype(np.intp)
        last = np.maximum(np.minimum(np.minimum(edges[1], edges[3]), self._ends), self._starts)
        first = np.minimum(np.maximum(np.maximum(edges[0], edges[2]), self._starts), last)
        return float((self._running[last] - self._running[first]).dot(self._rows[1])) / self.total
