"""Render `FocusViews` on the model's device. Workers then send each image once, with its plans.

Each of the three wrappers decides from what it receives, so that a hook may edit or replace the
pipeline during training: the batches then take the ordinary path again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from mmengine.dataset import BaseDataset, Compose, default_collate
from mmpretrain.datasets import PackInputs
from mmpretrain.models import BYOL, BarlowTwins, MoCo, MoCoV3, SimCLR, SimSiam
from mmpretrain.models.utils import SelfSupDataPreprocessor
from torch.utils.data import DataLoader

from ...datasets.medical_images import MedicalImageDataset
from ...ops.render_batch import PlannedBatch, render_batch, stack_plans
from ...ops.views import PlannedViews
from ...transforms import FocusViews

_USE_VIEWS_ONLY = (BYOL, MoCo, SimCLR, MoCoV3, SimSiam, BarlowTwins)


def _ends_with_views(transforms: Sequence[Callable]) -> bool:
    return [type(transform) for transform in transforms[-2:]] == [FocusViews, PackInputs]


class _PlanningPipeline(Compose):
    """Stops at the plans of `FocusViews`, as long as only `PackInputs` follows it."""

    def __call__(self, data: dict) -> dict | PlannedViews | None:
        if not _ends_with_views(self.transforms):
            return super().__call__(data)
        *before, views, _ = self.transforms
        sample = Compose(before)(data)
        return None if sample is None else views.plan(sample)


def _collate(samples: Sequence[Any]) -> Any:
    return (stack_plans if isinstance(samples[0], PlannedViews) else default_collate)(samples)


def _preprocess(preprocessor: Any, upstream: Callable, data: Any, training: bool = False) -> Any:
    if not isinstance(data, PlannedBatch):
        return upstream(data, training)
    views = []
    for view in render_batch(data.to(preprocessor.device)):
        if preprocessor._channel_conversion and view.shape[1] == 3:
            view = view.flip(1)
        view = (view - preprocessor.mean) / preprocessor.std  # widens grey to the mean's channels
        views.append(view.contiguous(memory_format=torch.channels_last))
    return {'inputs': views, 'data_samples': None}


def render_views_on_device(loader: DataLoader, model: Any) -> bool:
    """Rewire a pipeline that ends with FocusViews and PackInputs.

    Returns False, and changes nothing, where a user's own class may need the rendered views.
    """
    dataset, preprocessor = loader.dataset, model.data_preprocessor
    pipeline: Any = getattr(dataset, 'pipeline', None)
    if not (
        type(pipeline) is Compose
        and _ends_with_views(pipeline.transforms)
        and type(dataset).__getitem__ is BaseDataset.__getitem__
        and getattr(type(dataset), 'prepare_data', None) is BaseDataset.prepare_data
        and getattr(type(dataset), '__getitems__', None) in (None, MedicalImageDataset.__getitems__)
        and getattr(loader.collate_fn, 'func', loader.collate_fn) is default_collate
        and type(model) in _USE_VIEWS_ONLY
        and type(preprocessor) is SelfSupDataPreprocessor
        and preprocessor._enable_normalize
    ):
        return False
    pipeline.__class__ = _PlanningPipeline  # in place, for hooks that already hold the pipeline
    loader.collate_fn = _collate
    preprocessor.forward = partial(_preprocess, preprocessor, preprocessor.forward)
    return True
