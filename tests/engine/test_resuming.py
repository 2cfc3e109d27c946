"""A resumed run is the run that was stopped, or it is refused."""

import math
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import pytest
import torch
from mmengine.hooks import EarlyStoppingHook, Hook
from mmengine.runner import EpochBasedTrainLoop

from focus_plugin import FocusError, FocusRunner
from focus_plugin.apis.train import train
from focus_plugin.checkpoints import read_checkpoint, stored_settings
from focus_plugin.cli import main
from focus_plugin.engine.work_dir import latest_checkpoint
from focus_plugin.outputs import locked
from tests import tiny, toy

focus = partial(toy.runner, FocusRunner)


class Killed(BaseException):
    pass


class Watch(Hook):
    """Notes rates and validations. Signals at one iteration, or dies in the validation there."""

    def __init__(self, signal_at=None, kill_at=None):
        self.signal_at, self.kill_at, self.rates, self.validated = signal_at, kill_at, [], []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.rates.append(runner.optim_wrapper.param_groups[0]['lr'])
        if runner.iter + 1 == self.signal_at:
            signal.raise_signal(signal.SIGTERM)

    def before_val_epoch(self, runner):
        if runner.iter == self.kill_at:
            raise Killed

    def after_val_epoch(self, runner, metrics=None):
        self.validated.append((runner.iter, metrics['toy/error']))


class UsersLoop(EpochBasedTrainLoop):
    pass


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob('*')}


@pytest.mark.parametrize('by_epoch', [True, False])
@pytest.mark.parametrize('stop', ['signal', 'kill'])
@pytest.mark.parametrize('at', [4, 8, 12])
def test_no_validation_is_lost_or_repeated(by_epoch, stop, at, tmp_path):
    def run(folder, watch, **more):
        saving = dict(type='CheckpointHook', by_epoch=by_epoch, interval=1 if by_epoch else 4)
        saving |= dict(save_best='toy/error', rule='less', max_keep_ckpts=1)
        length = dict(max_epochs=3) if by_epoch else dict(max_iters=12, val_interval=4)
        patience = EarlyStoppingHook('toy/error', 'less', min_delta=1e3)
        runner = focus(
            tmp_path / folder,
            toy.Data(4, [toy.noise]),
            validate=True,
            train_cfg=dict(by_epoch=by_epoch, **length),
            param_scheduler=dict(type='ExponentialLR', gamma=0.8, by_epoch=by_epoch),
            default_hooks=dict(checkpoint=saving),
            custom_hooks=[watch, patience],
            **more,
        )
        runner.train()
        names = {path.name for path in (tmp_path / folder).glob('*.pth')} - {'interrupted.pth'}
        return names, patience.wait_count, runner.model.layers[0].weight.tolist()

    whole, before, after = Watch(), Watch(**{f'{stop}_at': at}), Watch()
    expected = run('whole', whole)
    if (stop, at) == ('signal', 12):  # at the very last step, the run ends as usual
        assert run('stopped', before) == expected
        return
    with pytest.raises((SystemExit, Killed)):
        run('stopped', before)
    assert run('stopped', after, resume=True) == expected
    assert before.validated + after.validated == whole.validated


def test_a_users_own_loop_stops_between_two_epochs(tmp_path):
    loop = dict(train_cfg=dict(type=UsersLoop, max_epochs=3))
    with pytest.raises(SystemExit):
        focus(tmp_path, custom_hooks=[Watch(signal_at=6)], **loop).train()
    resumed = focus(tmp_path, resume=True, **loop)
    resumed.train()
    assert (resumed.model.seen, resumed.iter) == ([0, 1, 2, 3], 12)


def test_a_newer_checkpoint_in_out_dir_beats_an_old_interrupted_one(tmp_path):
    saving = dict(type='CheckpointHook', interval=1, out_dir=str(tmp_path / 'out'))
    run = partial(focus, default_hooks=dict(checkpoint=saving))
    with pytest.raises(SystemExit):
        run(tmp_path / 'a/run', custom_hooks=[Watch(signal_at=2)]).train()
    run(tmp_path / 'a/run', resume=True).train()
    assert latest_checkpoint(tmp_path / 'a/run') == str(tmp_path / 'out/run/epoch_2.pth')
    with pytest.raises(FocusError, match='out/run holds checkpoints'):
        run(tmp_path / 'b/run').train()


@pytest.mark.parametrize('by_epoch', [True, False])
def test_more_epochs_stretch_an_upstream_cosine(by_epoch, tmp_path):
    cosine = dict(type='CosineAnnealingLR', convert_to_iter_based=not by_epoch)
    focus(tmp_path, epochs=3, param_scheduler=cosine).train()
    watch = Watch()
    focus(tmp_path, epochs=6, param_scheduler=cosine, resume=True, custom_hooks=[watch]).train()
    done = [step // 4 / 6 if by_epoch else step / 24 for step in range(12, 24)]
    assert watch.rates == pytest.approx([0.01 * (1 + math.cos(math.pi * x)) for x in done])


def test_more_epochs_than_a_fixed_schedule_covers_are_refused(tmp_path):
    cosine = dict(type='CosineAnnealingLR', T_max=2, end=2)
    focus(tmp_path, epochs=2, param_scheduler=cosine).train()
    with pytest.raises(FocusError, match='CosineAnnealingLR ends where the stopped run did'):
        focus(tmp_path, epochs=4, param_scheduler=cosine, resume=True).train()
    longer, watch = dict(cosine, T_max=4, end=4), Watch()
    focus(tmp_path, epochs=4, param_scheduler=longer, resume=True, custom_hooks=[watch]).train()
    assert watch.rates[0] == pytest.approx(0.01)


def test_a_best_checkpoint_cannot_be_resumed(tmp_path):
    saving = dict(checkpoint=dict(type='CheckpointHook', save_best='toy/error', rule='less'))
    focus(tmp_path, validate=True, default_hooks=saving).train()
    best = str(next(tmp_path.glob('best_*.pth')))
    with pytest.raises(FocusError, match=r'best_.*holds no optimizer state'):
        focus(tmp_path, epochs=4, validate=True, resume=True, load_from=best).train()


@pytest.fixture(scope='module')
def begun(knees, tmp_path_factory):
    folder = tmp_path_factory.mktemp('begun')
    train(tiny.config('simclr_focus_knee', knees, folder, {'train_cfg.max_epochs': 1}))
    return folder


@pytest.mark.parametrize(
    ('change', 'named'),
    [
        ({'optim_wrapper.optimizer.lr': 0.5}, 'optim_wrapper.optimizer.lr was 4.8 and is now 0.5'),
        ({'FocusViews.guided': False}, 'pipeline.2.guided was not set and is now False'),
        ({'FocusViews.mask': None}, 'pipeline.2.mask'),
        ({'custom_hooks': [dict(type='EMAHook')]}, 'EMAHook'),
        ({'randomness.seed': 3}, 'randomness.seed was 0'),
        ({'train_dataloader.batch_size': 2}, '5 steps in an epoch and this run has 10'),
    ],
)
def test_other_settings_are_named_and_nothing_changes(change, named, knees, begun):
    before = files_in(begun)
    with pytest.raises(FocusError, match=named):
        train(tiny.config('simclr_focus_knee', knees, begun, {'resume': True, **change}))
    assert files_in(begun) == before


def test_paths_workers_logging_and_length_may_differ(knees, begun, tmp_path):
    moved, folder = shutil.copytree(knees, tmp_path / 'data'), tmp_path / 'run'
    free = {'train_dataloader.num_workers': 1, 'default_hooks.logger.interval': 1}
    free |= {'log_level': 'WARNING', 'default_hooks.checkpoint.max_keep_ckpts': 5, 'resume': True}
    assert (
        train(tiny.config('simclr_focus_knee', moved, shutil.copytree(begun, folder), free)).iter
        == 10
    )


def test_an_allowed_change_of_rate_takes_effect(knees, begun, tmp_path):
    more = {'resume': True, 'allow_changes': True, 'optim_wrapper.optimizer.lr': 0.48}
    watch, folder = Watch(), shutil.copytree(begun, tmp_path / 'run')
    train(tiny.config('simclr_focus_knee', knees, folder, more), [watch])
    assert watch.rates[0] == pytest.approx(0.48 * 4 / 4096 / 2)
    assert 'lr was 4.8 and is now 0.48' in tiny.log_of(folder)


def test_a_run_never_writes_over_another(knees, begun, tmp_path):
    other = shutil.copytree(begun, tmp_path / 'other')
    before = files_in(other)
    for more in ({}, {'resume': True, 'load_from': str(begun / 'epoch_1.pth')}):
        with pytest.raises(FocusError, match='holds checkpoints of an earlier run'):
            train(tiny.config('simclr_focus_knee', knees, other, more))
    with locked(other), pytest.raises(FocusError, match='other'):
        train(tiny.config('simclr_focus_knee', knees, other, {'resume': True}))
    assert files_in(other) == before


def test_a_refused_run_leaves_no_work_dir(knees, tmp_path):
    more = {'train_dataloader.batch_size': 99}
    with pytest.raises(FocusError, match='fewer than one batch'):
        train(tiny.config('simclr_focus_knee', knees, tmp_path / 'new/run', more))
    assert not list(tmp_path.iterdir())


def test_a_killed_saves_leftover_goes_and_a_users_part_file_stays(tmp_path):
    for name in (f'.{"a" * 32}.part', '.notes.part'):
        (tmp_path / name).touch()
    focus(tmp_path, epochs=1).train()
    assert [path.name for path in tmp_path.glob('.*')] == ['.notes.part']


def test_a_first_attempt_with_resume_still_starts_from_load_from(knees, begun, tmp_path):
    options = tiny.options('simclr') | {'load_from': begun / 'epoch_1.pth'}
    flags = ['--data-root', str(knees / 'images'), '--gaze-root', str(knees / 'maps'), '--resume']
    assert (
        main(
            [
                'train',
                'simclr_focus_knee',
                '--work-dir',
                str(tmp_path),
                *flags,
                *tiny.words(options),
            ]
        )
        == 0
    )
    log = tiny.log_of(tmp_path)
    assert f'Load checkpoint from {begun}' in log and 'resumed epoch' not in log


def old_command(*more, config='simclr_focus_knee'):
    flags = ['--data-root', 'images', '--gaze-root', 'predicted', '--work-dir', 'stopped']
    options = Path('pretrain_options.txt').read_text().split()
    return main(['train', config, *flags, '--resume', '--cfg-options', *options, *more])


def test_a_run_that_format_1_began_ends_as_it_would_have(format1):
    assert old_command() == 0
    ours, whole = (tiny.weights(f'{name}/epoch_2.pth') for name in ('stopped', 'pretrained'))
    torch.testing.assert_close(ours, whole, atol=1e-3, rtol=1e-3)  # the CPU may be another
    assert old_command('train_cfg.max_epochs=3') == 0 and os.path.exists('stopped/epoch_3.pth')


def test_it_keeps_its_settings_if_the_file_has_changed_but_not_against_options(format1, capsys):
    Path('simclr_focus_knee.py').write_text(
        "_base_ = ['focus_plugin::simclr_focus_knee.py']\nmodel = dict(head=dict(temperature=0.7))"
    )
    assert old_command('optim_wrapper.optimizer.lr=1', config='simclr_focus_knee.py') == 1
    assert 'lr was 4.8 and is now 1' in capsys.readouterr().err
    assert old_command(config='simclr_searched_knee') == 1
    assert old_command(config='simclr_focus_knee.py') == 0
    stored = stored_settings(read_checkpoint('stopped/epoch_2.pth'), '')
    assert stored['model']['head']['temperature'] == 0.1
    assert stored['train_dataloader']['dataset']['pipeline'][0]['scaling'] == 'legacy'
