"""When one of these fails, upstream has fixed that crash: delete the repair."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from focus_plugin.compat import REPAIRS

SCRIPT = Path(__file__).with_name('crashes.py')
CRASHES = {
    'external_configs': 'external package',
    'external_configs_without_pkg_resources': 'pkg_resources',
    'config_bom': 'U+FEFF',
    'injected_scope': '_scope_',
    'checkpoint_loading': 'Weights only load failed',
    'cpu_amp': 'only available training on gpu',
    'hue': 'NumPy 1|out of bounds for uint8',
    'multimodal': 'apply_chunking_to_forward',
    'high_bit_depth': 'Error',
    'selfsup_batches': 'out of bounds',
    'flatten_view': 'view',
    'top_k': 'Top-5',
}


@pytest.fixture(scope='module')
def without_the_import(tmp_path_factory):
    folder = tmp_path_factory.mktemp('upstream')
    env = {key: value for key, value in os.environ.items() if 'WEIGHTS_ONLY' not in key}
    subprocess.run([sys.executable, SCRIPT, 'upstream'], cwd=folder, env=env, check=True)
    return json.loads((folder / 'errors.json').read_text())


@pytest.mark.parametrize('repair', sorted({*CRASHES, *(name for name, _ in REPAIRS)}))
def test_upstream_still_crashes_without_the_repair(repair, without_the_import):
    if repair == 'cpu_amp' and torch.cuda.is_available():
        pytest.skip('This crash needs a machine with no GPU.')
    error = without_the_import.get(repair, '')
    assert any(sign in error for sign in CRASHES[repair].split('|')), error


def test_nothing_crashes_with_the_import(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, 'argv', ['', 'plugin'])
    assert runpy.run_path(str(SCRIPT), run_name='__main__')['errors'] == {}
