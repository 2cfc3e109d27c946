"""Masks that hide what is least looked at: uint8, 0 hidden and 255 shown."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..images import resize
from .gaze_kept import GazeWeights, peak_of
from .placement import Choice, require_fraction

_COARSE_SIDE = 56
_TIE_BREAK = 1e-3  # less than the smallest difference in an 8-bit map
_SAMPLES = 2500
_TOLERANCE = 0.01
_SOFT_BLUR = 0.05  # of the longer side
_SOFT_FLOOR = 0.1


@dataclass(frozen=True)
class MaskRule:
    """With probability `prob`, hide the `ratio` of pixels with the least gaze.

    Fewer are hidden where that would keep less than `keep` of the gaze. With `soft`, dim instead:
    multiply by the blurred map plus 0.1, clipped to 1.
    """

    ratio: float = 0.8
    prob: float = 0.5
    soft: bool = False
    keep: float = 1.0

    def __post_init__(self) -> None:
        require_fraction('ratio', self.ratio)
        require_fraction('prob', self.prob)
        require_fraction('keep', self.keep)


def _coarse(gaze: np.ndarray) -> np.ndarray:
    factor = min(1, _COARSE_SIDE / max(gaze.shape))
    return resize(gaze, *(max(1, round(side * factor)) for side in gaze.shape))


def _remoteness(gaze: np.ndarray) -> np.ndarray:
    """0 to about 1: the distance from the gaze and, within it, from its centre."""
    coarse = _coarse(gaze)
    outside = (coarse <= 0.1 * coarse.max()).view(np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_5)
    moments = cv2.moments(coarse)
    # Slightly off the centre, so that mirrored pixels do not tie.
    x, y = moments['m10'] / moments['m00'] + 0.13, moments['m01'] / moments['m00'] + 0.29
    rows, columns = (np.arange(side, dtype=np.float32) for side in coarse.shape)
    distance += 0.25 * np.hypot(columns - x, (rows - y)[:, None])
    distance /= 2 * max(coarse.shape)
    return resize(distance, *gaze.shape)


def _top(field: np.ndarray, ratio: float, tolerance: float) -> np.ndarray | None:
    """The highest pixels, if a threshold from a sample of them hides close to `ratio`."""
    stride = max(1, field.size // _SAMPLES)
    while math.gcd(stride, field.shape[1]) > 1:  # or whole columns would go unsampled
        stride += 1
    sample = field.ravel()[::stride].copy()
    rank = min(round(ratio * len(sample)), len(sample) - 1)
    sample.partition(rank)
    shown = field >= sample[rank]
    return shown if abs(1 - np.count_nonzero(shown) / field.size - ratio) <= tolerance else None


def _soft_mask(gaze: np.ndarray) -> np.ndarray:
    coarse = _coarse(gaze)
    blurred = cv2.GaussianBlur(coarse, (0, 0), _SOFT_BLUR * max(coarse.shape))
    mask = cv2.convertScaleAbs(blurred, alpha=255 / blurred.max(), beta=255 * _SOFT_FLOOR)
    return resize(mask, *gaze.shape)


def _shown_by_ratio(gaze: np.ndarray, ratio: float) -> np.ndarray:
    """All pixels but the `ratio` with the least gaze."""
    tolerance = _TOLERANCE if 0 < ratio < 1 else 0
    shown = _top(gaze, ratio, tolerance)
    if shown is None:  # ties, as on a sparse map
        field = cv2.addWeighted(gaze, 1 / peak_of(gaze), _remoteness(gaze), -_TIE_BREAK, 0)
        shown = _top(field, ratio, tolerance)
        if shown is None:
            shown = np.ones(gaze.shape, bool)
            shown.flat[np.argsort(field, axis=None)[: round(ratio * gaze.size)]] = False
    return shown


def _shown_by_keep(gaze: np.ndarray, weights: GazeWeights, keep: float) -> np.ndarray:
    """The pixels above the highest threshold that keeps `keep` of the gaze."""
    if keep == 1:
        return weights.support
    ascending = np.sort(gaze[weights.support])
    lost = np.cumsum(ascending if weights.measure == 'mass' else ascending > 0, dtype=np.float64)
    return gaze >= ascending[np.searchsorted(lost[:-1], (1 - keep) * lost[-1], side='right')]


def _fraction_shown(gaze: np.ndarray, weights: GazeWeights, shown: np.ndarray) -> float:
    hidden = weights.support & ~shown
    lost = np.count_nonzero(hidden) if weights.measure == 'region' else gaze[hidden].sum()
    return max(0.0, 1 - float(lost) / weights.total)


def choose_mask(gaze: np.ndarray, weights: GazeWeights, rule: MaskRule) -> Choice[np.ndarray]:
    """The mask for a map that is not empty. The fallback hides less than `rule.ratio`."""
    if rule.soft:
        return Choice(_soft_mask(gaze), 1.0)
    shown = _shown_by_ratio(gaze, rule.ratio)
    kept = _fraction_shown(gaze, weights, shown)
    if fell_back := kept < rule.keep:
        shown |= _shown_by_keep(gaze, weights, rule.keep)
        kept = _fraction_shown(gaze, weights, shown)
    return Choice(shown.view(np.uint8) * np.uint8(255), kept, fell_back)
