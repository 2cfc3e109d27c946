"""The whole recipe in one step."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import cv2
from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..ops.gaze_kept import Measure
from ..ops.masks import MaskRule
from ..ops.placement import CropRule, CutoutRule, require
from ..ops.render import render_views
from ..ops.render_batch import PlannedViews
from ..ops.views import Guide, Recipe, plan_view
from .alignment import GAZE, STAMP
from .focus import FocusStep, view_size

Rule = TypeVar('Rule')
Settings = Mapping[str, Any] | None
_DEFAULTS: Settings = {}


def _rule(kind: type[Rule], name: str, settings: Settings) -> Rule | None:
    try:
        return None if settings is None else kind(**settings)
    except TypeError as error:
        known = ', '.join(kind.__annotations__)
        raise FocusError(f'FocusViews `{name}` takes {known}, and got {settings}.') from error


@TRANSFORMS.register_module()
class FocusViews(FocusStep):
    """Make contrastive views that keep the gaze, with one warp each. Replaces `MultiView`.

    With no arguments this is the paper's recipe: jitter, FocusMask, flip, rotation, FocusCrop and
    FocusCutout. The mask comes first, so it hides a share of the image, not of the zoomed view,
    where it would cut into the gaze. The crop's `keep` covers what the rotation loses too, and
    the cutout's is a share of what the crop kept.

    Required keys: img, gaze_map. Modified keys: img (a list of views), img_shape.

    Args:
        num_views: How many views to make.
        scale: A view's side, or its width and height.
        crop: `max_zoom`, `keep` and `min_zoom` as for `FocusCrop`, or None for no zoom.
        cutout: `size`, `keep` and `prob` as for `FocusCutout`, or None.
        mask: `ratio`, `prob` and `soft` as for `FocusMask`, or None.
        flip: How often to mirror left and right.
        degrees: The largest rotation.
        brightness: The largest relative change of brightness.
        contrast: The largest relative change of contrast.
        guided: False places crops and cutouts at random, never masks, and needs no map.
    """

    def __init__(
        self,
        num_views: int = 2,
        scale: int | Sequence[int] = 224,
        crop: Settings = _DEFAULTS,
        cutout: Settings = _DEFAULTS,
        mask: Settings = _DEFAULTS,
        flip: float = 0.5,
        degrees: float = 30.0,
        brightness: float = 0.4,
        contrast: float = 0.4,
        guided: bool = True,
        measure: Measure = 'region',
        floor: float = 0.1,
    ) -> None:
        super().__init__(measure, floor)
        require(num_views > 0, f'`num_views` is at least 1, not {num_views}.')
        self.num_views, self.guided = num_views, guided
        self.recipe = Recipe(
            view_size(scale),
            _rule(CropRule, 'crop', crop),
            _rule(CutoutRule, 'cutout', cutout),
            _rule(MaskRule, 'mask', mask),
            flip,
            degrees,
            brightness,
            contrast,
        )
        self.plans_only = False  # FastTrainingHook sets it when the device draws the views
        self._last_guide: Guide | None = None

    def _guide(self, results: dict) -> Guide:
        gaze = self.gaze(results)
        guide = self._last_guide
        # One map for every image arrives as the same read-only array.
        if guide is None or guide.gaze is not gaze or gaze.flags.writeable:
            guide = self._last_guide = Guide(gaze, self.recipe, self.measure, self.floor)
        return guide

    def plan(self, results: dict) -> PlannedViews:
        """Decide the views, for `transform` or a device to draw."""
        guide = self._guide(results) if self.guided else None
        shape = results['img'].shape
        source = self.recipe.shrink(results['img'])
        mean_level = sum(cv2.sumElems(source)) / source.size
        plans = [plan_view(shape, mean_level, guide, self.recipe) for _ in range(self.num_views)]
        return PlannedViews(source, plans, self.recipe.size)

    def transform(self, results: dict) -> dict | PlannedViews:
        if self.plans_only:
            return self.plan(results)
        source, plans, size = self.plan(results)
        results['img'] = render_views(source, plans, size)
        results['img_shape'] = size
        results.pop(GAZE, None)
        results.pop(STAMP, None)
        return results
