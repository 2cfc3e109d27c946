"""Masks that hide what is least looked at: uint8, 0 hidden and 255 shown."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ..images import resize
from .gaze_kept import Measure, peak_of
from .placement import require_share

_COARSE_SIDE = 56
_TIE_BREAK = 1e-3  # under one level of an 8-bit map
_SAMPLES = 2500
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
        require_share('ratio', self.ratio)
        require_share('prob', self.prob)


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


def priority_field(gaze: np.ndarray, rule: MaskRule) -> np.ndarray:
    """What `mask_from` needs, for a map that is not empty. It may be warped in between."""
    peak = peak_of(gaze)
    if not rule.soft:
        return cv2.addWeighted(gaze, 1 / peak, _remoteness(gaze), -_TIE_BREAK, _TIE_BREAK)
    coarse = _coarse(gaze)
    blurred = cv2.GaussianBlur(coarse, (0, 0), _SOFT_BLUR * max(coarse.shape))
    return resize(blurred / blurred.max(), *gaze.shape)


def mask_from(field: np.ndarray, rule: MaskRule) -> np.ndarray:
    if rule.soft:
        return cv2.convertScaleAbs(field, alpha=255, beta=255 * _SOFT_FLOOR)
    if rule.ratio in (0, 1):
        return np.full(field.shape, 255 * (rule.ratio == 0), np.uint8)
    hidden = min(round(rule.ratio * field.size), field.size - 1)
    # A sample of the pixels nearly always finds the level; all of them always do.
    stride = max(1, field.size // _SAMPLES)
    while math.gcd(stride, field.shape[1]) > 1:
        stride += 1
    for values in (field.ravel()[::stride], field.ravel()):
        rank = hidden * len(values) // field.size
        shown = field >= np.partition(values, rank)[rank]
        surplus = np.count_nonzero(shown) - (field.size - hidden)
        if abs(surplus) <= 0.01 * field.size:
            break
    else:  # ties that even distance does not break, such as a view's padding
        shown.ravel()[np.flatnonzero(field == field[shown].min())[:surplus]] = False
    return shown.view(np.uint8) * np.uint8(255)


def share_shown(gaze: np.ndarray, mask: np.ndarray, measure: Measure, floor: float) -> float:
    """The share of gaze that a mask does not hide, for the log. A sample of pixels is enough."""
    gaze, mask = gaze[::3, ::3], mask[::3, ::3]
    weights = gaze > floor * gaze.max() if measure == 'region' else gaze
    total = float(weights.sum())
    return float(weights[mask > 0].sum()) / total if total > 0 else 1.0
