import itertools
from pathlib import Path

import numpy as np
import pytest

from focus_plugin.apis import gaze_record
from focus_plugin.cli import main
from focus_plugin.gaze.station.server import create_app
from focus_plugin.images import write_png
from tests.gaze.station.support import CHROMIUM


@pytest.fixture(scope='session')
def needs_browser():
    pytest.importorskip('playwright', reason="needs Playwright: pip install '.[dev]'")
    if not CHROMIUM:
        pytest.skip('needs Chromium on the PATH: apt-get install chromium')


@pytest.fixture
def images(tmp_path, monkeypatch):
    """Work beside `images`: in each split, 3 patients with 1, 2 and 5 images of 60 x 40."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for split, (patient, count) in itertools.product(('train', 'test'), enumerate((1, 2, 5))):
        for number in range(count):
            name = f'images/{split}/{("mild", "severe")[number % 2]}/{split}{patient}_{number}.png'
            write_png(name, rng.integers(0, 256, (40, 60), np.uint8))
    return Path('images')


@pytest.fixture
def start(monkeypatch):
    """Run the command up to where it would listen. Returns its app, or None if it refused."""

    def run(*options, reader='anna', images='images', out='readings'):
        apps = [None]
        monkeypatch.setattr(gaze_record, 'serve', lambda s, *_: apps.append(create_app(s, 'T')))
        main(['gaze', 'record', '--images', images, '--reader', reader, '--out', out, *options])
        return apps[-1]

    return run


@pytest.fixture
def save():
    """Send a reading as the page does."""

    def send(app, number, marks=(), grades=(), **changes):
        reading = dict(id='a', replaces=None, status='read', seconds=1, marks=marks, grades=grades)
        return app.test_client().post(
            f'/T/readings/{number}', json=reading | changes, headers={'Origin': 'http://localhost'}
        )

    return send
