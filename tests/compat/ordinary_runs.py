"""Ordinary MMEngine runs. test_import_effects.py compares what they leave, with and without us."""

import hashlib
import json
import re
import sys
from itertools import count
from pathlib import Path

if sys.argv[1] == 'plugin':
    import focus_plugin  # noqa: F401

import cv2
import mmengine.runner.runner
import numpy as np
import torch
from mmengine.runner import Runner
from mmpretrain.engine import SwitchRecipeHook

from tests import toy

names = count()
mmengine.runner.runner.collect_env = dict  # it takes longer than the runs


def seed_worker(worker_id):
    np.random.seed(7)


def constant(sample):
    return {'x': 0.5}


def train(folder, **settings):
    settings.setdefault('data', toy.Data(6, [toy.noise]))
    settings['loading'] = {'sampler': dict(type='DefaultSampler'), **settings.get('loading', {})}
    toy.runner(Runner, folder, experiment_name=f'run{next(names)}', **settings).train()


def classifier(folder, pipeline, **settings):
    images = Path('images')
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(4, 40, 40, 3))):
        (images / str(index % 2)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(images / str(index % 2) / f'{index}.png'), pixels.astype(np.uint8))
    backbone = dict(type='ResNet', depth=18, base_channels=2, stem_channels=2, **settings)
    head = dict(type='LinearClsHead', num_classes=2, in_channels=16)
    model = dict(type='ImageClassifier', backbone=backbone, head=head)
    model['neck'] = dict(type='GlobalAveragePooling')
    data = dict(
        type='CustomDataset', data_root='images', pipeline=[*pipeline, {'type': 'PackInputs'}]
    )
    train(folder, model=model, data=data, epochs=1, loading=dict(batch_size=2))


def main():
    by_iteration = dict(
        train_cfg=dict(by_epoch=False, max_iters=5, val_interval=2),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=3)),
    )
    for workers in (0, 1):
        train(f'epochs{workers}', loading=dict(num_workers=workers), validate=True)
        train(f'iterations{workers}', loading=dict(num_workers=workers), **by_iteration)
    train('own_seeds', loading=dict(num_workers=1, worker_init_fn=dict(type=seed_worker)))
    switch = SwitchRecipeHook([dict(action_epoch=2, train_pipeline=[constant])])
    train('switched', loading=dict(num_workers=1, persistent_workers=True), custom_hooks=[switch])
    train('infinite', model=toy.Model(infinite_at=[2]))
    one_cycle = dict(type='OneCycleLR', eta_max=0.05, total_steps=12, by_epoch=False)
    train('resumed', epochs=1, param_scheduler=one_cycle)
    train('resumed', resume=True, param_scheduler=one_cycle)
    train('twice', epochs=1)
    Path('twice/.notes.part').touch()
    train('twice', epochs=1, randomness=dict(seed=1))

    crop = dict(type='RandomResizedCrop', scale=32)
    jitter = dict(type='ColorJitter', brightness=0.4, contrast=0.4, hue=(0.0, 0.1))
    blur, load = dict(type='GaussianBlur', radius=1.0), dict(type='LoadImageFromFile')
    classifier('bytes', [load, crop, dict(type='RandomFlip', prob=0.5), jitter, blur])
    # MMEngine loads none of these weights, for want of a prefix, and trains on.
    unfit = dict(type='Pretrained', checkpoint='bytes/epoch_1.pth')
    floats = [dict(load, to_float32=True), crop, dict(jitter, backend='cv2')]
    classifier('floats', floats, init_cfg=unfit)


def describe(file):
    if file.suffix != '.pth':
        return None
    checkpoint = torch.load(file, weights_only=False)
    weights = b''.join(value.numpy().tobytes() for value in checkpoint['state_dict'].values())
    return hashlib.sha256(weights).hexdigest(), sorted(checkpoint), sorted(checkpoint['meta'])


if __name__ == '__main__':
    main()
    files = {re.sub(r'\d{8}_\d{6}', 'TIME', str(f)): describe(f) for f in Path().rglob('*')}
    Path('../' + sys.argv[1] + '.json').write_text(json.dumps(files))
