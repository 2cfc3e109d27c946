"""The tasks here are shell commands, so that no process needs to import torch."""

import os
import re
import sys
import time

import pytest
from tqdm import tqdm

from focus_plugin.errors import FocusError
from focus_plugin.study import progress, slurm
from focus_plugin.study.runs import Run
from focus_plugin.study.slurm import run_on_slurm
from focus_plugin.study.workers import run_locally


def shell(folder, name, command, needs=None):
    """A run that executes `command` in `folder` and leaves a checkpoint."""
    code = (
        'lambda folder, source: [__import__("subprocess").run(command, shell=True, check=True, '
        'cwd=folder.parent), (folder / "made").touch(), folder / "made"][-1]'
    )
    return Run(name, folder / name, Evaluated(code, dict(command=command)), needs)


class Evaluated:
    """A function that another process can unpickle without importing this file."""

    def __init__(self, code, names):
        self.arguments = code, names

    def __reduce__(self):
        return eval, self.arguments


def test_workers_run_at_once_keep_the_order_and_outlive_a_crash(tmp_path):
    meet = 'touch {0}; for i in $(seq 300); do test -e {1} && exit; sleep 0.1; done; exit 1'
    first = shell(tmp_path, 'first', meet.format('a', 'b'))
    second = shell(tmp_path, 'second', meet.format('b', 'a'))
    after = shell(tmp_path, 'after', 'test -e first/made && echo hello', first)
    crash = shell(tmp_path, 'crash', 'kill -9 $PPID')
    orphan = shell(tmp_path, 'orphan', 'true', crash)
    last = shell(tmp_path, 'last', 'true')
    ended = list(run_locally([first, after, second, crash, orphan, last], jobs=2))
    assert len(ended) == 6
    assert {run.title for run in ended if run.is_finished()} == {'first', 'second', 'after', 'last'}
    assert 'code -9' in crash.error() and 'It needs "crash"' in orphan.error()
    assert after.log.read_text() == 'hello\n'


def test_submitit_runs_the_jobs_and_reports_a_failed_one(tmp_path):
    runs = [shell(tmp_path, 'good', 'true'), shell(tmp_path, 'bad', 'exit 3')]
    ended = list(run_on_slurm(runs, tmp_path / 'jobs', dict(gpus_per_node=0), cluster='local'))
    assert {run.title: run.is_finished() for run in ended} == {'good': True, 'bad': False}
    assert 'exit status 3' in runs[1].error()


@pytest.fixture
def stand_in_slurm(tmp_path, monkeypatch):
    """`sbatch` starts each script at once, and ignores its dependency. Job 2 is pre-empted."""
    scripts = dict(
        sbatch='echo >> ids; id=$(wc -l < ids); cp "$1" job$id.sh; env > seen; touch queued$id; '
        '(SLURM_JOB_ID=$id SLURM_NTASKS=1 bash "$1"; rm queued$id) >/dev/null 2>&1 & '
        'echo Submitted batch job $id',
        srun='while [ "${1#-}" != "$1" ]; do case $1 in --output|--error) shift; esac; shift; '
        'done; exec "$@"',
        sacct='echo "JobID|State"; echo "1|SUSPENDED"',
        squeue='case $* in *--jobs=2*) echo 2025-01-01T12:00:00;; *--jobs*) echo N/A;; '
        '*) test "$SQUEUE_PARTITION" || ls | sed -n s/^queued//p; esac',
        scontrol='echo "$@" >> controlled',
    )
    for name, script in scripts.items():
        (tmp_path / name).write_text(f'#!/bin/sh\n{script}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv('PATH', f'{tmp_path}:{os.environ["PATH"]}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(slurm, '_SECONDS_BETWEEN_QUERIES', 1)


def test_slurm_gets_the_options_and_the_order(tmp_path, monkeypatch, stand_in_slurm):
    monkeypatch.setenv('SLURM_MEM_PER_CPU', '1')
    monkeypatch.setenv('SLURM_CONF', 'mine')
    monkeypatch.setenv('SQUEUE_PARTITION', 'another')
    first = shell(tmp_path, 'first', 'sleep 2')
    runs = [first, shell(tmp_path, 'after', 'true', first), shell(tmp_path, 'free', 'true')]
    runs.append(shell(tmp_path, 'killed', 'kill -9 $PPID'))
    ended = list(run_on_slurm(runs, tmp_path / 'jobs', dict(slurm_partition='gpu')))
    assert len(ended) == 4 and first.is_finished() and runs[2].is_finished()
    assert 'Its job stopped' in runs[3].error()
    jobs = [(tmp_path / f'job{number}.sh').read_text() for number in (1, 2, 3)]
    assert all('--partition=gpu' in job for job in jobs)
    assert re.search('srun .* --cpus-per-task=8 ', jobs[0])
    seen = (tmp_path / 'seen').read_text()
    assert 'SLURM_CONF=mine' in seen and 'SLURM_MEM_PER_CPU' not in seen
    assert ['--dependency=afterany:1' in job for job in jobs] == [False, True, False]
    with pytest.raises(FocusError, match='could not be submitted'):
        list(run_on_slurm(runs, tmp_path / 'jobs', dict(no_such_option=1)))


def test_jobs_requeue_at_the_time_limit_and_on_preemption_only(tmp_path, stand_in_slurm):
    saved = Evaluated('lambda *_: __import__("sys").exit(128 + 15)', {})  # as training ends
    runs = [shell(tmp_path, 'late', 'kill -USR1 $PPID')]
    runs += [Run(name, tmp_path / name, saved) for name in ('preempted', 'cancelled')]
    list(run_on_slurm(runs, tmp_path / 'jobs', {}))
    assert sorted((tmp_path / 'controlled').read_text().splitlines()) == ['requeue 1', 'requeue 2']
    assert re.findall('--signal=(.*)', (tmp_path / 'job1.sh').read_text()) == ['USR1@120']


def test_jobs_find_a_module_beside_a_config(tmp_path, monkeypatch, stand_in_slurm):
    (tmp_path / 'configs').mkdir()
    (tmp_path / 'configs/my_hooks.py').touch()
    monkeypatch.syspath_prepend(tmp_path / 'configs')
    task = Evaluated('lambda *_: __import__("my_hooks").__doc__', {})
    (run,) = run_on_slurm([Run('mine', tmp_path / 'mine', task)], tmp_path / 'jobs', {})
    assert run.is_finished()


def test_a_runs_progress_bar_reaches_the_console_and_not_its_log(tmp_path, monkeypatch, capsys):
    def task(folder, source):
        with tqdm(desc='Features', total=4, disable=None, mininterval=0) as bar:
            time.sleep(0.05)
            bar.update(3)
            time.sleep(0.3)
        print('a warning', file=sys.stderr)

    for name in ('_SECONDS_BETWEEN_UPDATES', '_SECONDS_BETWEEN_LINES'):
        monkeypatch.setattr(progress, name, 0.01)
    run = Run('plain', tmp_path, task)
    with progress.showing({run.title: run.progress}):
        run.perform()
    shown, logged = capsys.readouterr()
    assert re.search(r'plain +Features: +75%.*<00:00', shown) and logged == 'a warning\n'
    assert not run.progress.exists()
