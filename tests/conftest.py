import os
import shutil
from pathlib import Path

import pytest

# One thread each: the tests run in parallel, on models too small to gain from more.
os.environ.setdefault('OMP_NUM_THREADS', '1')


@pytest.fixture(scope='session', autouse=True)
def private_cache(tmp_path_factory):
    os.environ['FOCUS_CACHE_DIR'] = str(tmp_path_factory.mktemp('cache'))


@pytest.fixture(scope='session')
def knees(tmp_path_factory):
    """Phantoms in `images/{train,val,test}`, their maps in `maps/`, and `template.png`."""
    import numpy as np

    from focus_plugin.datasets.phantoms import write_phantoms
    from focus_plugin.gaze.maps import map_path, write_map
    from focus_plugin.gaze.template import render_template

    root = tmp_path_factory.mktemp('knees')
    fixations = write_phantoms(root / 'images', {'train': 20, 'val': 11, 'test': 10}, size=48)
    y, x = np.mgrid[:48, :48]
    for name, points in fixations.items():
        heat = sum(np.exp(-((x - px) ** 2 + (y - py) ** 2) / 8) for px, py, _ in points)
        write_map(map_path(root / 'maps', name), heat)
    write_map(root / 'template.png', render_template('knee'))
    return root


@pytest.fixture
def format1(tmp_path, monkeypatch):
    """Work in a folder of files that were stored in format version 1 (see fixtures/README.md)."""
    for path in Path(__file__).parent.glob('fixtures/format1_*.tar.xz'):
        shutil.unpack_archive(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path
