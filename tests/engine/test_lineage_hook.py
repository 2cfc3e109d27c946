"""Training and testing apply the leak check, and weights inherit what they were made from."""

import json
import shutil

import pytest

from focus_plugin import FocusError, Lineage
from focus_plugin.apis.train import train
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.cli import main
from focus_plugin.images.digests import content_digests
from tests import tiny

ONE_EPOCH = {'train_cfg.max_epochs': 1}
SCRATCH = {'model.backbone.init_cfg': None, **ONE_EPOCH}


def lineage_of(file):
    return Lineage.of_checkpoint(read_checkpoint(file), file)


@pytest.fixture(scope='module')
def leaky(knees, tmp_path_factory):
    """Pre-trained on 20 images, of which 10 are the test split, through an upstream data set."""
    folder = tmp_path_factory.mktemp('leaky')
    shutil.copytree(knees / 'images/test', folder / 'images/a')
    for file in sorted(knees.glob('images/train/*/*'))[:10]:
        shutil.copy(file, folder / 'images/a')
    cfg = tiny.config('simclr_searched_knee', folder, folder / 'run', ONE_EPOCH)
    cfg.train_dataloader.dataset.type = 'CustomDataset'
    del cfg.train_dataloader.dataset['split']
    train(cfg)
    return folder / 'run/epoch_1.pth'


@pytest.mark.parametrize('route', ['resume', 'load_from', 'init_cfg'])
def test_weights_inherit_what_their_start_has_seen(route, leaky, knees, tmp_path):
    more = {'load_from': str(leaky)}
    if route == 'resume':
        more |= {'resume': True, 'allow_changes': True}
    elif route == 'init_cfg':
        more = {'model.backbone.init_cfg': dict(type='Pretrained', checkpoint=str(leaky))}
    train(tiny.config('simclr_searched_knee', knees, tmp_path, more))
    lineage = lineage_of(tmp_path / 'epoch_2.pth')
    seen = [*knees.glob('images/train/*/*'), *knees.glob('images/test/*/*')]
    assert lineage.digests == set(content_digests(seen)) and not lineage.label_digests
    assert b'phantom' not in json.dumps(lineage.to_dict()).encode()


def test_testing_refuses_a_leak_unless_told_and_then_records_it(leaky, knees, tmp_path, capsys):
    start = {'model.backbone.init_cfg.checkpoint': str(leaky), **ONE_EPOCH}
    train(tiny.config('finetune_knee', knees, tmp_path, start))
    command = ['test', 'finetune_knee', str(tmp_path / 'epoch_1.pth'), '--work-dir', str(tmp_path)]
    command += ['--data-root', str(knees / 'images'), '--out', str(out := tmp_path / 'scores.json')]
    command += ['--out-item', 'metrics', *tiny.words(tiny.options('finetune'))]
    assert main(command) == 1 and not out.exists()
    assert 'The same image is in two splits (10 in all)' in capsys.readouterr().err
    assert main([*command, '--allow-overlap']) == 0
    scores = json.loads(out.read_text())
    assert 'The test split shares 10 images with pre-training.' in scores['notes'][0]
    assert 'scores/auc' in scores


def test_training_refuses_validation_images_that_it_trains_on(knees, tmp_path):
    root = shutil.copytree(knees, tmp_path / 'copy')
    shutil.copy(next(root.glob('images/train/0/*')), root / 'images/val/0/twin.png')
    with pytest.raises(FocusError, match=r'twin\.png'):
        train(tiny.config('finetune_knee', root, tmp_path / 'run', SCRATCH))
    assert not (tmp_path / 'run').exists()
    train(tiny.config('finetune_knee', root, tmp_path / 'run', SCRATCH | {'allow_overlap': True}))
    assert read_checkpoint(tmp_path / 'run/epoch_1.pth')['meta']['focus']['leak_check']['overlap']


def test_a_run_inherits_from_old_maps_and_weights_and_says_that_it_is_partial(format1):
    options = [*(format1 / 'finetune_options.txt').read_text().split()]
    flags = ['--data-root', 'images', '--backbone', 'pretrained/epoch_2.pth', '--work-dir', 'new']
    assert main(['train', 'finetune_knee', *flags, '--cfg-options', *options]) == 0
    assert 'is partial' in ' '.join(lineage_of('new/epoch_1.pth').unchecked)
    saved = (format1 / 'classifier/finetune_knee.py').read_bytes()
    flags = ['classifier/epoch_1.pth', '--data-root', 'images', '--work-dir', 'classifier']
    assert main(['test', 'finetune_knee', *flags, '--cfg-options', *options]) == 0
    assert 'is partial' in tiny.log_of(format1 / 'classifier')
    assert (format1 / 'classifier/finetune_knee.py').read_bytes() == saved
