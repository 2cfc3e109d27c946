"""Decide each view as plain numbers, which the OpenCV or the torch renderer then renders."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from .. import tally
from ..images import resize
from .gaze_kept import Frame, GazeWeights, Measure
from .masks import MaskRule, choose_mask
from .placement import (
    Box,
    Choice,
    CropRule,
    CutoutRule,
    choose_box,
    choose_window,
    full_extent,
    require,
    require_fraction,
)

_NO_CROP = CropRule(max_zoom=1.0)
# The weights of a channel itself, of the next channel and of the one after that.
ColourMix = tuple[float, float, float]


@dataclass(frozen=True)
class Recipe:
    """What may be done to a view. A rule of None leaves that transform out."""

    size: tuple[int, int]
    keep_ratio: bool
    crop: CropRule | None
    cutout: CutoutRule | None
    mask: MaskRule | None
    flip: float
    degrees: float
    brightness: float
    contrast: float
    saturation: float
    hue: float

    def __post_init__(self) -> None:
        for name in ('flip', 'brightness', 'contrast', 'saturation'):
            require_fraction(name, getattr(self, name))
        require(0 <= self.degrees <= 180, f'`degrees` is from 0 to 180, not {self.degrees}.')
        require(0 <= self.hue <= 0.5, f'`hue` is from 0 to 0.5, not {self.hue}.')

    @property
    def aspect(self) -> float | None:
        """The width / height that a crop must have, or None for that of the image."""
        return self.size[1] / self.size[0] if self.keep_ratio else None

    def shrink(self, pixels: np.ndarray) -> np.ndarray:
        """Drop detail that even the largest zoom cannot show, as a warp would alias it."""
        zoom = max(1.0, (self.crop or _NO_CROP).max_zoom)
        sides = zip(
            pixels.shape[:2], self.size, full_extent(pixels.shape, self.aspect), strict=True
        )
        height, width = (
            min(side, max(1, round(in_view * zoom * (side / extent))))
            for side, in_view, extent in sides
        )
        return resize(pixels, height, width)


class ViewPlan(NamedTuple):
    """In order: mix the colours, `gain * intensity + bias`, clip, mask, warp, and blank the box."""

    frame: Frame  # from the source's unit square to the view's, as a 2 x 3 matrix
    gain: float
    bias: float
    colour: ColourMix | None
    box: Box | None
    mask: np.ndarray | None  # of the source's size, and the same for all its views


class PlannedViews(NamedTuple):
    """One image, and the views to render from it."""

    source: np.ndarray
    limits: tuple[float, float]  # of the intensities after jitter
    plans: list[ViewPlan]
    size: tuple[int, int]


class Guide:
    """One image's map. What the views need from it is computed once, on first use."""

    def __init__(self, gaze: np.ndarray, recipe: Recipe, measure: Measure, floor: float) -> None:
        self.gaze, self._recipe = gaze, recipe
        self.weights = GazeWeights(gaze, measure, floor)

    @cached_property
    def mask(self) -> Choice[np.ndarray]:
        assert self._recipe.mask is not None
        mask, kept, fell_back = choose_mask(self.gaze, self.weights, self._recipe.mask)
        return Choice(self._recipe.shrink(mask), kept, fell_back)


def _intensity_limits(image: np.ndarray) -> tuple[float, float]:
    """Black and white. Floats may run from 0 to 1, from 0 to 255 or more, or be normalised."""
    if image.dtype.kind in 'iu':
        return np.iinfo(image.dtype).min, np.iinfo(image.dtype).max
    if image.min() < 0:
        return -math.inf, math.inf
    brightest = float(image.max())
    return 0, max(1 if brightest < 2 else 255, brightest)  # resizing can overshoot 1 a little


def _sample_colour(recipe: Recipe) -> ColourMix | None:
    """Scale the distance from the grey axis and rotate about it, which suits RGB and BGR alike."""
    if not (recipe.saturation or recipe.hue):
        return None
    saturation, hue = np.random.uniform(-1, 1, 2).tolist()
    length, angle = 1 + recipe.saturation * saturation, math.tau * recipe.hue * hue
    own, second, third = (
        (1 + 2 * length * math.cos(angle + math.tau * k / 3)) / 3 for k in range(3)
    )
    return own, second, third


def _plan_view(
    shape: tuple[int, ...], mean_intensity: float, guide: Guide | None, recipe: Recipe
) -> ViewPlan:
    flip, cut, hide, brightness, contrast = np.random.random_sample(5).tolist()
    weights = guide.weights if guide else None
    crop = recipe.crop or _NO_CROP  # a rotation alone can lose gaze too
    window = choose_window(shape, weights, crop, recipe.aspect, recipe.degrees, flip < recipe.flip)
    a, b, c, d, e, f = window.value.frame()
    frame = a * shape[1], b * shape[0], c, d * shape[1], e * shape[0], f
    kept, fell_back = window.kept, window.fell_back

    box = None
    if recipe.cutout and cut < recipe.cutout.prob:
        box, fraction, shrunk = choose_box(recipe.size, weights, recipe.cutout, window)
        kept, fell_back = kept and kept * (fraction or 0), fell_back or shrunk
    if guide:
        tally.record('FocusViews', kept, fell_back)

    mask = None
    if recipe.mask and hide < recipe.mask.prob and guide and not guide.weights.empty:
        mask, shown, widened = guide.mask
        tally.record("FocusViews' mask", shown, widened)

    brightness = 1 + recipe.brightness * (2 * brightness - 1)
    contrast = 1 + recipe.contrast * (2 * contrast - 1)
    gain, bias = brightness * contrast, brightness * (1 - contrast) * mean_intensity
    return ViewPlan(frame, gain, bias, _sample_colour(recipe), box, mask)


def plan_views(image: np.ndarray, guide: Guide | None, recipe: Recipe, count: int) -> PlannedViews:
    """Decide `count` views of an image, and record the gaze that they keep for the log."""
    source = recipe.shrink(image)
    mean_intensity = sum(cv2.sumElems(source)) / source.size
    plans = [_plan_view(image.shape, mean_intensity, guide, recipe) for _ in range(count)]
    return PlannedViews(source, _intensity_limits(source), plans, recipe.size)
