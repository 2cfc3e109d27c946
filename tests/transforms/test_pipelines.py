"""The Focus transforms in whole training runs."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest
import torch
from mmengine.dataset import default_collate
from mmengine.hooks import Hook
from mmengine.registry import FUNCTIONS

from focus_plugin.apis.train import build_runner, load_config
from tests import tiny

ROOT = Path(__file__).parents[2]
ONE_EPOCH = {
    'train_cfg.max_epochs': 1,
    'train_dataloader.num_workers': 0,
    'train_dataloader.batch_size': 4,
}


def inputs_seen(cfg, *hooks):
    """Train, and return what the backbone got in each call."""
    runner, seen = build_runner(cfg), []
    runner.model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for hook in hooks:
        runner.register_hook(hook)
    runner.train()
    return seen


def from_manual(name, knees, tmp_path, options):
    manual = (ROOT / 'docs/transforms.md').read_text()
    (tmp_path / name).write_text(re.search(rf'```python\n(# {name}.*?)```', manual, re.S)[1])
    folders = knees / 'images', knees / 'maps', tmp_path / 'run'
    return load_config(str(tmp_path / name), *folders, ONE_EPOCH | options)


def logged_gaze(work_dir):
    line = re.search(r'FocusCrop: mean gaze kept (\S+),.* of (\d+) views', tiny.log_of(work_dir))
    return float(line[1]), int(line[2])


def test_the_manuals_swav_config_trains_on_guided_crops(knees, tmp_path):
    small = tiny.BACKBONE | {'model.neck.in_channels': 64, 'model.neck.hid_channels': 16}
    seen = inputs_seen(from_manual('swav_focus.py', knees, tmp_path, small))
    assert {tuple(batch.shape) for batch in seen} == {(8, 3, 224, 224), (24, 3, 96, 96)}
    kept, views = logged_gaze(tmp_path / 'run')
    assert views == 20 * 8 and kept >= (2 * 0.8 + 6 * 0.1) / 8


def test_the_manuals_mae_config_trains_on_guided_crops(knees, tmp_path):
    small = {
        'model.backbone.arch': dict(
            _delete_=True, embed_dims=16, num_layers=1, num_heads=2, feedforward_channels=16
        ),
        'model.neck': dict(embed_dim=16, decoder_embed_dim=16, decoder_depth=1),
    }
    seen = inputs_seen(from_manual('mae_focus.py', knees, tmp_path, small))
    assert {tuple(batch.shape) for batch in seen} == {(4, 3, 224, 224)}
    kept, views = logged_gaze(tmp_path / 'run')
    assert views == 20 and kept >= 0.8


def test_images_with_no_map_get_unguided_views_when_that_is_allowed(knees, tmp_path):
    shutil.copytree(knees / 'maps/train/0', tmp_path / 'maps/train/0')
    options = {'LoadGazeMap.allow_missing': True, 'LoadGazeMap.gaze_root': str(tmp_path / 'maps')}
    seen = inputs_seen(tiny.config('simclr_focus', knees, tmp_path / 'run', ONE_EPOCH | options))
    assert sum(map(len, seen)) == 40 and 'empty map 80.0%, of 40' in tiny.log_of(tmp_path / 'run')


def inverted(results):
    return {**results, 'img': [255 - view for view in results['img']]}


class InvertLater(Hook):
    def before_train_epoch(self, runner):
        if runner.epoch == 1:
            runner.train_dataloader.dataset.pipeline.transforms.insert(-1, inverted)


@FUNCTIONS.register_module(force=True)
def inverting_collate(samples):
    batch = default_collate(samples)
    return {**batch, 'inputs': [255 - views for views in batch['inputs']]}


@pytest.mark.parametrize('change', ['switch', 'edit', 'collate'])
def test_device_views_follow_a_changed_pipeline_and_a_users_collate(change, knees, tmp_path):
    seen = []
    for on_device in (False, True):
        more = {'FastTrainingHook.device_views': on_device, 'train_dataloader.batch_size': 10}
        cfg = tiny.config('simclr_focus_knee', knees, tmp_path / str(on_device), more)
        if change == 'switch':
            *loaders, views, pack = cfg.train_dataloader.dataset.pipeline
            later = dict(action_epoch=2, train_pipeline=[*loaders, {**views, 'scale': 40}, pack])
            switch = dict(type='SwitchRecipeHook', schedule=[later])
            cfg.custom_hooks = [*cfg.get('custom_hooks', []), switch]
        if change == 'collate':
            cfg.train_dataloader.collate_fn = dict(type='inverting_collate')
        seen.append(inputs_seen(cfg, *([InvertLater()] if change == 'edit' else [])))
    errors = [(one - other).abs().max() * 58 for one, other in zip(*seen, strict=True)]
    first_epoch, second_epoch = torch.stack(errors).view(2, -1).amax(1)
    assert first_epoch < 8 and (first_epoch > 0) == (change != 'collate') and second_epoch == 0
    assert seen[1][-1].shape[-1] == (40 if change == 'switch' else 32)


def test_the_plain_pytorch_example_runs(knees, monkeypatch, capsys):
    flags = ['--size=40', '--epochs=1', '--batch-size=10', '--workers=0']
    monkeypatch.setattr(sys, 'argv', ['', str(knees / 'images'), str(knees / 'maps'), *flags])
    runpy.run_path(str(ROOT / 'examples/plain_pytorch.py'), run_name='__main__')
    printed = capsys.readouterr().out
    assert len(re.findall(r'epoch 1: loss \d', printed)) == 2 and 'Validation accuracy' in printed
