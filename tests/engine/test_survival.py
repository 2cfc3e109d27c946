import os
import shutil
import signal

import pytest
import torch
from mmengine.hooks import Hook

from focus_plugin.apis.train import build_runner, train
from focus_plugin.errors import FocusError
from tests import tiny


class At(Hook):
    def __init__(self, iteration, action):
        self.iteration, self.action = iteration, action

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.iteration:
            self.action(runner)


def run_with(cfg, hook):
    runner = build_runner(cfg)
    runner.register_hook(hook)
    runner.train()


@pytest.mark.parametrize('method', ['byol', 'mocov2', 'simclr'])
def test_resume_in_a_moved_folder_is_bit_identical(method, knees, tmp_path):
    name, more = f'{method}_focus_knee', {'randomness.seed': None}
    train(tiny.config(name, knees, tmp_path / 'whole', more))
    moved = shutil.copytree(tmp_path / 'whole', tmp_path / 'moved')
    (moved / 'epoch_2.pth').unlink()
    (moved / 'last_checkpoint').write_text(str(tmp_path / 'gone' / 'epoch_1.pth'))
    train(tiny.config(name, knees, moved, more | {'resume': True}))
    assert 'resumed epoch: 1, iter: 5' in tiny.log_of(moved)
    assert tiny.same(*(tiny.weights(d / 'epoch_2.pth') for d in (tmp_path / 'whole', moved)))


@pytest.mark.parametrize(('number', 'iteration'), [(signal.SIGTERM, 6), (signal.SIGUSR1, 4)])
def test_a_signal_to_every_process_leaves_an_exact_checkpoint(number, iteration, knees, tmp_path):
    def signal_as_slurm_does(runner):
        for worker in runner.train_loop.stream.iterator._workers:
            os.system(f'kill -{int(number)} {worker.pid}')
        os.kill(os.getpid(), number)

    def cfg(folder, **more):
        more['train_dataloader.num_workers'] = 1
        return tiny.config('byol_focus_knee', knees, tmp_path / folder, more)

    handler = signal.getsignal(number)
    with pytest.raises(SystemExit) as stopped:
        run_with(cfg('stopped'), At(iteration, signal_as_slurm_does))
    assert stopped.value.code == 128 + number and signal.getsignal(number) == handler
    train(cfg('stopped', resume=True))
    train(cfg('whole'))
    assert f'iter: {iteration + 1}' in tiny.log_of(tmp_path / 'stopped')
    assert tiny.same(*(tiny.weights(tmp_path / d / 'epoch_2.pth') for d in ('whole', 'stopped')))


def test_dying_during_a_save_keeps_the_only_checkpoint(knees, tmp_path, monkeypatch):
    def half_a_file(checkpoint, file):
        file.write(b'half')
        raise KeyboardInterrupt

    more = {'default_hooks.checkpoint.max_keep_ckpts': 1}
    breaking = At(6, lambda _: monkeypatch.setattr(torch, 'save', half_a_file))
    with pytest.raises(KeyboardInterrupt):
        run_with(tiny.config('simclr_focus_knee', knees, tmp_path, more), breaking)
    monkeypatch.undo()
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_1.pth']
    (tmp_path / 'last_checkpoint').write_text('')  # as a kill while it is rewritten leaves it
    train(tiny.config('simclr_focus_knee', knees, tmp_path, more | {'resume': True}))
    assert 'resumed epoch: 1' in tiny.log_of(tmp_path)
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_2.pth']


@pytest.mark.parametrize('ruin', ['loss', 'last step'])
def test_nan_stops_the_run_and_leaves_the_good_checkpoint(ruin, knees, tmp_path):
    def poison(runner):
        weight = runner.model.backbone.conv1.weight
        if ruin == 'loss':
            weight.data.fill_(float('nan'))
        else:
            weight.register_hook(lambda grad: grad * float('nan'))

    cfg = tiny.config('simclr_focus_knee', knees, tmp_path, {'CheckpointHook.max_keep_ckpts': 1})
    with pytest.raises(FocusError, match=r'NaN.*epoch 2.*epoch_1\.pth'):
        run_with(cfg, At(6 if ruin == 'loss' else 9, poison))
    assert [path.name for path in tmp_path.glob('*.pth')] == ['epoch_1.pth']
    assert all(value.isfinite().all() for value in tiny.weights(tmp_path / 'epoch_1.pth').values())
