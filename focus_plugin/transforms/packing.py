"""Handing a classifier each image's map beside its label."""

import numpy as np
import torch
from mmpretrain.datasets.transforms import PackInputs
from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..images import resize
from .alignment import GAZE, aligned_gaze

_SIDE = 64


@TRANSFORMS.register_module()
class PackInputsWithGaze(PackInputs):
    """MMPretrain's `PackInputs`, which also puts a small `gaze_map` into the data sample.

    It ends the training pipeline of a classifier with `GazePooling`.

    Required keys: img, gaze_map.

    Args:
        input_key: As for `PackInputs`.
        algorithm_keys: As for `PackInputs`.
        meta_keys: As for `PackInputs`.

    Example:
        >>> train_pipeline = [
        ...     dict(type='LoadMedicalImage'),
        ...     dict(type='LoadGazeMap', gaze_root='marks', allow_missing=True),
        ...     dict(type='RandomResizedCrop', scale=224),
        ...     dict(type='PackInputsWithGaze'),
        ... ]
    """

    keeps_gaze_aligned = True

    def transform(self, results: dict) -> dict:
        if GAZE not in results:
            raise FocusError('PackInputsWithGaze needs a map. Put LoadGazeMap after the loader.')
        heat = resize(aligned_gaze(results, type(self).__name__), _SIDE, _SIDE)
        packed = super().transform(results)
        packed['data_samples'].set_field(torch.tensor(np.asarray(heat, np.float32)), GAZE)
        return packed
