"""Guided Random Mask from a label or a stored map."""

from collections.abc import Sequence

import numpy as np
import torch
from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..ops.guided_boxes import check_settings, random_masks, salient_regions
from .alignment import aligned_gaze, register_photometric
from .base import GuidedTransform
from .conversion import AnyImage, to_plane

NAME = 'GuidedRandomMask'


@TRANSFORMS.register_module()
@register_photometric
class GuidedRandomMask(GuidedTransform):
    """Hide a random rectangle centred in the box around the lesions (Hu et al. 2022).

    Required keys: img, and the key named by `guide_key`.

    Modified keys: img. The guide is left as it is.

    Args:
        guide_key: 'gaze_map', which `LoadGazeMap` sets, or a segmentation label:
            'gt_seg_map' or another of the sample's `seg_fields`.
        prob: The probability that an image is masked.
        percentile: For a map, the box goes around the pixels above this percentile.
        per_component: Hide one rectangle for each connected component.
        fill: A pixel value, or one for each channel.
        lesion_labels: The label values that count as lesions. By default all but 0,
            or all if the sample has `reduce_zero_label`.
        ignore_index: A label value that is never a lesion. To use a mask of 0 and 255, set it to
            -1, or give the mask as a map.

    Example:
        >>> dict(type='GuidedRandomMask', guide_key='gaze_map', prob=0.5)  # in a pipeline
        >>> masked = GuidedRandomMask().apply(image, gaze_map)
        >>> masked = GuidedRandomMask('gt_seg_map').apply(image, label)
    """

    def __init__(
        self,
        guide_key: str = 'gaze_map',
        prob: float = 1.0,
        percentile: float = 90,
        per_component: bool = False,
        fill: float | Sequence[float] = 0,
        lesion_labels: Sequence[int] | None = None,
        ignore_index: int = 255,
    ) -> None:
        check_settings(prob, percentile)
        self.guide_key = guide_key
        self.prob = prob
        self.percentile = percentile
        self.per_component = per_component
        self.fill = fill
        self.lesion_labels = lesion_labels
        self.ignore_index = ignore_index

    def make_sample(self, pixels: np.ndarray, gaze_map: AnyImage | None) -> dict:
        if self.guide_key == 'gaze_map':
            return super().make_sample(pixels, gaze_map)
        return {'img': pixels, self.guide_key: to_plane(gaze_map), 'seg_fields': [self.guide_key]}

    def transform(self, results: dict) -> dict:
        # This comes before `prob`, so that a wrong pipeline fails on its first sample.
        from_gaze = self.guide_key == 'gaze_map'
        guide = aligned_gaze(results, NAME) if from_gaze else self._label(results)
        if np.random.rand() >= self.prob:
            return results

        image = results['img'].copy()
        if np.size(self.fill) not in (1, channels := np.atleast_3d(image).shape[2]):
            raise FocusError(
                f'{NAME}: fill has {np.size(self.fill)} values for {channels} channels. '
                'Give one value, or one for each channel.'
            )
        if from_gaze:
            regions = salient_regions(torch.tensor(guide)[None], self.percentile)
        else:
            regions = torch.from_numpy(self._lesions(guide, results))[None]
        generator = torch.Generator().manual_seed(int(np.random.randint(2**31)))
        image[random_masks(regions, generator, self.per_component)[0].numpy()] = self.fill
        results['img'] = image
        return results

    def _label(self, results: dict) -> np.ndarray:
        key = self.guide_key
        if key != 'gt_seg_map' and key not in results.get('seg_fields', ()):
            raise FocusError(
                f'{NAME}: no transform keeps {key!r} aligned with the image. Load the map with '
                "LoadGazeMap and use guide_key='gaze_map', or name a segmentation label."
            )
        if results.get(key) is None:
            raise FocusError(f'{NAME}: the sample has no {key}. Put LoadAnnotations before it.')
        label, size = results[key], results['img'].shape[:2]
        if label.shape not in (size, (*size, 1)):
            raise FocusError(
                f'{NAME}: {key} has shape {label.shape} but {results.get("img_path", "the image")} '
                f'has {size}. Use a one-channel label, and transforms that move it with the image.'
            )
        return label.reshape(size)

    def _lesions(self, label: np.ndarray, results: dict) -> np.ndarray:
        if self.lesion_labels is not None:
            return np.isin(label, self.lesion_labels) & (label != self.ignore_index)
        if results.get('reduce_zero_label'):  # The background has become the ignore index.
            return label != self.ignore_index
        return (label != 0) & (label != self.ignore_index)
