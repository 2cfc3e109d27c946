"""The three Focus steps, for dropping into a stock pipeline."""

from collections.abc import Sequence

import numpy as np
from mmpretrain.registry import TRANSFORMS

from .. import tally
from ..ops import render
from ..ops.gaze_kept import GazeWeights, Measure
from ..ops.masks import MaskRule, make_mask, share_shown
from ..ops.placement import CropRule, CutoutRule, choose_box, choose_window, require
from .alignment import aligned_gaze, set_gaze
from .base import Step


def view_size(scale: int | Sequence[int]) -> tuple[int, int]:
    """Height and width. A pair is (width, height), as `RandomResizedCrop` resizes to it."""
    size = (scale, scale) if isinstance(scale, int) else tuple(scale)[::-1]
    require(len(size) == 2 and min(size) > 0, f'`scale` is a side or two sides, not {scale!r}.')
    return size[0], size[1]


class FocusStep(Step):
    """A step that reads the gaze.

    Args:
        measure: What a share of gaze is a share of: the 'region' or the map's 'mass'.
        floor: The region is the pixels above this share of the map's peak.
    """

    keeps_gaze_aligned = True

    def __init__(self, measure: Measure, floor: float) -> None:
        require(measure in ('region', 'mass'), f"`measure` is 'region' or 'mass', not {measure!r}.")
        require(0 <= floor < 1, f'`floor` is a share of the peak below 1, not {floor!r}.')
        self.measure, self.floor = measure, floor

    def gaze(self, results: dict) -> np.ndarray:
        return aligned_gaze(results, type(self).__name__)


@TRANSFORMS.register_module()
class FocusCrop(FocusStep):
    """Zoom in at random, keeping at least `keep` of the gaze. Replaces `RandomResizedCrop`.

    Required keys: img, gaze_map. Modified keys: img, img_shape, gaze_map.

    Args:
        scale: The output's side, or its width and height. Zoom 1 fits the whole image to it.
        max_zoom: The tightest zoom.
        keep: The share of gaze that stays in view.
        min_zoom: The widest zoom. Below 1 pads with zeros.
    """

    def __init__(
        self,
        scale: int | Sequence[int] = 224,
        max_zoom: float = 2.0,
        keep: float = 0.8,
        min_zoom: float = 1.0,
        measure: Measure = 'region',
        floor: float = 0.1,
    ) -> None:
        super().__init__(measure, floor)
        self.size, self.rule = view_size(scale), CropRule(max_zoom, keep, min_zoom)

    def transform(self, results: dict) -> dict:
        gaze = self.gaze(results)
        weights = GazeWeights(gaze, self.measure, self.floor)
        window, kept, fell_back = choose_window(gaze.shape, weights, self.rule)
        tally.record('FocusCrop', kept, fell_back)
        results['img'] = render.crop(results['img'], window, self.size)
        results['img_shape'] = self.size
        set_gaze(results, render.crop(gaze, window, self.size))
        return results


@TRANSFORMS.register_module()
class FocusCutout(FocusStep):
    """Hide a random box, keeping at least `keep` of the gaze.

    Required keys: img, gaze_map. Modified keys: img.

    Args:
        size: The range of each side of the box, in pixels.
        keep: The share of gaze that stays visible.
        prob: How often to hide a box.
        fill: The value, or one for each channel, that the box gets.
    """

    def __init__(
        self,
        size: tuple[int, int] = (32, 112),
        keep: float = 0.9,
        prob: float = 1.0,
        fill: render.Fill = 0,
        measure: Measure = 'region',
        floor: float = 0.1,
    ) -> None:
        super().__init__(measure, floor)
        self.rule, self.fill = CutoutRule(size, keep, prob), fill

    def transform(self, results: dict) -> dict:
        gaze = self.gaze(results)
        if np.random.random_sample() >= self.rule.prob:
            return results
        weights = GazeWeights(gaze, self.measure, self.floor)
        box, kept, fell_back = choose_box(gaze.shape, weights, self.rule)
        tally.record('FocusCutout', kept, fell_back)
        if box:
            left, top, right, bottom = box
            results['img'] = results['img'].copy()
            results['img'][top:bottom, left:right] = self.fill
        set_gaze(results, gaze)
        return results


@TRANSFORMS.register_module()
class FocusMask(FocusStep):
    """Hide the pixels with the least gaze. Ties go by nearness to the gaze.

    Required keys: img, gaze_map. Modified keys: img.

    Args:
        ratio: The share of pixels to hide.
        prob: How often to mask.
        soft: Dim instead, as the authors' code does: multiply by the blurred map plus 0.1.
        fill: The value, or one for each channel, that hidden pixels get.
    """

    def __init__(
        self,
        ratio: float = 0.8,
        prob: float = 0.5,
        soft: bool = False,
        fill: render.Fill = 0,
        measure: Measure = 'region',
        floor: float = 0.1,
    ) -> None:
        super().__init__(measure, floor)
        self.rule, self.fill = MaskRule(ratio, prob, soft), fill

    def transform(self, results: dict) -> dict:
        gaze = self.gaze(results)
        if np.random.random_sample() >= self.rule.prob:
            return results
        weights = GazeWeights(gaze, self.measure, self.floor)
        if weights.empty:
            tally.record('FocusMask', None)
            return results
        mask = make_mask(gaze, self.rule)
        tally.record('FocusMask', share_shown(gaze, self.rule, weights, mask))
        results['img'] = render.apply_mask(results['img'], mask, self.fill)
        set_gaze(results, gaze)
        return results
