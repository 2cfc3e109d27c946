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
from focus_plugin.models.cuda import working_gpus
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


@pytest.mark.parametrize(
    ('cards', 'advice'),
    [
        ('535.104.05, 8.0', 'torch==2.14.1 torchvision==0.29.1 --index-url .*/cu126\n'),
        ('580.65.06, 8.9\n580.65.06, 7.0', '/cu126\n'),  # CUDA 13 has dropped the V100
        ('570.86.10, 12.0', 'torch==2.11.0 .*/cu128\n'),
        ('470.256.02, 6.1', 'torch==2.7.1 .*/cu118\n'),
        ('590.44.01, 9.0', '/cu130\n'),
        ('470.256.02, 3.7', 'no higher than'),
        ('Field "compute_cap" is not a valid field to query.', 'no higher than'),
    ],
)
def test_the_build_that_fits_is_named(cards, advice, tmp_path, monkeypatch):
    (tmp_path / 'nvidia-smi').write_text(f"#!/bin/sh\necho '{cards}'\n")
    (tmp_path / 'nvidia-smi').chmod(0o755)
    monkeypatch.setenv('PATH', str(tmp_path))
    monkeypatch.setattr(torch, '__version__', '2.15.0+cu132')
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: 1)
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    with pytest.raises(FocusError, match=advice):
        working_gpus()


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
