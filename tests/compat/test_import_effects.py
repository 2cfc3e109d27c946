"""Importing the plugin changes no run that works without it."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_runs_leave_the_same_weights_and_files_with_and_without_the_import(tmp_path):
    # Without the import, MMEngine reads its own checkpoints only with this variable.
    env = {**os.environ, 'PYTHONPATH': str(ROOT), 'TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD': '1'}
    left = {}
    for side in ('upstream', 'plugin'):
        (tmp_path / side).mkdir()
        command = [sys.executable, Path(__file__).with_name('ordinary_runs.py'), side]
        done = subprocess.run(command, cwd=tmp_path / side, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        left[side] = json.loads((tmp_path / f'{side}.json').read_text())
    assert left['plugin'] == left['upstream']
    weights = {found[0] for found in left['plugin'].values() if found}
    assert len(weights) >= 14 and 'twice/.notes.part' in left['plugin']
