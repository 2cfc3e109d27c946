import json
import shutil

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook

from focus_plugin.apis.train import build_runner, load_config, train
from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.gaze.maps import write_map
from tests import tiny


class Watch(Hook):
    def __init__(self):
        self.views, self.rates = [], []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.rates.append(runner.optim_wrapper.optimizer.param_groups[0]['lr'])
        for view, sample in zip(data_batch['inputs'][0], data_batch['data_samples'], strict=True):
            self.views.append((sample.img_path, view.numpy().tobytes()))


def watched(cfg):
    runner, watch = build_runner(cfg), Watch()
    runner.register_hook(watch)
    runner.train()
    return watch


@pytest.fixture(scope='module')
def pretrained(knees, tmp_path_factory):
    work_dir = tmp_path_factory.mktemp('byol')
    train(tiny.config('byol_focus_knee', knees, work_dir))
    return work_dir


@pytest.mark.parametrize('views', ['focus', 'searched', 'default'])
@pytest.mark.parametrize('method', ['byol', 'mocov2', 'simclr'])
def test_every_recipe_trains(method, views, knees, tmp_path):
    train(tiny.config(f'{method}_{views}_knee', knees, tmp_path))
    first, second = (tiny.weights(tmp_path / f'epoch_{n}.pth') for n in (1, 2))
    assert not torch.equal(first['backbone.conv1.weight'], second['backbone.conv1.weight'])
    assert ('mean gaze kept' in tiny.log_of(tmp_path)) == (views == 'focus')


def test_each_epoch_logs_gaze_kept_for_all_its_views(knees, tmp_path):
    train(tiny.config('simclr_focus_knee', knees, tmp_path, {'train_dataloader.num_workers': 2}))
    lines = [line for line in tiny.log_of(tmp_path).splitlines() if 'FocusViews: mean' in line]
    assert len(lines) == 2
    for line in lines:
        assert 0.8 * 0.9 <= float(line.split('kept ')[1][:5]) < 1
        assert 'fell back' in line and line.endswith('of 40 views')


def test_views_repeat_from_a_seed_and_differ_otherwise(knees, tmp_path):
    def views(name, more):
        return watched(tiny.config('simclr_focus_knee', knees, tmp_path / name, more)).views

    alone = views('alone', {})
    assert len({view for _, view in alone}) == len(alone) == 40
    workers = {'train_dataloader.num_workers': 2}
    assert views('kept', workers) == alone
    assert views('restarted', workers | {'train_dataloader.persistent_workers': False}) == alone
    assert not set(views('other', {'randomness.seed': 1})) & set(alone)


def test_rate_follows_the_global_batch_and_the_epochs(knees, tmp_path):
    more = {'train_cfg.max_epochs': 4, 'param_scheduler.warmup': 0.1}
    more['optim_wrapper.accumulative_counts'] = 2
    rates = watched(tiny.config('byol_focus_knee', knees, tmp_path, more)).rates
    peak = 4.8 * (4 * 2) / 4096
    cosine = peak * (1 + np.cos(np.pi * np.arange(18) / 18)) / 2
    assert rates == pytest.approx([peak / 2, peak, *cosine])


def test_resuming_with_more_epochs_stretches_the_schedule(knees, pretrained, tmp_path):
    shutil.copytree(pretrained, tmp_path / 'run')
    more = {'train_cfg.max_epochs': 4, 'resume': True}
    rates = watched(tiny.config('byol_focus_knee', knees, tmp_path / 'run', more)).rates
    expected = 4.8 * 4 / 4096 * (1 + np.cos(np.pi * np.arange(9, 19) / 19)) / 2
    assert rates == pytest.approx(expected)


def test_probe_freezes_the_backbone_and_the_test_command_scores_it(knees, pretrained, tmp_path):
    source = pretrained / 'epoch_2.pth'
    words = tiny.words(tiny.options('linear') | {'model.backbone.init_cfg.checkpoint': source})
    common = ['--data-root', str(knees / 'images'), '--work-dir', str(tmp_path)]
    assert main(['train', 'linear_probe_knee', *common, *words]) == 0
    before, after = tiny.weights(source), tiny.weights(tmp_path / 'epoch_2.pth')
    backbone = [key for key in after if key.startswith('backbone.')]
    assert backbone and all(torch.equal(before[key], after[key]) for key in backbone)

    best, out = next(tmp_path.glob('best_*.pth')), tmp_path / 'scores.json'
    flags = ['--out', str(out), '--out-item', 'metrics', '--tta']
    assert main(['test', 'linear_probe_knee', str(best), *common, *flags, *words]) == 0
    assert json.loads(out.read_text())['accuracy/top1'] in range(0, 101, 10)
    pictures = ['--show-dir', str(tmp_path / 'shown'), '--out', str(tmp_path / 'pred.pkl')]
    assert main(['test', 'linear_probe_knee', str(best), *common, *pictures, *words]) == 0
    assert len(list((tmp_path / 'shown').iterdir())) == 10
    # A pre-training checkpoint has no head, and a random one must not be scored.
    assert main(['test', 'linear_probe_knee', str(source), *common, *words]) == 1


def test_fine_tuning_moves_the_backbone(knees, pretrained, tmp_path):
    source = pretrained / 'epoch_2.pth'
    more = {'model.backbone.init_cfg.checkpoint': str(source), 'train_cfg.max_epochs': 1}
    train(tiny.config('finetune_knee', knees, tmp_path, more))
    before, after = (
        tiny.weights(p)['backbone.conv1.weight'] for p in (source, tmp_path / 'epoch_1.pth')
    )
    assert 0 < (before - after).abs().max() < 1e-3


def test_every_problem_is_reported_at_once(knees, tmp_path):
    root = shutil.copytree(knees, tmp_path / 'copy')
    maps, images = sorted(root.glob('maps/train/*/*')), sorted(root.glob('images/train/*/*'))
    maps[0].unlink()
    maps[1].unlink()
    write_map(maps[2], np.ones((20, 40)))
    images[3].write_bytes(images[3].read_bytes()[:200])
    torch.save({'other.weight': torch.ones(1)}, tmp_path / 'other.pth')
    more = {
        'train_dataloader.batch_size': 24,
        'model.backbone.init_cfg': dict(type='Pretrained', checkpoint=str(tmp_path / 'other.pth')),
    }
    with pytest.raises(FocusError) as caught:
        train(tiny.config('mocov2_focus_knee', root, tmp_path / 'run', more))
    problems = str(caught.value).splitlines()[1:]
    expected = [
        (str(maps[0]), 'focus gaze predict', '1 more'),
        (str(maps[2]), '40 x 20', '48 x 48'),
        (str(images[3]), 'cut short'),
        ('20 training images', 'batch of 24', 'batch_size=20'),
        ('queue of 16', 'queue_len=24'),
        ('other.pth', 'none of its weights matched'),
    ]
    assert len(problems) == len(expected)
    for problem, parts in zip(problems, expected, strict=True):
        assert all(part in problem for part in parts), problem


def test_missing_data_and_maps_are_one_short_message(tmp_path, capsys):
    flags = ['--data-root', 'no_knees', '--gaze-root', 'no_maps', '--work-dir', str(tmp_path)]
    assert main(['train', 'byol_focus_knee', *flags, *tiny.words(tiny.options('byol'))]) == 1
    error = capsys.readouterr().err
    assert error.count('\n- ') == 2 and 'Traceback' not in error
    assert 'no_knees' in error and 'no_maps' in error and 'focus gaze template knee' in error


def test_an_image_that_fails_in_a_worker_stops_the_run(knees, pretrained, tmp_path, capsys):
    root = shutil.copytree(knees / 'images', tmp_path / 'images')
    broken = next(root.glob('val/*/*'))
    broken.write_bytes(b'')
    more = {'val_dataloader.num_workers': 1}
    more |= {'default_hooks.run_check': None, 'default_hooks.lineage': None}
    more['model.backbone.init_cfg.checkpoint'] = pretrained / 'epoch_2.pth'
    flags = ['--data-root', str(root), '--work-dir', str(tmp_path / 'run')]
    assert (
        main(['train', 'finetune_knee', *flags, *tiny.words(tiny.options('finetune') | more)]) == 1
    )
    assert capsys.readouterr().err.splitlines()[-1].startswith(f'error: {broken} is empty')


def test_a_new_run_never_overwrites_checkpoints(knees, pretrained):
    before = (pretrained / 'epoch_2.pth').read_bytes()
    with pytest.raises(FocusError, match='--resume'):
        train(tiny.config('byol_focus_knee', knees, pretrained, {'randomness.seed': 5}))
    assert (pretrained / 'epoch_2.pth').read_bytes() == before


def test_resuming_with_another_batch_is_refused(knees, pretrained):
    more = {'resume': True, 'train_dataloader.batch_size': 2}
    with pytest.raises(FocusError, match='5 steps in an epoch and this run has 10'):
        train(tiny.config('byol_focus_knee', knees, pretrained, more))


def test_a_misspelt_type_in_an_option_is_refused(knees, tmp_path):
    with pytest.raises(FocusError, match='FocusView,'):
        tiny.config('byol_focus_knee', knees, tmp_path, {'FocusView.scale': 3})


def test_test_data_that_lacks_a_class_is_not_scored_with_shifted_labels(knees, tmp_path, capsys):
    options = tiny.options('finetune') | {'model.backbone.init_cfg': None}
    train(tiny.config('finetune', knees, tmp_path, options))
    shutil.copytree(knees / 'images/test', tmp_path / 'other/test', ignore=lambda *_: ['1'])
    command = ['test', 'finetune', str(tmp_path / 'epoch_2.pth'), '--work-dir', str(tmp_path)]
    command += ['--data-root', str(tmp_path / 'other'), *tiny.words(options)]
    assert main(command) == 1
    fix = capsys.readouterr().err.split('--cfg-options ')[1].split('`')[0]
    assert main([*command, fix]) == 0


def test_a_template_of_another_shape_is_refused_with_the_size_to_draw(knees, tmp_path):
    template, options = str(tmp_path / 'tall.png'), tiny.options('simclr')
    assert main(['gaze', 'template', 'knee', '--out', template, '--size', '40x80']) == 0
    with pytest.raises(FocusError, match=r'tall\.png is 40 x 80.*--size 48x48'):
        train(load_config('simclr_focus_knee', knees / 'images', template, tmp_path, options))


def test_the_recommended_recipe_starts_from_its_weights_and_logs_knn(knees, pretrained, tmp_path):
    source = pretrained / 'epoch_2.pth'
    options = tiny.options('simclr') | {'model.backbone.init_cfg.checkpoint': str(source)}
    del options['default_hooks.knn']
    train(load_config('simclr_imagenet_knee', knees / 'images', knees / 'maps', tmp_path, options))
    before, after = (
        tiny.weights(p)['backbone.conv1.weight'] for p in (source, tmp_path / 'epoch_2.pth')
    )
    assert 0 < (before - after).abs().max() < 0.02 and 'knn/accuracy' in tiny.log_of(tmp_path)


@pytest.mark.parametrize('outputs', [3, 7])
def test_a_head_that_does_not_fit_the_classes_is_refused(outputs, knees, tmp_path):
    more = {'model.backbone.init_cfg': None, 'model.head.num_classes': outputs}
    with pytest.raises(FocusError, match=r'model\.head\.num_classes=5'):
        train(tiny.config('finetune_knee', knees, tmp_path, more))
