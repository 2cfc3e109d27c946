"""Have loader workers send each image once with its plans, and draw the views on the device."""

from functools import partial
from typing import Any

import torch
from mmpretrain.datasets import PackInputs
from mmpretrain.models import BYOL, BarlowTwins, MoCo, MoCoV3, SimCLR, SimSiam
from mmpretrain.models.utils import SelfSupDataPreprocessor
from torch.utils.data import DataLoader

from ...ops.render_batch import PlannedBatch, render_batch, stack_plans
from ...transforms import FocusViews

_USE_VIEWS_ONLY = (BYOL, MoCo, SimCLR, MoCoV3, SimSiam, BarlowTwins)


def _preprocess(preprocessor: Any, stock: Any, data: Any, training: bool = False) -> Any:
    if not isinstance(data, PlannedBatch):
        return stock(data, training)
    views = []
    for view in render_batch(data.to(preprocessor.device)):
        if preprocessor._channel_conversion and view.shape[1] == 3:
            view = view.flip(1)
        view = (view - preprocessor.mean) / preprocessor.std  # widens grey to the mean's channels
        views.append(view.contiguous(memory_format=torch.channels_last))
    return {'inputs': views, 'data_samples': None}


def draw_views_on_device(loader: DataLoader, model: Any) -> bool:
    """Rewire a pipeline of loaders, FocusViews and PackInputs. False if it is anything else."""
    steps = getattr(getattr(loader.dataset, 'pipeline', None), 'transforms', [])
    preprocessor = model.data_preprocessor
    if not (
        [type(step) for step in steps[-2:]] == [FocusViews, PackInputs]
        and all(type(step).__name__.startswith('Load') for step in steps[:-2])
        and type(model) in _USE_VIEWS_ONLY
        and type(preprocessor) is SelfSupDataPreprocessor
        and preprocessor._enable_normalize
    ):
        return False
    steps.pop()
    steps[-1].plans_only = True
    loader.collate_fn = stack_plans
    preprocessor.forward = partial(_preprocess, preprocessor, preprocessor.forward)
    return True
