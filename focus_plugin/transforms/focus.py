"""FocusCrop, FocusCutout and FocusMask, which go among the built-in transforms of a pipeline."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmpretrain.registry import TRANSFORMS

from .. import tally
from ..ops import render
from ..ops.gaze_kept import GazeWeights, Measure
from ..ops.masks import MaskRule, choose_mask
from ..ops.placement import CropRule, CutoutRule, choose_box, choose_window, require
from .alignment import GAZE, aligned_gaze, set_gaze
from .base import GuidedTransform
from .conversion import AnyImage, to_array


def view_size(scale: int | Sequence[int]) -> tuple[int, int]:
    """Height and width. A pair is (width, height), as `RandomResizedCrop` resizes to it."""
    size = (scale, scale) if isinstance(scale, int) else tuple(scale)[::-1]
    require(len(size) == 2 and min(size) > 0, f'`scale` is a side or two sides, not {scale!r}.')
    return size[0], size[1]


class FocusTransform(GuidedTransform):
    """A transform that measures how much of the gaze it keeps."""

    keeps_gaze_aligned = True

    def __init__(self, measure: Measure, floor: float) -> None:
        require(measure in ('region', 'mass'), f"`measure` is 'region' or 'mass', not {measure!r}.")
        require(0 <= floor < 1, f'`floor` is a fraction of the peak below 1, not {floor!r}.')
        self.measure, self.floor = measure, floor

    def gaze(self, results: dict) -> np.ndarray:
        return aligned_gaze(results, type(self).__name__)


@TRANSFORMS.register_module()
class FocusCrop(FocusTransform):
    """Zoom in at random, keeping at least `keep` of the gaze. Replaces `RandomResizedCrop`.

    Required keys: img, gaze_map. Modified keys: img, img_shape, gaze_map.

    Args:
        scale: The side of the output in pixels, or its width and height.
        max_zoom: The largest zoom. At zoom 1 the output shows the whole image.
        keep: The smallest fraction of the gaze that stays in view.
        min_zoom: The smallest zoom. A zoom below 1 pads the image with zeros.
        measure: How gaze is counted: 'region' counts the pixels above `floor`, and 'mass' sums
            the map.
        floor: The gaze region is the pixels above this fraction of the map's peak.
        keep_ratio: Keep the image's aspect ratio, and pad with zeros where needed. By default
            the image is stretched to `scale`.

    Example:
        >>> crop = FocusCrop(scale=96, max_zoom=3.0)
        >>> view = crop.apply(image, gaze_map)
        >>> view, view_map = crop.apply(image, gaze_map, return_map=True)
    """

    def __init__(
        self,
        scale: int | Sequence[int] = 224,
        max_zoom: float = 2.0,
        keep: float = 0.8,
        min_zoom: float = 1.0,
        measure: Measure = 'region',
        floor: float = 0.1,
        keep_ratio: bool = False,
    ) -> None:
        super().__init__(measure, floor)
        self.size, self.rule = view_size(scale), CropRule(max_zoom, keep, min_zoom)
        self.aspect = self.size[1] / self.size[0] if keep_ratio else None

    def transform(self, results: dict) -> dict:
        gaze = self.gaze(results)
        weights = GazeWeights(gaze, self.measure, self.floor)
        window, kept, fell_back = choose_window(gaze.shape, weights, self.rule, self.aspect)
        tally.record('FocusCrop', kept, fell_back)
        results['img'] = render.crop(results['img'], window, self.size)
        results['img_shape'] = self.size
        set_gaze(results, render.crop(gaze, window, self.size))
        return results

    def apply(self, image: AnyImage, gaze_map: AnyImage, return_map: bool = False) -> Any:
        """Crop one image, outside an MM pipeline.

        Args:
            image: A height x width x channels array, a PIL image or a channels x height x width
                tensor. It is not modified.
            gaze_map: A one-channel map that covers the whole image.
            return_map: Also return the cropped map, which a later Focus transform needs.

        Returns:
            The view, of the image's type and dtype, or the view and its map as a float32 array.
        """
        pixels, restore = to_array(image)
        results = self.transform(self.make_sample(pixels, gaze_map))
        view = restore(results['img'])
        return (view, results[GAZE]) if return_map else view


@TRANSFORMS.register_module()
class FocusCutout(FocusTransform):
    """Hide a random box, keeping at least `keep` of the gaze.

    Required keys: img, gaze_map. Modified keys: img.

    Args:
        size: The shortest and the longest side of the box, in pixels. By default they are 1/7
            and 1/2 of the image's shorter side, which is (32, 112) at 224 pixels.
        keep: The smallest fraction of the gaze that stays visible.
        prob: The probability of hiding a box.
        fill: The value that the box gets, or one value for each channel.
        measure: How gaze is counted: 'region' or 'mass', as for `FocusCrop`.
        floor: The gaze region is the pixels above this fraction of the map's peak.

    Example:
        >>> view = FocusCutout(size=(8, 24), keep=0.95).apply(image, gaze_map)
    """

    def __init__(
        self,
        size: tuple[int, int] | None = None,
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
class FocusMask(FocusTransform):
    """Hide the pixels with the least gaze. Among equal pixels, those nearest the gaze stay.

    Required keys: img, gaze_map. Modified keys: img.

    Args:
        ratio: The fraction of the pixels to hide.
        prob: The probability of masking.
        soft: Dim the image instead, as the authors' code does: multiply it by the blurred map
            plus 0.1.
        fill: The value that hidden pixels get, or one value for each channel.
        measure: How gaze is counted: 'region' or 'mass', as for `FocusCrop`.
        floor: The gaze region is the pixels above this fraction of the map's peak.
        keep: The smallest fraction of the gaze that stays visible. On a broad map the mask hides
            less than `ratio` to keep it. 0 is the paper's rule, which always hides `ratio`.

    Example:
        >>> view = FocusMask(ratio=0.6, prob=1.0).apply(image, gaze_map)
    """

    def __init__(
        self,
        ratio: float = 0.8,
        prob: float = 0.5,
        soft: bool = False,
        fill: render.Fill = 0,
        measure: Measure = 'region',
        floor: float = 0.1,
        keep: float = 1.0,
    ) -> None:
        super().__init__(measure, floor)
        self.rule, self.fill = MaskRule(ratio, prob, soft, keep), fill

    def transform(self, results: dict) -> dict:
        gaze = self.gaze(results)
        if np.random.random_sample() >= self.rule.prob:
            return results
        weights = GazeWeights(gaze, self.measure, self.floor)
        if weights.empty:
            tally.record('FocusMask', None)
            return results
        mask, kept, fell_back = choose_mask(gaze, weights, self.rule)
        tally.record('FocusMask', kept, fell_back)
        results['img'] = render.apply_mask(results['img'], mask, self.fill)
        set_gaze(results, gaze)
        return results
