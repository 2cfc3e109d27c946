"""The shipped configs, shrunk until an epoch takes a moment."""

import torch

from focus_plugin.apis.train import load_config
from focus_plugin.checkpoints import read_checkpoint

BACKBONE = {'ResNet.depth': 18, 'ResNet.base_channels': 8, 'ResNet.stem_channels': 8}
RUN = {
    'train_dataloader.batch_size': 4,
    'train_dataloader.num_workers': 0,
    'train_cfg.max_epochs': 2,
    'default_hooks.checkpoint.interval': 1,
    'optim_wrapper.dtype': 'float32',
}


def options(name):
    if name.startswith(('linear', 'finetune')):
        sizes = {'RandomResizedCrop.scale': 32, 'Resize.scale': (32, 32)}
        loaders = {f'{split}_dataloader.num_workers': 0 for split in ('val', 'test')}
        return BACKBONE | RUN | sizes | loaders | {'model.head.in_channels': 64}
    small = BACKBONE | RUN | {'model.neck.in_channels': 64, 'model.neck.hid_channels': 16}
    small['default_hooks.knn'] = None
    if name.startswith('byol'):
        small['model.head.predictor.hid_channels'] = 16
    if name.startswith('moco'):
        small['model.queue_len'] = 16
    if 'default' in name:
        return small | {'RandomResizedCrop.scale': 32}
    return small | {'FocusViews.scale': 32, 'FocusViews.cutout.size': (4, 16)}


def words(settings):
    """The same settings, for a command line."""
    pairs = (f'{key}={value}'.replace(' ', '') for key, value in settings.items())
    return ['--cfg-options', *pairs]


def config(name, knees, work_dir, more=None):
    return load_config(
        name, knees / 'images', knees / 'maps', work_dir, options(name) | (more or {})
    )


def weights(path):
    return read_checkpoint(path)['state_dict']


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def log_of(work_dir):
    return ''.join(path.read_text() for path in sorted(work_dir.glob('*/*.log')))
