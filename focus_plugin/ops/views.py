"""Deciding a whole view as plain numbers, for either renderer to draw."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .. import tally
from ..images import resize
from .gaze_kept import Frame, GazeWeights, Measure
from .masks import MaskRule, make_mask, share_shown
from .placement import (
    Box,
    CropRule,
    CutoutRule,
    choose_box,
    choose_window,
    require,
    require_fraction,
)

_NO_CROP = CropRule(max_zoom=1.0)


@dataclass(frozen=True)
class Recipe:
    """What may be done to a view. A rule of None leaves that step out."""

    size: tuple[int, int]
    crop: CropRule | None
    cutout: CutoutRule | None
    mask: MaskRule | None
    flip: float
    degrees: float
    brightness: float
    contrast: float

    def __post_init__(self) -> None:
        for name in ('flip', 'brightness', 'contrast'):
            require_fraction(name, getattr(self, name))
        require(0 <= self.degrees <= 180, f'`degrees` is from 0 to 180, not {self.degrees}.')

    def shrink(self, pixels: np.ndarray) -> np.ndarray:
        """Drop detail that even the tightest zoom cannot show, as a warp would alias it."""
        zoom = max(1.0, (self.crop or _NO_CROP).max_zoom)
        height, width = pixels.shape[:2]
        limit_height, limit_width = round(self.size[0] * zoom), round(self.size[1] * zoom)
        return resize(pixels, min(height, limit_height), min(width, limit_width))


class ViewPlan(NamedTuple):
    """In order: `gain * level + bias`, multiply by the image's mask, warp, blank the box."""

    frame: Frame  # from the source's unit square to the view's, as a 2 x 3 matrix
    gain: float
    bias: float
    box: Box | None
    mask: np.ndarray | None  # of the source's size, and the same for all its views


class Guide:
    """One image's map, with what the steps derive from it made once, when first needed."""

    def __init__(self, gaze: np.ndarray, recipe: Recipe, measure: Measure, floor: float) -> None:
        self.gaze, self._recipe = gaze, recipe
        self.weights = GazeWeights(gaze, measure, floor)

    @cached_property
    def mask(self) -> tuple[np.ndarray, float]:
        """The mask, and the share of gaze that it keeps."""
        rule = self._recipe.mask
        assert rule is not None
        mask = make_mask(self.gaze, rule)
        return self._recipe.shrink(mask), share_shown(self.gaze, rule, self.weights, mask)


def plan_view(
    shape: tuple[int, ...], mean_level: float, guide: Guide | None, recipe: Recipe
) -> ViewPlan:
    """Decide a view of an image of `shape`, and count what it keeps for the log."""
    flip, cut, hide, brightness, contrast = np.random.random_sample(5).tolist()
    weights = guide.weights if guide else None
    crop = recipe.crop or _NO_CROP  # turning alone can lose gaze too
    window = choose_window(shape, weights, crop, recipe.degrees, flip < recipe.flip)
    a, b, c, d, e, f = window.value.frame()
    frame = a * shape[1], b * shape[0], c, d * shape[1], e * shape[0], f
    kept, fell_back = window.kept, window.fell_back

    box = None
    if recipe.cutout and cut < recipe.cutout.prob:
        box, share, shrunk = choose_box(recipe.size, weights, recipe.cutout, window)
        kept, fell_back = kept and kept * (share or 0), fell_back or shrunk
    if guide:
        tally.record('FocusViews', kept, fell_back)

    mask = None
    if recipe.mask and hide < recipe.mask.prob and guide and not guide.weights.empty:
        mask, shown = guide.mask
        tally.record("FocusViews' mask", shown)

    brightness = 1 + recipe.brightness * (2 * brightness - 1)
    contrast = 1 + recipe.contrast * (2 * contrast - 1)
    gain, bias = brightness * contrast, brightness * (1 - contrast) * mean_level
    return ViewPlan(frame, gain, bias, box, mask)
