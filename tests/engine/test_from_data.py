"""The recipes take channels, classes and the kind of label from the data."""

import numpy as np
import pytest
from mmengine.hooks import Hook

from focus_plugin import FocusError
from focus_plugin.apis.train import build_runner, load_config, train
from focus_plugin.cli import main
from focus_plugin.images import write_png
from tests import tiny

ONE_EPOCH = {'train_cfg.max_epochs': 1}
SCRATCH = tiny.options('finetune') | {'model.backbone.init_cfg': None}
# Blue, green and red of two colours that are the same grey.
TINTS = {'green': (100, 130, 60), 'red': (100, 84, 150)}


@pytest.fixture(scope='module')
def tinted(tmp_path_factory):
    """Images of 24 x 48 px in two classes that differ only in colour."""
    root, rng = tmp_path_factory.mktemp('tinted'), np.random.default_rng(0)
    for split in ('train', 'val', 'test'):
        for name, tint in TINTS.items():
            for index in range(8):
                pixels = np.array(tint) + rng.integers(-40, 40, (24, 48, 1))
                write_png(
                    root / split / name / f'{split}{name}{index}.png', pixels.astype(np.uint8)
                )
    return root


class FirstBatch(Hook):
    inputs = None

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if self.inputs is None:
            inputs = data_batch['inputs']
            self.inputs = inputs[0] if isinstance(inputs, list) else inputs


def channels_seen(name, root, work_dir, more=None):
    options = SCRATCH if name.startswith('finetune') else tiny.options(name)
    cfg = load_config(name, root, None, work_dir, options | ONE_EPOCH | (more or {}))
    train(cfg, [hook := FirstBatch()])
    return hook.inputs.shape[1]


def test_classes_that_differ_only_in_colour_are_learnt(tinted, tmp_path):
    more = {'train_cfg.max_epochs': 6, 'train_cfg.val_interval': 6}
    more |= {'optim_wrapper.optimizer.lr': 3e-3, 'train_dataloader.batch_size': 8}
    runner = train(load_config('finetune', tinted, None, tmp_path, SCRATCH | more))
    assert runner.model.head.num_classes == 2 and runner.test()['scores/auc'] == 100
    image = runner.test_dataloader.dataset[0]['inputs']
    assert image[:, :15].all() and not image[:, 17:].any()  # padded, not stretched


@pytest.mark.parametrize('name', ['simclr_searched_knee', 'simclr_default_knee', 'finetune_knee'])
def test_channels_follow_the_data(name, knees, tinted, tmp_path):
    assert channels_seen(name, knees / 'images', tmp_path / 'grey') == 1
    more = {'model.head.num_classes': 2} if name == 'finetune_knee' else {}
    assert channels_seen(name, tinted, tmp_path / 'colour', more) == 3


def test_fine_tuning_keeps_channels_only_if_they_were_chosen(knees, tinted, tmp_path):
    channels_seen('simclr_searched_knee', knees / 'images', tmp_path / 'grey_data')
    channels_seen(
        'simclr_searched_knee', tinted, tmp_path / 'chosen', {'LoadMedicalImage.channels': 1}
    )
    for folder, channels in (('grey_data', 3), ('chosen', 1)):
        start = dict(type='Pretrained', checkpoint=str(tmp_path / folder / 'epoch_1.pth'))
        more = {'model.backbone.init_cfg': start}
        assert channels_seen('finetune', tinted, tmp_path / f'{folder}2', more) == channels


def test_a_checkpoint_is_tested_with_its_own_channels_and_scaling(format1, tinted):
    options = {'load_from': 'classifier/epoch_1.pth', 'test_dataloader.num_workers': 0}
    runner = build_runner(
        load_config('finetune_knee', tinted, None, 'new', tiny.BACKBONE | options)
    )
    loader = runner.test_dataloader.dataset.pipeline.transforms[0]
    assert (loader.channels, loader.scaling) == (1, 'legacy')


def test_a_multi_label_table_gets_a_sigmoid_for_each_finding(tinted, tmp_path):
    findings = ['A|B', 'B', 'No Finding', 'C|A']
    rows = [f'{f.name},{findings[i % 4]}' for i, f in enumerate(sorted(tinted.rglob('*.png')))]
    (table := tmp_path / 'table.csv').write_text('\n'.join(['Image Index,Finding Labels', *rows]))
    flags = [
        '--data-root',
        str(tinted),
        '--ann-file',
        str(table),
        '--work-dir',
        str(tmp_path / 'a'),
    ]
    assert main(['train', 'finetune', *flags, *tiny.words(SCRATCH | ONE_EPOCH)]) == 0
    best = next(tmp_path.glob('a/best_*.pth'))
    assert tiny.weights(best)['head.fc.weight'].shape[0] == 3
    assert "type='MultiLabelLinearClsHead'" in (tmp_path / 'a/finetune.py').read_text()
    assert main(['test', 'finetune', str(best), *flags, *tiny.words(SCRATCH)]) == 0


@pytest.mark.parametrize(('side', 'fails'), [(32, True), (64, False)])
def test_a_last_batch_of_one_is_refused_only_where_it_would_fail(side, fails, tinted, tmp_path):
    more = {'train_dataloader.batch_size': 5, 'RandomResizedCrop.scale': side}
    if fails:
        with pytest.raises(FocusError, match=r'last batch .* has 1 image.*drop_last=True'):
            channels_seen('finetune', tinted, tmp_path, more)
    else:
        assert channels_seen('finetune', tinted, tmp_path, more) == 3


def test_a_one_channel_backbone_is_refused_with_a_fix_that_works(knees, tmp_path, capsys):
    command = [
        'train',
        'finetune',
        '--data-root',
        str(knees / 'images'),
        '--work-dir',
        str(tmp_path),
    ]
    command += tiny.words(SCRATCH | ONE_EPOCH | {'model.backbone.in_channels': 1})
    assert main(command) == 1
    fix = capsys.readouterr().err.split('--cfg-options ')[1].split('`')[0]
    assert 'data_preprocessor.mean' in fix and main([*command, *fix.split()]) == 0
