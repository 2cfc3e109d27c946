"""Starting both sides of the check, and comparing them."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError
from ..models.cuda import working_gpus
from .runs import SIDE, write_data
from .worker import GROUPS, Outcome

_TIME_LIMIT = 600  # seconds for a process; only one that hangs comes near it
_GRACE = 40
_UNFINISHED = 'its process crashed or hung'
# Inside a job, the workers must not take themselves for its ranks.
_OF_A_LAUNCHER = ('RANK', 'LOCAL_RANK', 'WORLD_SIZE', 'LOCAL_WORLD_SIZE', 'MASTER_PORT')


def _start(root: Path, group: str, side: str, on_cpu: bool) -> subprocess.Popen:
    env = {name: value for name, value in os.environ.items() if name not in _OF_A_LAUNCHER}
    env['FOCUS_CACHE_DIR'] = str(root / f'cache_{side}')  # or both would read the same features
    if on_cpu:
        env['CUDA_VISIBLE_DEVICES'] = ''
    if group != 'speed':
        env['OMP_NUM_THREADS'] = '1'
    ranks = ['-m', 'torch.distributed.run', '--nproc-per-node=2', '--rdzv-backend=c10d']
    ranks += ['--rdzv-endpoint=localhost:0', '--local-addr=localhost']
    command = [*(ranks if group == 'two' else ()), '-m', f'{__package__}.worker', root, group, side]
    with (root / f'{group}_{side}.log').open('w') as log:
        return subprocess.Popen([sys.executable, *command], env=env, stdout=log, stderr=log)


def _run(root: Path, groups: Sequence[str], side: str, on_cpu: bool) -> dict[str, Any]:
    """What each group's process has finished, if anything."""
    processes = [_start(root, group, side, on_cpu) for group in groups]
    deadline = time.monotonic() + _TIME_LIMIT
    try:
        while time.monotonic() < deadline and any(p.poll() is None for p in processes):
            time.sleep(0.1)
    finally:
        for process in processes:
            process.terminate()  # torchrun then ends its ranks, even those that hang
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE)
            process.kill()
    files = {group: root / f'{group}_{side}' / 'outcomes.pkl' for group in groups}
    return {group: pickle.loads(f.read_bytes()) if f.exists() else {} for group, f in files.items()}


def verdict(expected: Outcome, found: Outcome) -> tuple[bool, str]:
    """Whether a path passes, and its error or the measure that is nearest to its limit."""
    if isinstance(expected, str):
        return False, f'in the reference run on the CPU: {expected}'
    if isinstance(found, str):
        return False, found
    rows = []
    for name, (wanted, limit) in expected.items():
        values = found[name][0]
        if values.shape != wanted.shape:
            return False, f'{name}: the shape is {values.shape}, not {wanted.shape}'
        if not (np.isfinite([values, wanted]).all() and wanted.any()):
            return False, f'{name}: NaN, infinite or all zero'
        error = float(np.linalg.norm(values - wanted) / np.linalg.norm(wanted))
        rows.append((error / limit, f'{name}: relative error {error:.1e}, limit {limit:g}'))
    used, text = max(rows)
    return used <= 1, text


def gpu_check(on_cpu: bool = False) -> bool:
    """Print a row for each path and then the speed. Returns whether every path passed."""
    gpus = [] if on_cpu else working_gpus()
    if not (gpus or on_cpu):
        raise FocusError('torch finds no GPU. Run this on a GPU node, or add --cpu to try it here.')
    groups = ['one'] if len(gpus) == 1 else ['one', 'two']
    device, root = ', '.join(gpus[:2]) or 'the CPU', Path(tempfile.mkdtemp(prefix='gpu_check_'))
    write_data(root / 'data', dict(train=32, val=16, test=16), SIDE)
    print('1/3 Running the reference on the CPU, on synthetic images', flush=True)
    reference = _run(root, groups, 'reference', on_cpu=True)
    print(f'2/3 Running the same on {device}\n', flush=True)
    checked = _run(root, groups, 'checked', on_cpu)
    failed = 0
    for group in groups:
        for title in GROUPS[group]:
            passed, text = verdict(
                *(side[group].get(title, _UNFINISHED) for side in (reference, checked))
            )
            failed += not passed
            print(f'{"ok" if passed else "FAILED":7}{title:30}{text}')
    if 'two' not in groups:
        print('NCCL is not checked, as it needs two GPUs.')
    if on_cpu:
        print('This says nothing about a GPU: gloo stood in for NCCL, and no CUDA graph was made.')
    if not failed:
        networks = 'tiny networks' if on_cpu else 'ResNet-50 at 224 px, not compiled'
        print(f'\n3/3 Timing {networks}\n', flush=True)
        rows = _run(root, ['speed'], 'checked', on_cpu)['speed']
        failed += not rows
        print(*rows or ['FAILED The timed runs did not finish.'], sep='\n')
    if failed:
        print(f'\n{failed} failed. The logs are in {root}.')
    else:
        print('\nEvery path agrees with the reference.')
        shutil.rmtree(root)
    return not failed
