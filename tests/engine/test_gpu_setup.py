"""Decisions about GPUs, with torch's view of the hardware replaced."""

import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from focus_plugin import FastTrainingHook, doctor
from focus_plugin.apis.train import train
from focus_plugin.errors import FocusError
from tests import tiny


def test_a_driver_that_is_too_old_stops_training(knees, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 8)
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    with pytest.raises(FocusError, match=r'8 GPU.*driver'):
        train(tiny.config('simclr_searched_knee', knees, tmp_path / 'run'))
    assert not (tmp_path / 'run').exists()


def test_the_doctor_names_that_driver(monkeypatch):
    old = 'import torch; torch.cuda.device_count = lambda: 1; torch.cuda.is_available = bool\n'
    monkeypatch.setattr(doctor, '_TRY_THE_STACK', old + doctor._TRY_THE_STACK)
    (problem,) = doctor.examine()[1]
    assert problem.startswith('This machine has 1 GPU') and 'nvidia-smi' in problem


@pytest.mark.parametrize(('synced', 'compiled'), [('neck', True), ('backbone', False)])
def test_only_a_syncbn_backbone_prevents_compiling(synced, compiled):
    model = nn.ModuleDict({'backbone': nn.Sequential(), 'neck': nn.ModuleList()})
    model[synced].append(nn.SyncBatchNorm(2))
    loader = SimpleNamespace(batch_size=256)
    runner = SimpleNamespace(max_iters=10**5, iter=0, train_dataloader=loader, cfg={})
    assert FastTrainingHook._repays(runner, model, on_gpu=True) is compiled


def test_the_sbatch_example_hands_its_cores_to_srun(tmp_path):
    (tmp_path / 'srun').write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / 'srun').chmod(0o755)
    env = {'PATH': f'{tmp_path}:{os.environ["PATH"]}', 'SLURM_CPUS_PER_TASK': '5'}
    script = Path(__file__).parents[2] / 'tools/pretrain.sbatch'
    assert '--cpus-per-task=5' in subprocess.check_output(['bash', script], env=env, text=True)
