"""The whole FocusContrast recipe in one transform."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..ops.gaze_kept import Measure
from ..ops.masks import MaskRule
from ..ops.placement import CropRule, CutoutRule, require
from ..ops.render import planar, render_views
from ..ops.views import Guide, PlannedViews, Recipe, plan_views
from .alignment import GAZE, STAMP
from .conversion import AnyImage, to_array
from .focus import FocusTransform, view_size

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
class FocusViews(FocusTransform):
    """Make contrastive views that keep the gaze (Wang et al. 2023). Replaces `MultiView`.

    Each view gets jitter, FocusMask, a flip, a rotation, FocusCrop and FocusCutout, in that order
    and with one warp. The crop's `keep` also covers what the rotation loses, and the cutout's is a
    fraction of what the crop kept, so a default view keeps at least 0.8 x 0.9 = 0.72 of the gaze.

    Required keys: img, gaze_map. Modified keys: img (a list of views), img_shape.

    Args:
        num_views: How many views to make.
        scale: The side of a view in pixels, or its width and height.
        crop: `max_zoom`, `keep` and `min_zoom` as for `FocusCrop`, or None for no zoom.
        cutout: `size`, `keep` and `prob` as for `FocusCutout`, or None for no cutout. The default
            `size` follows `scale`.
        mask: `ratio`, `prob`, `soft` and `keep` as for `FocusMask`, or None for no mask.
        flip: The probability of mirroring left and right.
        degrees: The largest rotation.
        brightness: The largest relative change of brightness.
        contrast: The largest relative change of contrast.
        guided: False places crops and cutouts at random, never masks, and needs no map.
        measure: How gaze is counted: 'region' or 'mass', as for `FocusCrop`.
        floor: The gaze region is the pixels above this fraction of the map's peak.
        keep_ratio: Keep the image's aspect ratio, and pad with zeros where needed. By default
            the image is stretched to `scale`.
        saturation: The largest relative change of saturation. It leaves a grey image as it is.
        hue: The largest shift of hue, as a fraction of the colour circle, up to 0.5. It leaves a
            grey image as it is.

    Example:
        >>> views = FocusViews(scale=96, keep_ratio=True, saturation=0.2, hue=0.02)
        >>> first, second = views.apply(image, gaze_map)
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
        keep_ratio: bool = False,
        saturation: float = 0.0,
        hue: float = 0.0,
    ) -> None:
        super().__init__(measure, floor)
        require(num_views > 0, f'`num_views` is at least 1, not {num_views}.')
        self.num_views, self.guided = num_views, guided
        self.recipe = Recipe(
            size=view_size(scale),
            keep_ratio=keep_ratio,
            crop=_rule(CropRule, 'crop', crop),
            cutout=_rule(CutoutRule, 'cutout', cutout),
            mask=_rule(MaskRule, 'mask', mask),
            flip=flip,
            degrees=degrees,
            brightness=brightness,
            contrast=contrast,
            saturation=saturation,
            hue=hue,
        )
        self._last_guide: Guide | None = None

    def _guide(self, results: dict) -> Guide:
        gaze = self.gaze(results)
        guide = self._last_guide
        # A template arrives as the same read-only array for every image, so it is prepared once.
        if guide is None or guide.gaze is not gaze or gaze.flags.writeable:
            guide = self._last_guide = Guide(gaze, self.recipe, self.measure, self.floor)
        return guide

    def plan(self, results: dict) -> PlannedViews:
        """Decide the views, for `transform` or a GPU to render."""
        guide = self._guide(results) if self.guided else None
        return plan_views(results['img'], guide, self.recipe, self.num_views)

    def transform(self, results: dict) -> dict:
        results['img'] = [planar(view) for view in render_views(self.plan(results))]
        results['img_shape'] = self.recipe.size
        results.pop(GAZE, None)
        results.pop(STAMP, None)
        return results

    def apply(self, image: AnyImage, gaze_map: AnyImage | None = None) -> list[Any]:
        """Make the views of one image, outside an MM pipeline.

        Args:
            image: A height x width x channels array, a PIL image or a channels x height x width
                tensor. It is not modified.
            gaze_map: A one-channel map that covers the whole image, of any of those types, at
                any resolution and with any peak value. An all-zero map gives unguided views.
                Only `guided=False` needs no map.

        Returns:
            A list of `num_views` images of the same type and dtype as `image`.
        """
        pixels, restore = to_array(image)
        sample = self.make_sample(pixels, gaze_map) if self.guided else dict(img=pixels)
        return [restore(view) for view in render_views(self.plan(sample))]
