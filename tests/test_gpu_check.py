"""`focus gpu-check` passes on working code, and fails on each kind of fault that it is for."""

import numpy as np
import pytest
import torch

from focus_plugin import AutoAmpOptimWrapper
from focus_plugin.cli import main
from focus_plugin.engine.speed.momentum import FusedUpdate
from focus_plugin.gpu_check import check, paths
from focus_plugin.gpu_check.runs import SIDE, write_data
from focus_plugin.gpu_check.worker import outcome

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason='needs a GPU')


@pytest.mark.parametrize('flags', [['--cpu'], pytest.param([], marks=needs_gpu)])
def test_every_path_agrees(flags, capsys):
    status, output = main(['gpu-check', *flags]), capsys.readouterr().out
    assert status == 0, output
    two = flags or torch.cuda.device_count() > 1
    passed = [line[7:37].strip() for line in output.splitlines() if line.startswith('ok')]
    assert passed == [*paths.ONE_DEVICE, *(paths.TWO_DEVICES if two else ())]
    assert output.count('images a second') == 5


def test_without_a_gpu_it_does_not_quietly_check_the_cpu(capsys, monkeypatch):
    monkeypatch.setattr(check, 'working_gpus', list)
    assert main(['gpu-check']) == 1
    assert 'no GPU' in capsys.readouterr().err


def test_a_process_that_crashes_fails_the_check(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(check.sys, 'executable', 'false')
    monkeypatch.setattr(check.tempfile, 'tempdir', str(tmp_path))
    assert main(['gpu-check', '--cpu']) == 1
    assert 'crashed or hung' in capsys.readouterr().out
    assert list(tmp_path.glob('*/one_checked.log'))


@pytest.fixture(scope='module')
def reference(tmp_path_factory):
    root = tmp_path_factory.mktemp('gpu_check')
    write_data(root / 'data', dict(train=32, val=8, test=8), SIDE)
    return paths.Side(root / 'data', root / 'reference', root / 'reference')


def shift_views(monkeypatch):
    render = paths.render_batch
    monkeypatch.setattr(paths, 'render_batch', lambda b: [view.roll(1, 3) for view in render(b)])


def forget_momentum(monkeypatch):
    monkeypatch.setattr(AutoAmpOptimWrapper, 'load_state_dict', lambda self, state: None)


def ruin_the_momentum_encoder(monkeypatch):
    monkeypatch.setattr(FusedUpdate, '_momentum', lambda self: 1e3)


def break_the_compiler(monkeypatch):
    monkeypatch.setattr(torch, 'compile', lambda *args, **kwargs: lambda images: 1 / 0)


@pytest.mark.parametrize(
    ('title', 'fault', 'finding'),
    [
        ('Views on the device', shift_views, 'pixels'),
        ('Signal and resume', forget_momentum, 'change of the weights'),
        ('MoCo v2', ruin_the_momentum_encoder, 'relative error'),
        ('BYOL with CUDA graphs', break_the_compiler, 'Compiling failed'),
    ],
)
def test_a_fault_is_found(title, fault, finding, reference, tmp_path, monkeypatch):
    expected = outcome(paths.ONE_DEVICE[title], reference)
    fault(monkeypatch)
    side = paths.Side(reference.data, tmp_path, reference.folder)
    passed, text = check.verdict(expected, outcome(paths.ONE_DEVICE[title], side))
    assert not passed and finding in text, text


@pytest.mark.parametrize(('wanted', 'found'), [(1, np.nan), (0, 0), (1, 1.011)])
def test_numbers_that_prove_nothing_do_not_pass(wanted, found):
    sides = [{'loss': (np.full(3, value, float), 0.01)} for value in (wanted, found)]
    assert not check.verdict(*sides)[0]
