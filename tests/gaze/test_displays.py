"""Which image a fixation lay on, and for how long."""

import gzip
import json

import numpy as np
import pytest

from focus_plugin.errors import FocusError
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.gaze.trackers.recording import read_recording
from focus_plugin.images import write_png

PRO_LAB = (
    'Presented Media name,Eye movement type,Eye movement type index,Gaze event duration,'
    'Fixation point X (MCSnorm),Fixation point Y (MCSnorm)\n'
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in 'ab':
        write_png(f'images/{name}.png', np.zeros((400, 400), np.uint8))
    return tmp_path


def points(*files, **options):
    table = read_recording(files, 'images', ImportOptions(**options)).points
    return [(p.image[0], *np.round([p.x, p.y, p.duration_ms], 3)) for p in table.itertuples()]


def read(text, **options):
    with open('anna.txt', 'w') as file:
        file.write(text)
    return points('anna.txt', **options)


def fixation(image, index, duration, rows):
    return f'{image},Fixation,{index},{duration},0.{index},0.5\n' * rows


@pytest.mark.parametrize('rows_before', [100, 0])
def test_a_fixation_counts_only_while_its_image_is_shown(rows_before):
    text = PRO_LAB + fixation('', 1, 1100, rows_before) + fixation('a', 1, 1100, 10)
    text += fixation('a', 2, 600, 60) + fixation('a', 3, 400, 10) + fixation('b', 3, 400, 30)
    expected = [('a', 0.1, 0.5, 100), ('a', 0.2, 0.5, 600), ('a', 0.3, 0.5, 100)]
    assert read(text) == [*expected, ('b', 0.3, 0.5, 300)]


def test_a_growing_duration_is_split_between_its_images():
    rows = [f'{"ab"[n > 10]},0.5,0.5,{n / 100},7,1\n' for n in range(1, 41)]
    text = 'MEDIA_NAME,FPOGX,FPOGY,FPOGD,FPOGID,FPOGV\n' + ''.join(rows)
    found = read(text, screen=(800, 800), placement='fit')
    assert found == [('a', 0.5, 0.5, 100), ('b', 0.5, 0.5, 300)]


def test_each_snapshot_of_a_glasses_export_is_an_image():
    text = 'Eye movement type,Eye movement type index,Gaze event duration,'
    text += ','.join(f'Mapped fixation {axis} [{name}]' for name in 'ab' for axis in 'XY') + '\n'
    text += 'Fixation,1,200,100,200,,\n' * 2 + 'Fixation,2,300,,,300,100\n' * 3
    text += 'Fixation,3,100,40,40,80,80\n'
    assert read(text, image='a') == [
        *[('a', 0.25, 0.5, 200), ('a', 0.1, 0.1, 100)],
        *[('b', 0.75, 0.25, 300), ('b', 0.2, 0.2, 100)],
    ]


def asc(*lines):
    return '\n'.join(['MSG 1 DISPLAY_COORDS 0 0 1599 899', 'MSG 10 TRIALID 1', *lines, ''])


def efix(start, end, x, y):
    return f'EFIX R {start} {end} {end - start} {x} {y} 900'


@pytest.mark.parametrize('second_appears', [20, 300])
def test_a_fixation_goes_to_the_image_under_it(second_appears):
    text = asc(
        'MSG 20 !V IMGLOAD CENTER a.png 400 400',
        f'MSG {second_appears} !V IMGLOAD TOP_LEFT b.png 800 0 800 800',
        efix(400, 600, 300, 400),
        efix(700, 800, 1400, 200),
        efix(900, 1000, 700, 850),
    )
    assert read(text) == [('a', 0.25, 0.5, 200), ('b', 0.75, 0.25, 100)]


def test_an_image_ends_when_it_is_covered_or_cleared_or_its_trial_ends():
    text = asc(
        'MSG 20 !V IMGLOAD CENTER cross.png 800 450',
        'MSG 100 !V IMGLOAD FILL a.png',
        efix(80, 300, 800, 450),
        'MSG 500 !V IMGLOAD CENTER b.png 800 450',
        efix(400, 700, 800, 450),
        efix(700, 800, 100, 100),
        'MSG 900 !V CLEAR 0 0 0',
        efix(850, 1000, 700, 450),
        'MSG 1100 !V IMGLOAD FILL a.png',
        'MSG 1300 TRIAL_RESULT 0',
        efix(1150, 1900, 400, 450),
    )
    assert read(text) == [
        *[('a', 0.5, 0.5, 200), ('a', 0.5, 0.5, 100)],
        *[('b', 0.5, 0.5, 200), ('b', 0.25, 0.5, 50), ('a', 0.25, 0.5, 150)],
    ]


def write_bids(folder, origin=('top', 'left'), **metadata):
    """Two eyes at 100 Hz that start 1 s before the task, and never move."""
    (folder / 'sub-01/beh').mkdir(parents=True)
    described = dict(Columns=['timestamp', 'x_coordinate', 'y_coordinate'], StartTime=-1)
    screen = dict(StimulusPresentation=dict(ScreenResolution=[800, 400], ScreenOrigin=origin))
    for name, content in [
        ('dataset_description.json', {}),
        ('task-read_physio.json', described | metadata),
        ('task-rest_physio.json', dict(Columns=['pulse'])),
        ('task-read_events.json', screen),
    ]:
        (folder / name).write_text(json.dumps(content))
    stem = 'sub-01/beh/sub-01_task-read'
    events = 'onset\tduration\tstim_file\n0\t0.5\tstimuli/a.png\n0.5\t0.1\tn/a\n0.75\t0.25\tb.png\n'
    (folder / f'{stem}_events.tsv').write_text(events)
    samples = ''.join(f'{5000 + 10 * t}\t300\t100\n' for t in range(220)) + '7200\tn/a\tn/a\n'
    files = [folder / f'{stem}_recording-eye{eye}_physio.tsv.gz' for eye in (1, 2)]
    for file in files:
        file.write_bytes(gzip.compress(samples.encode()))
    return files


@pytest.mark.parametrize(('origin', 'y'), [(['top', 'left'], 0.25), (['bottom', 'left'], 0.75)])
def test_bids_is_described_by_the_files_above_it(folder, origin, y):
    files = write_bids(folder, origin)
    assert points(files[0], placement='fit') == [('a', 0.25, y, 500), ('b', 0.25, y, 250)]
    readers = read_recording(files, 'images', ImportOptions(placement='fit')).points['reader']
    assert set(readers) == {'sub-01'}


@pytest.mark.parametrize(
    ('metadata', 'message'),
    [
        (dict(x_coordinate=dict(Units='deg')), 'coordinates in deg'),
        (dict(SampleCoordinateSystem='eye-in-head'), 'eye-in-head'),
        (dict(origin=['center', 'center']), 'ScreenOrigin'),
        (dict(Columns=['pulse']), 'x_coordinate'),
        (dict(StartTime='soon'), 'BIDS validator'),
    ],
)
def test_bids_gaze_that_cannot_be_placed_is_refused(folder, metadata, message):
    with pytest.raises(FocusError, match=f'physio.tsv.gz.*{message}'):
        points(*write_bids(folder, **metadata), placement='fit')
