"""Two real processes over gloo on loopback, and the scripts that start them."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from focus_plugin.apis.train import build_runner
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.cli import main
from focus_plugin.outputs import InUse, locked
from tests import tiny

ROOT = Path(__file__).parents[2]
ENV = {
    **os.environ,
    'PYTHON': sys.executable,
    'PYTHONPATH': str(ROOT),
    'CUDA_VISIBLE_DEVICES': '',
    'GLOO_SOCKET_IFNAME': 'lo',
}


@pytest.fixture(scope='module')
def out(knees, tmp_path_factory):
    out = tmp_path_factory.mktemp('ranks')
    with socket.create_server(('127.0.0.1', 0)) as free:
        env = ENV | dict(NNODES='2', MASTER_ADDR='127.0.0.1', PORT=str(free.getsockname()[1]))
    launch = ['bash', '-c', 'source "$0"; with_torchrun 1 "$@"', ROOT / 'tools/launchers.sh']
    command = [*launch, Path(__file__).with_name('two_ranks.py'), knees, out]
    nodes = []
    try:
        for rank in '01':
            disk = tmp_path_factory.mktemp('node')
            own = dict(NODE_RANK=rank, FOCUS_CACHE_DIR=str(disk / 'cache'))
            nodes.append(subprocess.Popen(command, cwd=disk, env=env | own))
        assert [node.wait(240) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    return out


def of_ranks(out, name):
    return [torch.load(out / f'rank{rank}.pt', weights_only=False)[name] for rank in (0, 1)]


@pytest.mark.parametrize('name', ['byol', 'mocov2', 'simclr', 'classifier', 'predictor', 'pooling'])
def test_ranks_see_other_views_and_end_with_equal_weights(name, out):
    first, second = of_ranks(out, name)
    assert tiny.same(first['weights'], second['weights'])
    assert first['views'] and not set(first['views']) & set(second['views'])


def test_moco_never_gathers_a_channels_last_batch(out):
    assert of_ranks(out, 'gathered') == [[True, True]] * 2
    assert 'rendered on the device' in tiny.log_of(out / 'gathered')


def test_rate_and_gaze_log_cover_both_ranks(out):
    assert of_ranks(out, 'byol')[0]['rate'] == pytest.approx(4.8 * 8 / 4096)
    assert 'of 32 views' in tiny.log_of(out / 'byol')


def test_a_signal_to_one_rank_stops_both_and_resumes_exactly(out):
    assert of_ranks(out, 'stopped') == [{'exit': 128 + signal.SIGUSR1}] * 2
    assert tiny.same(of_ranks(out, 'resumed')[1]['weights'], of_ranks(out, 'byol')[1]['weights'])


def test_the_ranks_decode_one_half_of_the_knn_images_each(out):
    first, second = (set(found['decoded']) for found in of_ranks(out, 'mocov2'))
    assert (len(first), len(second), len(first | second)) == (16, 15, 20 + 11)
    assert 'knn/accuracy' in tiny.log_of(out / 'mocov2')


@pytest.mark.parametrize(
    ('name', 'message'),
    [('own_work_dirs', r'different steps: 1 on .*, 0 on '), ('own_data', r'20 on .*, 19 on ')],
)
def test_nodes_that_see_different_files_are_refused(name, message, out):
    assert all(re.search(message, found['error']) for found in of_ranks(out, name))


def test_gaze_pooling_resumes_exactly(out):
    whole, resumed = (of_ranks(out, name)[1] for name in ('pooling', 'pooling_resumed'))
    assert 0 < len(resumed['views']) < len(whole['views'])
    assert tiny.same(whole['weights'], resumed['weights'])


def test_validation_counts_each_of_eleven_images_once(out):
    accuracy = of_ranks(out, 'classifier')[0]['scores']['accuracy/top1']
    correct = accuracy * 11 / 100
    assert correct > 0 and correct == pytest.approx(round(correct), abs=1e-4)


def test_dist_train_saves_on_a_signal_from_any_directory(knees, tmp_path):
    options = tiny.options('simclr') | {'train_cfg.max_epochs': 10_000}
    options |= {'train_dataloader.num_workers': 1, 'default_hooks.checkpoint.interval': 10_000}
    flags = ['--data-root', knees / 'images', '--gaze-root', knees / 'template.png']
    command = [ROOT / 'tools/dist_train.sh', 'simclr_focus_knee', '2', *flags, *tiny.words(options)]
    work_dir = tmp_path / 'work_dirs' / 'simclr_focus_knee'
    with subprocess.Popen(command, cwd=tmp_path, env=ENV, stdout=subprocess.DEVNULL) as job:
        try:
            deadline = time.monotonic() + 120
            while 'Epoch(train)' not in tiny.log_of(work_dir):
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
        finally:
            job.send_signal(signal.SIGUSR1)
        assert job.wait(60) != 0
    assert read_checkpoint(work_dir / 'interrupted.pth')['meta']['iter'] > 0


def with_stand_ins(folder, **scripts):
    for name, script in scripts.items():
        (folder / name).write_text(f'#!/bin/sh\n{script}\n')
        (folder / name).chmod(0o755)
    return {**ENV, 'PATH': f'{folder}:{os.environ["PATH"]}'}


@pytest.mark.parametrize(
    ('status', 'preempted', 'restarts', 'requeued'),
    [
        (0, 'N/A', 1, False),
        (1, 'N/A', 1, False),
        (128 + signal.SIGUSR1, 'N/A', 0, True),
        (128 + signal.SIGTERM, '2025-01-01T12:00:00', 0, True),
        (128 + signal.SIGTERM, 'N/A', 0, False),
        (InUse.exit_status, 'N/A', 1, True),
        (InUse.exit_status, 'N/A', 0, False),
    ],
)
def test_the_sbatch_example_requeues_what_can_go_on(
    status, preempted, restarts, requeued, tmp_path
):
    scripts = dict(srun=f'exit {status}', squeue=f'echo {preempted}', scontrol='echo "$@"')
    env = with_stand_ins(tmp_path, **scripts) | {'SLURM_JOB_ID': '7'}
    env |= {'SLURM_RESTART_COUNT': str(restarts)} if restarts else {}
    script = ROOT / 'tools/pretrain.sbatch'
    job = subprocess.run(['bash', script], env=env, stdout=subprocess.PIPE, text=True)
    assert (job.returncode, job.stdout) == (status, 'requeue 7\n' * requeued)


def test_a_locked_work_dir_gives_the_status_that_the_sbatch_example_waits_on(knees, tmp_path):
    flags = ['--data-root', f'{knees}/images', '--gaze-root', f'{knees}/maps']
    flags += ['--work-dir', str(tmp_path), *tiny.words(tiny.options('simclr'))]
    with locked(tmp_path):
        assert main(['train', 'simclr_focus_knee', *flags]) == 75


@pytest.mark.parametrize(
    ('script', 'passed'),
    [('train', ['my config.py', '--work-dir', 'b']), ('test', ['my config.py', 'b'])],
)
def test_slurm_scripts_hand_srun_their_arguments(script, passed, tmp_path):
    env = with_stand_ins(tmp_path, srun='printf "%s\\n" "$@"') | {'GPUS': '16'}
    command = [ROOT / f'tools/slurm_{script}.sh', 'gpu', 'job', 'my config.py', 'b', '--amp']
    words = subprocess.check_output(command, cwd=tmp_path, env=env, text=True).splitlines()
    assert {'--partition=gpu', '--ntasks=16', '--ntasks-per-node=8', '--gres=gpu:8'} <= set(words)
    start = words.index(str(ROOT / f'tools/{script}.py'))
    assert words[start + 1 :] == [*passed, '--amp', '--launcher', 'slurm']


def test_slurm_steps_meet_on_their_first_node_at_their_own_ports(monkeypatch, knees, tmp_path):
    def join(**settings):
        raise ConnectionError(os.environ['MASTER_PORT'], os.environ['MASTER_ADDR'])

    monkeypatch.setattr(torch.distributed, 'init_process_group', join)
    slurm = dict(SLURM_PROCID='0', SLURM_NTASKS='2', SLURM_LOCALID='0', SLURM_NODELIST='a,b,c')
    slurm['SLURM_STEP_NODELIST'] = 'b,c'
    env, ports = with_stand_ins(tmp_path, scontrol='echo "$3" | tr , "\\n"') | slurm, set()
    monkeypatch.setenv('PATH', env['PATH'])  # children do not see a replaced `os.environ`
    for job in ('41', '42'):
        monkeypatch.setattr(os, 'environ', env | {'SLURM_JOB_ID': job})
        with pytest.raises(ConnectionError) as joined:
            build_runner(tiny.config('byol_focus_knee', knees, tmp_path, {'launcher': 'slurm'}))
        ports.add(joined.value.args[0])
        assert joined.value.args[1] == 'b'
    assert len(ports) == 2
