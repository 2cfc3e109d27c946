"""A model and data with no images, for tests of the runners. It does not import the plugin."""

import random

import numpy as np
import torch
from mmengine.dataset import Compose
from mmengine.evaluator import BaseMetric
from mmengine.model import BaseModel
from torch import nn


class Model(BaseModel):
    """Dropout makes its weights depend on torch's random stream too."""

    def __init__(self, infinite_at=()):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(1, 4), nn.Dropout(0.3), nn.Linear(4, 1))
        self.seen, self.infinite_at = [], infinite_at

    def init_weights(self):
        for layer in self.layers[::2]:
            layer.reset_parameters()

    def forward(self, x, mode='loss'):
        errors = (self.layers(x.float().view(-1, 1)) - 1).square()
        if mode != 'loss':
            return [{'error': error} for error in errors.flatten().tolist()]
        self.seen += x.tolist()
        return {'loss': errors.mean() + (np.inf if len(self.seen) in self.infinite_at else 0)}


class Data(torch.utils.data.Dataset):
    def __init__(self, length=4, transforms=()):
        self.length, self.pipeline = length, Compose(list(transforms))

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.pipeline({'x': float(index)})


class Error(BaseMetric):
    default_prefix = 'toy'

    def process(self, data_batch, data_samples):
        self.results += [sample['error'] for sample in data_samples]

    def compute_metrics(self, results):
        return {'error': float(np.mean(results))}


def noise(sample):
    return {'x': sample['x'] / 4 + np.random.rand() + random.random() + torch.rand(1).item()}


def loader(dataset, **more):
    sampler = dict(type='DefaultSampler', shuffle=False)
    collate = dict(type='default_collate')
    return dict(dataset=dataset, batch_size=1, sampler=sampler, collate_fn=collate) | more


def runner(kind, work_dir, data=None, epochs=2, loading=None, validate=False, **more):
    settings = dict(
        model=Model(),
        work_dir=str(work_dir),
        train_dataloader=loader(Data() if data is None else data, **loading or {}),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.02, momentum=0.5)),
        train_cfg=dict(by_epoch=True, max_epochs=epochs),
        randomness=dict(seed=0),
        default_scope='mmpretrain',
        log_level='ERROR',
    )
    if validate:
        settings |= dict(val_dataloader=loader(Data()), val_cfg={}, val_evaluator=[Error()])
    return kind(**settings | more)
