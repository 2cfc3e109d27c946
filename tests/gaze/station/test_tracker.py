"""Gaze. Whatever loads liblsl runs in a network namespace that has only loopback."""

import importlib.util
import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from focus_plugin.errors import FocusError
from focus_plugin.gaze.manifest import describe_guidance
from focus_plugin.gaze.station.bridges import Bridge, find_bridge
from focus_plugin.gaze.station.placing import error_degrees, place_gaze
from focus_plugin.images import write_png
from tests.gaze.station.replay import ALONE
from tests.gaze.station.support import PATIENCE_S, stored

ROOT = Path(__file__).parents[3]
NAN = math.nan
TITTA = [
    f'{a}.position_on_display_area.gaze_point.{e}_eye' for e in ('left', 'right') for a in 'xy'
]


@pytest.fixture(scope='module')
def needs_lsl():
    if not importlib.util.find_spec('pylsl'):
        pytest.skip("needs pylsl: pip install '.[lsl]'")
    if not shutil.which('unshare') or subprocess.run([*ALONE, 'true']).returncode:
        pytest.skip('needs `unshare` and `ip`, and the right to make a network namespace')


@pytest.mark.parametrize(
    ('labels', 'given', 'rows', 'point'),
    [
        (
            'left_x left_y left_pupil right_x right_y right_pupil',
            None,
            [[0.2, 0.3, 3, 0.4, 0.5, 3], [NAN, NAN, NAN, 0.3, 0.4, 3], [NAN] * 6],
            (0.3, 0.4),
        ),
        (
            ' '.join(TITTA),
            None,
            [[0.2, 0.3, 0.4, 0.5], [0.3, 0.4, NAN, NAN], [NAN] * 4],
            (0.3, 0.4),
        ),
        (
            'leftEyeX leftEyeY rightEyeX rightEyeY',
            None,
            [[0, 0, 300, 400], [300, 400, -32768, -32768], [0, 0, -32768, -32768]],
            (300, 400),
        ),
        ('FPOGX FPOGY FPOGS FPOGV', None, [[0.3, 0.4, 9, 1], [0.3, 0.4, 9, 0]], (0.3, 0.4)),
        (
            'FPOGX FPOGY FPOGV BPOGX BPOGY BPOGV',
            None,
            [[0.9, 0.9, 1, 0.3, 0.4, 1], [0.9, 0.9, 1, 0.3, 0.4, 0]],
            (0.3, 0.4),
        ),
        (
            'confidence norm_pos_x norm_pos_y',
            Bridge((('norm_pos_x', 'norm_pos_y', 'confidence'),), 'fractions-up'),
            [[0.9, 0.3, 0.6], [0.2, 0.3, 0.6]],
            (0.3, 0.4),
        ),
    ],
)
def test_each_bridge_gives_the_point_and_its_last_sample_is_invalid(labels, given, rows, point):
    labels = labels.split()
    *valid, invalid = find_bridge('s', labels, given).positions(np.array(rows, float), labels)
    assert np.allclose(valid, point) and np.isnan(invalid).all()


def test_gaze_that_is_not_known_to_be_on_the_screen_is_refused():
    for stream, labels, cause in [
        ('pupil_capture', ['confidence', 'norm_pos_x', 'norm_pos_y'], 'scene camera'),
        ('pupil_labs_Gaze', ['x', 'y'], 'scene camera'),
        ('mine', ['x', 'y'], '--lsl-channels'),
    ]:
        with pytest.raises(FocusError, match=cause):
            find_bridge(stream, labels, None)


def test_a_sample_goes_through_the_view_of_its_moment():
    stage = [0, 0, 1, 0.9]
    views = [dict(time=10, image=[0.25, 0, 0.5, 0.9], stage=stage)]
    views += [dict(time=11, image=[0, -0.45, 1, 1.8], stage=stage)]
    views += [dict(time=12, image=None, stage=None)]
    rows = [(9.9, 0.5, 0.5), (10.5, 0.375, 0.45), (10.6, 0.1, 0.45), (10.7, NAN, NAN)]
    rows += [(11, 0.375, 0.45), (11.5, 0.5, 0.99), (12.5, 0.5, 0.5)]
    samples = place_gaze(np.array(rows), views)['samples']
    assert samples['time_ms'] == [500, 600, 700, 1000, 1500]
    assert samples['x'] == [0.25, -0.3, None, 0.375, 0.5]
    assert samples['y'] == [0.5, 0.5, None, 0.5, 0.8]
    assert samples['valid'] == [1, 1, 0, 1, 1]
    assert samples['on_image'] == [1, 0, 0, 1, 0]
    assert place_gaze(np.empty((0, 3)), views)['samples']['x'] == []


def test_the_error_is_an_angle_at_the_eyes():
    gaze = np.array([[0.95, 0.5]] * 3 + [[0, 0], [NAN, NAN]])
    expected = math.degrees(math.atan(22.5 / 60) - math.atan(17.5 / 60))
    assert error_degrees(gaze, (0.85, 0.5), (50, 30), 60) == pytest.approx(expected)
    assert error_degrees(gaze[[0, 4, 4]], (0.85, 0.5), (50, 30), 60) is None


SEARCH = """
import socket, subprocess, time, pylsl
from focus_plugin.gaze.station.lsl import Tracker

# Multicast gets a route, so that a search of the network would be heard here.
subprocess.run('ip route add default dev lo'.split(), check=True)
network = socket.socket(type=socket.SOCK_DGRAM)
network.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
network.bind(('224.0.0.183', 16571))
group = socket.inet_aton('224.0.0.183') + socket.inet_aton('127.0.0.1')
network.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)

def outlet(name, kind):
    info = pylsl.StreamInfo(name, kind, 4, 600, 'float32', name)
    info.set_channel_labels(['left_x', 'left_y', 'right_x', 'right_y'])
    return pylsl.StreamOutlet(info, 1200)

tracker = Tracker()
outlets = [outlet('Tobii', 'Eyetracker'), outlet('Second', 'gaze'), outlet('EEG', 'EEG')]
with tracker:
    while 'several' not in tracker.status()['problem']:
        time.sleep(0.05)
    del outlets[1]
    while tracker.status()['problem']:
        outlets[0].push_sample([0.2, 0.3, 0.4, 0.5], time.time())  # on another clock
        time.sleep(0.1)
    now = tracker.status()['now']
    print(tracker.stream, tracker.between(now - 60, now, (800, 600))[0, 1:].round(3))
network.setblocking(False)
try:
    print(network.recv(100))
except BlockingIOError:
    print('silent')
"""


def test_the_search_stays_on_this_machine_and_takes_only_a_sure_stream(needs_lsl):
    start = [*ALONE, sys.executable, '-c', SEARCH]
    output = subprocess.check_output(start, text=True, timeout=PATIENCE_S, cwd=ROOT)
    assert output.splitlines() == ['Tobii [0.3 0.4]', 'silent']


def invent(folder):
    rng, rows = np.random.default_rng(0), []
    for name, shape in [('wide.png', (200, 300)), ('tall.png', (300, 200))]:
        write_png(folder / 'images' / name, rng.integers(0, 256, shape, np.uint8))
        rows += [
            [name, *rng.uniform(0.05, 0.95, 2), rng.integers(120, 450), *shape] for _ in range(8)
        ]
    columns = ['IMAGE', *(f'CURRENT_FIX_{name}' for name in ('X', 'Y', 'DURATION'))]
    table = pd.DataFrame(rows, columns=[*columns, 'IMAGE_HEIGHT', 'IMAGE_WIDTH'])
    table.to_csv(folder / 'fixations.csv', index=False)
    return folder


@pytest.mark.parametrize('source', ['invented', 'polyps'])
def test_replayed_fixations_give_the_maps_of_a_direct_import(
    tmp_path, needs_lsl, needs_browser, source
):
    data = invent(tmp_path) if source == 'invented' else ROOT / 'data/polyps'
    if not data.is_dir():
        pytest.skip('needs real gaze in data/polyps')
    words = [data / 'images', data / 'fixations.csv', tmp_path, '2']
    subprocess.run(
        [sys.executable, '-m', 'tests.gaze.station.replay', *words], check=True, cwd=ROOT
    )
    result = json.loads((tmp_path / 'result.json').read_text())
    assert len(result['correlations']) == 2 and min(result['correlations']) > 0.98
    assert 'stream is lost' in result['lost']
    assert describe_guidance(tmp_path / 'replayed') == 'recorded gaze'
    eyes_closed, visit = stored(tmp_path / 'readings')[0]['visits']
    assert np.mean(eyes_closed['samples']['valid']) < 0.25
    # The eye looked 20 of 600 pixels beside the centre: 1 cm, from 60 cm.
    assert visit['check']['degrees'][0] == pytest.approx(math.degrees(math.atan(1 / 60)), abs=0.05)
    assert visit['check']['screen'] == [1800, 1200] and 0 in visit['samples']['valid']
