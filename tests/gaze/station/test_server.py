"""The sample, the folder of readings, and what the server gives and takes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from focus_plugin.gaze.station.folder import reader_folder
from focus_plugin.images import read_image, write_png
from focus_plugin.outputs import locked
from tests.dicoms import write_dicom
from tests.gaze.station.support import planned, stored

CLICK = dict(tool='click', points=[[0.25, 0.5]])
BY_PATIENT = ('--patient-pattern', r'^(\w+\d)_')


def state(app):
    return app.test_client().get('/T/state').json


def pixels(app, number=0):
    data = app.test_client().get(f'/T/images/{number}').data
    *shape, black, white = np.frombuffer(data, '<f8', 5)
    return np.frombuffer(data, '<u2', offset=40).reshape(np.array(shape, int)), black, white


def test_the_sample_is_of_training_images_spread_over_patients_and_seeded(images, start):
    orders = []
    for seed in range(4):
        start(*BY_PATIENT, '--seed', str(seed), out=f'seed{seed}')
        orders.append(order := planned(f'seed{seed}'))
        patients = [Path(name).stem.split('_')[0] for name in order]
        assert sorted(patients[:3]) == ['train0', 'train1', 'train2']
        assert sorted(patients[3:5]) == ['train1', 'train2']
        assert len(set(order)) == 8
    assert len(set(map(tuple, orders))) == 4
    start(*BY_PATIENT, '--count', '3', reader='ben', out='elsewhere')
    assert planned('elsewhere') == orders[0][:3]


def test_the_order_holds_when_images_come_and_go_and_the_count_grows(images, start, save):
    save(app := start('--count', '4'), 1, [CLICK], ['mild'])
    first, second = planned('readings'), pixels(app, 1)[0]
    (images / first[0]).rename(images / 'train/mild/new.png')
    app = start()
    assert [bool(reading) for reading in state(app)['readings']] == [True, False, False]
    assert np.array_equal(pixels(app, 0)[0], second)
    assert len(state(start('--count', '6', reader='ben'))['readings']) == 6
    assert planned('readings')[:4] == first


def test_options_may_change_until_the_first_reading(images, start):
    start('--count', '2', '--split', 'test')
    assert state(start('--grades', 'a', 'b'))['classes'] == ['a', 'b']
    assert state(start())['classes'] == ['a', 'b']
    assert all(name.startswith('train/') for name in planned('readings'))


def test_what_would_mix_or_replace_files_is_refused(images, start, save, capsys):
    save(start(), 0, [CLICK], ['mild'])
    Path('mine').mkdir()
    Path('mine/notes.txt').write_text('mine')
    for path in shutil.copytree(images, Path('others')).rglob('*.png'):
        write_png(path, 255 - read_image(path))
    before = {path: path.read_bytes() for path in Path().rglob('*') if path.is_file()}
    for options, names, cause in [
        ([], dict(out='mine'), 'notes.txt'),
        ([], dict(out='images/readings'), 'inside the image folder'),
        ([], dict(images='others'), 'readings of other images'),
        (['--split', 'test'], {}, 'readings of other images'),
        (['--seed', '1'], {}, 'started with seed 0'),
        (['--grades', 'a', 'b'], {}, 'started with classes'),
        (['--grades', 'a,b'], dict(out='new'), 'spaces between'),
        ([], dict(reader=' '), '--reader is empty'),
        (['--lsl-stream', 'Tobii'], {}, '--tracker lsl'),
    ]:
        assert start(*options, **names) is None
        assert cause in capsys.readouterr().err
    with locked(reader_folder(Path('readings'), 'anna')):
        assert start(reader='Anna') is None
        assert start(reader='ben')
    assert before == {path: path.read_bytes() for path in Path().rglob('*') if path.is_file()}


def test_a_damaged_or_newer_reading_is_named(images, start, save, capsys):
    save(start(), 0, [CLICK], ['mild'])
    (file,) = Path('readings').glob('*/*.json')
    text = file.read_text()
    for changed, cause in [
        (text[:50], 'is damaged'),
        (text.replace('0.25', '25'), 'is damaged'),
        (text.replace('"focus_reading":1', '"focus_reading":2'), 'has format 2'),
    ]:
        file.write_text(changed)
        assert start() is None
        assert f'{file} {cause}' in capsys.readouterr().err


def test_only_this_page_is_answered(images, start):
    client = start().test_client()
    assert client.get('/?token=T').status_code == 200
    assert client.get('/T/images/7', headers={'Host': '127.0.0.1:9000'}).status_code == 200
    for path in ('/', '/?token=', '/?token=é', '/X/state', '/images/0', '/X/page/station.js'):
        assert client.get(path).status_code == 403
    for header in ({'Host': 'localhost.example'}, {'Origin': 'http://localhost:1'}):
        assert client.get('/T/images/0', headers=header).status_code == 403
    for header in ({}, {'Origin': 'null'}, {'Origin': 'http://site.example'}):
        assert client.post('/T/readings/0', json={}, headers=header).status_code == 403
    for path in ('images/8', 'images/-1', f'images/{planned("readings")[0]}', 'page/../server.py'):
        assert client.get(f'/T/{path}').status_code == 404
    assert client.get('/T/images/0').headers['Cache-Control'] == 'no-store'


def test_a_bad_or_stale_reading_changes_nothing(images, start, save):
    app = start()
    assert save(app, 0, [CLICK], ['mild']).status_code == 200
    assert save(app, 0, [CLICK], ['mild']).status_code == 200  # sent again, as after a lost answer
    before = stored('readings')
    for changes in [
        dict(marks=[dict(tool='click', points=[[2, 0.5]])]),
        dict(marks=[dict(tool='click', points=[[float('nan'), 0.5]])]),
        dict(marks=[dict(tool='box', points=[[0.5, 0.5]] * 2)]),
        dict(marks=[dict(tool='brush', points=[[0.5, 0.5]])]),
        dict(marks='text'),
        dict(grades=['other']),
        dict(grades=['mild', 'severe']),
        dict(status='other'),
        dict(seconds=None),
    ]:
        assert save(app, 0, **changes).status_code == 400, changes
    assert save(app, 0, extra='x' * 9 * 2**20).status_code == 413
    assert save(app, 0, id='b').status_code == 409
    assert stored('readings') == before
    assert save(app, 0, grades=['severe'], id='b', replaces='a').status_code == 200
    assert stored('readings')[0]['grades'] == ['severe']


def test_no_name_or_header_reaches_the_page(tmp_path, monkeypatch, start, save, capsys):
    monkeypatch.chdir(tmp_path)
    for patient in ('Secret_A', 'Secret_B'):
        ramp = np.arange(600, dtype=np.uint16).reshape(20, 30)
        write_dicom(Path('images', patient, 'Secret.dcm'), ramp, PatientID=patient)
    app = start()
    broken = Path('images', planned('readings')[1])
    broken.write_bytes(broken.read_bytes()[:-500])
    answers = [save(app, 0, [CLICK]), save(app, 1, status='skipped')]
    paths = ('/?token=T', '/T/state', '/T/images/0', '/T/images/1')
    answers += [app.test_client().get(path) for path in paths]
    assert [answer.status_code for answer in answers] == [200] * 5 + [500]
    assert not any(b'Secret' in a.data + str(a.headers).encode() for a in answers)
    assert str(broken) in capsys.readouterr().err
    assert 'Secret^Name' not in json.dumps(stored('readings'))


@pytest.mark.parametrize('photometric', ['MONOCHROME2', 'MONOCHROME1'])
def test_every_intensity_arrives_and_the_first_window_is_the_loaders(
    tmp_path, monkeypatch, start, photometric
):
    monkeypatch.chdir(tmp_path)
    ramp, file = np.arange(4096, dtype=np.uint16).reshape(64, 64), Path('images/ct.dcm')
    write_dicom(file, ramp, photometric, WindowCenter=1040, WindowWidth=80)
    values, black, white = pixels(start())
    steps = np.diff(values.ravel().astype(int)) * (1 if photometric == 'MONOCHROME2' else -1)
    assert steps.min() >= 1 and np.ptp(steps) <= 2
    shown = (255 * (values - black) / (white - black)).clip(0, 255)
    assert np.abs(shown - read_image(file, 1, to_float32=True)).max() < 0.2


def test_any_name_gets_its_own_folder_inside_out():
    names = ['../x', '..\\x', 'x', 'CON', '李', '王', 'a' * 500, '<b>', '.']
    folders = [reader_folder(Path('out'), name) for name in names]
    assert len(set(folders)) == len(names)
    assert all(
        f.parent == Path('out') and f.name[0].isalnum() and len(f.name) < 50 for f in folders
    )
