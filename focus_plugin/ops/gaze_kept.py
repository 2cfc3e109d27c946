"""How much gaze lies in a rectangle, counted at full resolution."""

from math import ceil
from typing import Literal

import cv2
import numpy as np

from ..errors import FocusError

Measure = Literal['region', 'mass']
# (a, b, c, d, e, f): the point (x, y), in pixels from the image's corner, is in the rectangle
# when a*x + b*y + c and d*x + e*y + f both lie in 0..1. So it may be turned or mirrored.
Frame = tuple[float, float, float, float, float, float]

_SLACK = 1e-6  # of a pixel, so that rounding cannot move an edge that lies on the grid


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
        if measure == 'region':
            table = cv2.integral((gaze > floor * peak).view(np.uint8))
        else:
            table = cv2.integral(np.maximum(gaze, 0), sdepth=cv2.CV_64F)
        self._table, self._up_to_column, self._up_to_row = table, table[-1], table[:, -1]
        self.total = float(table[-1, -1])
        top = int(self._up_to_row.searchsorted(0, 'right')) - 1
        bottom = int(self._up_to_row.searchsorted(table[-1, -1]))
        self._running = (table[top + 1 : bottom + 1] - table[top:bottom]).ravel()
        self._row_starts = np.arange(0, len(self._running), self.width + 1)
        self._rows = np.ones((2, bottom - top))
        self._rows[0] = np.arange(top + 0.5, bottom)
        self._cores: dict[float, tuple[int, int, int, int]] = {}

    def core(self, keep: float) -> tuple[int, int, int, int]:
        """Left, top, right, bottom: an upright window that keeps `keep` reaches all four."""
        if keep not in self._cores:
            spare, needed = (1 - keep) * self.total, keep * self.total
            sums = self._up_to_column, self._up_to_row
            left, top = (int(s.searchsorted(spare, 'right')) - 1 for s in sums)
            right, bottom = (int(s.searchsorted(needed)) for s in sums)
            self._cores[keep] = left, top, right, bottom
        return self._cores[keep]

    def bounds(self, frame: Frame) -> tuple[float, float]:
        """At least and at most what `touching` gives, from upright boxes, which are quicker."""
        a, b, c, d, e, f = frame
        area = a * e - b * d
        x, y = (e * (0.5 - c) - b * (0.5 - f)) / area, (a * (0.5 - f) - d * (0.5 - c)) / area
        a, b, d, e = abs(a), abs(b), abs(d), abs(e)
        across, down = (e + b) / abs(2 * area), (a + d) / abs(2 * area)
        fits = 0.5 / max(a * across + b * down, d * across + e * down)
        return self._upright(x, y, across * fits, down * fits), self._upright(x, y, across, down)

    def _upright(self, x: float, y: float, across: float, down: float) -> float:
        left, right = max(int(x - across + _SLACK), 0), min(ceil(x + across - _SLACK), self.width)
        top, bottom = max(int(y - down + _SLACK), 0), min(ceil(y + down - _SLACK), self.height)
        if left >= right or top >= bottom:
            return 0.0
        at = self._table.item
        return (at(bottom, right) - at(top, right) - at(bottom, left) + at(top, left)) / self.total

    def inside(self, frame: Frame) -> float:
        """The share of gaze on pixels that lie wholly in the rectangle."""
        return self._share(frame, 0.5 - _SLACK)

    def touching(self, frame: Frame) -> float:
        """The share of gaze on pixels that the rectangle covers any of."""
        return self._share(frame, _SLACK - 0.5)

    def _share(self, frame: Frame, inset: float) -> float:
        # Each pair of opposite edges bounds x in every row, by two lines in y.
        lines = []
        for a, b, c in (frame[:3], frame[3:]):
            margin = inset * (abs(a) + abs(b))
            a = a or 1e-12
            near, far = (margin, 1 - margin) if a > 0 else (1 - margin, margin)
            lines += [-b / a, (near - c) / a + 0.5, -b / a, (far - c) / a + 0.5]
        edges = np.array(lines).reshape(4, 2).dot(self._rows)
        first, last = span = edges[:2]
        np.maximum(first, edges[2], out=first)
        np.minimum(last, edges[3], out=last)
        np.maximum(first, 0, out=first)
        np.maximum(last, first, out=last)
        np.minimum(span, self.width, out=span)
        columns = span.astype(np.intp)
        columns += self._row_starts
        before, through = np.add.reduce(self._running.take(columns), axis=1).tolist()
        return (through - before) / self.total
