"""Masks that hide what is least looked at: uint8, 0 hidden and 255 shown."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..images import resize
from .gaze_kept import GazeWeights, peak_of
from .placement import require_fraction

_COARSE_SIDE = 56
_TIE_BREAK = 1e-3  # under one level of an 8-bit map
_SAMPLES = 2500
_TOLERANCE = 0.01
_SOFT_BLUR = 0.05  # of the longer side
_SOFT_FLOOR = 0.1


@dataclass(frozen=True)
class MaskRule:
    """With probability `prob`, hide the `ratio` of pixels with the least gaze.

    With `soft`, dim instead: multiply by the blurred map plus 0.1, clipped to 1.
    """

    ratio: float = 0.8
    prob: float = 0.5
    soft: bool = False

    def __post_init__(self) -> None:
        require_fraction('ratio', self.ratio)
        require_fraction('prob', self.prob)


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
    """The highest pixels, if a sample of them finds a level that hides `ratio` nearly enough."""
    stride = max(1, field.size // _SAMPLES)
    while math.gcd(stride, field.shape[1]) > 1:  # or whole columns would go unsampled
        stride += 1
    sample = field.ravel()[::stride].copy()
    rank = min(round(ratio * len(sample)), len(sample) - 1)
    sample.partition(rank)
    shown = field >= sample[rank]
    return shown if abs(1 - np.count_nonzero(shown) / field.size - ratio) <= tolerance else None


def make_mask(gaze: np.ndarray, rule: MaskRule) -> np.ndarray:
    """The mask for a map that is not empty."""
    if rule.soft:
        coarse = _coarse(gaze)
        blurred = cv2.GaussianBlur(coarse, (0, 0), _SOFT_BLUR * max(coarse.shape))
        levels = cv2.convertScaleAbs(blurred, alpha=255 / blurred.max(), beta=255 * _SOFT_FLOOR)
        return resize(levels, *gaze.shape)
    tolerance = _TOLERANCE if 0 < rule.ratio < 1 else 0
    shown = _top(gaze, rule.ratio, tolerance)
    if shown is None:  # ties, as on a sparse map
        field = cv2.addWeighted(gaze, 1 / peak_of(gaze), _remoteness(gaze), -_TIE_BREAK, 0)
        shown = _top(field, rule.ratio, tolerance)
        if shown is None:
            shown = np.ones(gaze.shape, bool)
            shown.flat[np.argsort(field, axis=None)[: round(rule.ratio * gaze.size)]] = False
    return shown.view(np.uint8) * np.uint8(255)


def share_shown(gaze: np.ndarray, rule: MaskRule, weights: GazeWeights, mask: np.ndarray) -> float:
    """The share of gaze that its own mask does not hide."""
    if rule.soft:
        return 1.0
    if weights.measure == 'region':  # the mask and the region are both the map's highest pixels
        return min(1.0, np.count_nonzero(mask) / weights.total)
    return float(gaze.sum(where=mask > 0)) / weights.total
