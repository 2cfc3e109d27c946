"""MMPretrain's own configs, with nothing changed but their size and data."""

import pytest
from mmengine.config import Config
from mmengine.runner import Runner

from focus_plugin import FocusRunner
from focus_plugin.apis.train import merge_options
from tests import tiny

UPSTREAM = {
    'byol': 'byol/byol_resnet50_16xb256-coslr-200e_in1k.py',
    'mocov2': 'mocov2/mocov2_resnet50_8xb32-coslr-200e_in1k.py',
    'simclr': 'simclr/simclr_resnet50_16xb256-coslr-200e_in1k.py',
}
USER_CONFIG = """
_base_ = ['mmpretrain::{base}']
custom_imports = dict(imports=['focus_plugin'])
pipeline = _base_.train_pipeline
{edits}
train_dataloader = dict(
    dataset=dict(_delete_=True, type='CustomDataset', data_root={root!r}, pipeline=pipeline)
)
"""
FOCUS_TRANSFORMS = """
for view in pipeline[1].transforms:
    view[0] = dict(type='FocusCrop', scale=32)
    view += [dict(type='FocusCutout', size=(4, 16)), dict(type='FocusMask')]
pipeline.insert(1, dict(type='LoadGazeMap', gaze_root={maps!r}, img_root={images!r}))
"""


def small_upstream(method, knees, tmp_path, edits='', **more):
    file = tmp_path / 'mine.py'
    root = str(knees / 'images' / 'train')
    file.write_text(USER_CONFIG.format(base=UPSTREAM[method], edits=edits, root=root))
    cfg = Config.fromfile(file)
    options = tiny.options(f'{method}_default') | {'work_dir': str(tmp_path / 'run')}
    del options['optim_wrapper.dtype'], options['default_hooks.knn']
    merge_options(cfg, options | {'train_dataloader.num_workers': 1} | more)
    return cfg


@pytest.mark.parametrize('method', UPSTREAM)
def test_upstream_config_trains_saves_and_resumes_exactly(method, knees, tmp_path):
    FocusRunner.from_cfg(small_upstream(method, knees, tmp_path)).train()
    last = tmp_path / 'run' / 'epoch_2.pth'
    whole = tiny.weights(last)
    last.unlink()
    FocusRunner.from_cfg(small_upstream(method, knees, tmp_path, resume=True)).train()
    assert 'resumed epoch: 1' in tiny.log_of(tmp_path / 'run')
    assert tiny.same(whole, tiny.weights(last))


def test_upstream_byol_trains_with_the_focus_transforms_in_spawned_workers(knees, tmp_path):
    edits = FOCUS_TRANSFORMS.format(maps=str(knees / 'maps'), images=str(knees / 'images'))
    more = {'train_dataloader.multiprocessing_context': 'spawn', 'train_cfg.max_epochs': 1}
    FocusRunner.from_cfg(small_upstream('byol', knees, tmp_path, edits, **more)).train()
    log = tiny.log_of(tmp_path / 'run')
    for step, least in (('FocusCrop', 0.8), ('FocusCutout', 0.9), ('FocusMask', 0.5)):
        assert least <= float(log.split(f'{step}: mean gaze kept ')[1][:5]) <= 1


def test_upstream_amp_wrapper_and_default_collation_run_on_a_cpu(knees, tmp_path):
    more = {'optim_wrapper.type': 'AmpOptimWrapper', 'train_cfg.max_epochs': 1}
    cfg = small_upstream('simclr', knees, tmp_path, **more)
    del cfg.train_dataloader['collate_fn']
    runner = Runner.from_cfg(cfg)
    kinds = set()
    runner.model.backbone.conv1.register_forward_hook(lambda _, __, out: kinds.add(str(out.dtype)))
    runner.train()
    assert kinds <= {'torch.bfloat16', 'torch.float16'} and kinds


def test_a_config_can_inherit_from_ours(tmp_path):
    file = tmp_path / 'mine.py'
    text = "_base_ = ['focus_plugin::byol_focus_knee.py']\r\ntrain_cfg = dict(max_epochs=3)"
    file.write_text(text, encoding='utf-8-sig')
    cfg = Config.fromfile(file)
    assert (cfg.model.type, cfg.train_cfg.max_epochs) == ('BYOL', 3)
