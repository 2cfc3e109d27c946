"""Finding batches that the model cannot take, by trying one on a copy of it."""

import copy
import re
from typing import Any

import torch
from mmengine.dataset import InfiniteSampler
from mmengine.dist import all_gather_object
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..seeding import random_state_kept
from .unwrapping import model_of


def _error_of_batch(runner: Any, size: int) -> str:
    loader = runner.train_dataloader
    try:
        with random_state_kept(), torch.no_grad():
            model = copy.deepcopy(model_of(runner))
            model.train()
            batch = loader.collate_fn([loader.dataset[0] for _ in range(size)])
            model._run_forward(model.data_preprocessor(batch, True), mode='loss')
    except Exception as error:  # callers know their own messages; others may be the trial's fault
        return str(error)
    return ''


def _has_batch_of_one(runner: Any) -> bool:
    loader = runner.train_dataloader
    if loader.batch_size in (None, 1):
        return loader.batch_size == 1
    if loader.drop_last or isinstance(loader.sampler, InfiniteSampler):
        return False
    count = len(loader.sampler) if hasattr(loader.sampler, '__len__') else 0
    return count % loader.batch_size == 1 and len(loader) <= runner.max_iters


def batch_of_one_problem(runner: Any) -> str | None:
    normalises = any(isinstance(module, _BatchNorm) for module in model_of(runner).modules())
    # Every rank takes part in the trial, as SyncBN talks to the others.
    if not (normalises and any(all_gather_object(_has_batch_of_one(runner)))):
        return None
    if 'Expected more than 1 value per channel' not in _error_of_batch(runner, 1):
        return None
    if runner.train_dataloader.batch_size == 1:
        return "This model's BatchNorm cannot train on one image. Raise the batch size."
    return (
        "The last batch of each epoch has 1 image, which this model's BatchNorm cannot train on. "
        'Add `--cfg-options train_dataloader.drop_last=True`.'
    )


def channel_problem(runner: Any) -> str | None:
    first = next((m for m in model_of(runner).modules() if isinstance(m, nn.Conv2d)), None)
    if first is None or first.in_channels == 3:
        return None
    pattern = r'to have (\d+) channels, but got (\d+) channels'
    if not (found := re.search(pattern, _error_of_batch(runner, 2))):
        return None
    fix = 'Give data_preprocessor.mean and std one value for each channel.'
    if found[1] == '1':
        fix = (
            'Grey images work without `in_channels=1`. To keep it, load one channel and add '
            '`--cfg-options data_preprocessor.mean=[114.5] data_preprocessor.std=[57.6] '
            'data_preprocessor.to_rgb=False`.'
        )
    return (
        f'The network has in_channels={found[1]}, but the images have {found[2]} after the '
        f'pipeline and data_preprocessor.mean. {fix}'
    )
