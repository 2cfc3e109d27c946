"""Maps, names, the folder and the report of an import."""

import errno
import html
import math
import os
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.gaze.heat import render_heat
from focus_plugin.gaze.maps import read_map
from focus_plugin.gaze.template import render_template
from focus_plugin.gaze.trackers import importing
from focus_plugin.gaze.trackers.importing import import_gaze
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.images import write_png
from focus_plugin.reports.gaze_import import doubts, write_import_report

CLEAN = """image,reader,x,y,duration_ms
0/a.png,anna,40.5,50.5,100
0/a.png,anna,120.5,50.5,300
0/a.png,ben,80.5,20.5,2000
1/é.png,ben,30.25,30,200
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ('0/a.png', '1/é.png', '1/unseen.png'):
        write_png(tmp_path / 'images' / name, np.full((100, 160), 90, np.uint8))
    return tmp_path


def run(text, out='maps', **options):
    with open('gaze.csv', 'wb') as file:
        file.write(text if isinstance(text, bytes) else text.encode())
    return import_gaze(['gaze.csv'], 'images', out, ImportOptions(**options), write_import_report)


def contents(folder, pattern='*.*'):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob(pattern) if p.is_file()}


@pytest.mark.parametrize('sigma', [0.019, 0.04, 0.2])
def test_heat_is_a_sum_of_gaussians(sigma):
    rng = np.random.default_rng(0)
    points, weights = rng.random((30, 2)), rng.random(30)
    y, x = np.indices((150, 220)) + 0.5
    exact = sum(
        weight * np.exp(-((x - px * 220) ** 2 + (y - py * 150) ** 2) / (2 * (sigma * 150) ** 2))
        for (px, py), weight in zip(points, weights, strict=True)
    )
    heat = render_heat(points, weights, (150, 220), sigma)
    np.testing.assert_allclose(heat / heat.max(), exact / exact.max(), atol=0.01)


@pytest.mark.parametrize(
    ('weight', 'peaks'), [('reader', [0.25, 0.75, 1]), ('duration', [0.05, 0.15, 1])]
)
def test_fixations_count_by_duration_and_readers_equally(weight, peaks):
    run(CLEAN, weight=weight, sigma=0.04)
    assert read_map('maps/0/a.png')[[50, 50, 20], [40, 120, 80]] == pytest.approx(peaks, abs=0.01)


@pytest.mark.parametrize(
    'geometry',
    [
        dict(image_height_cm=25),
        dict(
            screen_height_cm=50,
            screen=(400, 200),
            placement=(0, 0, 160, 100),
            coordinates='screen-pixels',
        ),
    ],
)
def test_sigma_in_degrees(geometry):
    run('image,x,y\na,80,50\n', sigma_degrees=2, distance_cm=50, **geometry)
    spread = math.sqrt(
        np.average((np.arange(100) - 49.5) ** 2, weights=read_map('maps/0/a.png').sum(1))
    )
    assert spread == pytest.approx(100 * 50 * math.radians(2) / 25, rel=0.02)


@pytest.mark.parametrize(
    'saved',
    [
        CLEAN.replace(',', ';').replace('.5', ',5').replace('.25', ',25').encode('cp1252'),
        CLEAN.replace(',', '\t').encode('utf-16'),
        '\ufeffStudy of 2 May\n\n' + CLEAN.upper().replace('\n', '\r\n,,,,\r\n'),
        CLEAN.replace('0/a', 'D:\\study\\0\\a').replace('é.png', 'e\u0301'),
        CLEAN.replace('anna,120', 'Anna ,120'),
    ],
)
def test_a_saved_file_gives_the_maps_of_the_clean_one(folder, saved):
    run(CLEAN, 'clean')
    run(saved)
    assert contents(folder / 'maps', '*.png') == contents(folder / 'clean', '*.png') != {}


def test_gaze_on_another_split_does_not_land_on_an_image_of_the_same_name(folder):
    for name in ('train/0/001.png', 'test/1/001.png'):
        write_png(f'd/{name}', np.zeros((100, 160), np.uint8))
    (folder / 'gaze.csv').write_text('image,x,y\nd/test/1/001.png,40,40\n')
    with pytest.raises(FocusError, match=r'line 2: no image is named .*says the folder'):
        import_gaze(['gaze.csv'], 'd/train', 'maps')
    assert list(import_gaze(['gaze.csv'], 'd', 'maps').maps) == ['test/1/001.png']


def test_unclear_names_are_refused():
    with pytest.raises(FocusError, match=r"line 3: 'p2/a.png' and '0/a.png' both lead to 0/a.png"):
        run('image,x,y\n0/a.png,5,5\np2/a.png,5,5\n')
    with pytest.raises(FocusError, match=r"line 6: no image is named 'intro'.*--skip-unknown"):
        run(CLEAN + 'intro,anna,5,5,100\n')
    result = run(CLEAN + 'intro,anna,5,5,100\n', skip_unknown_images=True)
    assert result.recording.describe_dropped() == '1 image not in the folder'
    write_png('images/1/a.png', np.zeros((9, 9), np.uint8))
    with pytest.raises(FocusError, match=r"line 2: 'a' could be any of 0/a.png, 1/a.png"):
        run('image,x,y\na,5,5\n')


@pytest.mark.parametrize(
    'failure', [KeyboardInterrupt(), OSError(errno.ENOSPC, 'full'), 'row', 'lost']
)
def test_a_failed_import_leaves_the_folder_as_it_was(folder, monkeypatch, failure):
    run(CLEAN)
    before = contents(folder / 'maps')

    def fail(*args, **details):
        raise failure

    text = {'row': CLEAN + 'a,ben,x,1,1\n', 'lost': 'image,x,y\na,9,9\n'}.get(failure)
    if not text:
        monkeypatch.setattr(importing, 'write_manifest', fail)
    with pytest.raises(FocusError if text else type(failure)):
        run(text or CLEAN.replace('40.5', '10'))
    assert contents(folder / 'maps') == before
    assert sorted(os.listdir()) == ['gaze.csv', 'images', 'maps']


def test_an_import_replaces_only_an_import(folder):
    run(CLEAN)
    with pytest.raises(FocusError, match=r'1/é.png.*--replace'):
        run('image,x,y\na,9,9\n')
    run('image,x,y\na,9,9\n', replace=True)
    assert [path.name for path in contents(folder / 'maps', '*.png')] == ['a.png']
    (folder / 'maps/notes.txt').write_text('mine')
    with pytest.raises(FocusError, match=r'notes\.txt'):
        run(CLEAN, replace=True)
    with pytest.raises(FocusError, match='overlaps the image folder'):
        run(CLEAN, 'images/maps')


def test_a_corrected_map_is_replaced_only_when_told(folder):
    run(CLEAN)
    imported = contents(folder / 'maps', '*.png')
    write_png('maps/0/a.png', np.full((100, 160), 9, np.uint8))
    corrected = contents(folder / 'maps')
    command = ['gaze', 'import', 'gaze.csv', '--images', 'images', '--out', 'maps', '--replace']
    assert main(command) == 1
    assert contents(folder / 'maps') == corrected
    assert main([*command, '--overwrite']) == 0
    assert contents(folder / 'maps', '*.png') == imported


def test_outputs_of_format_1_are_updated_but_not_those_of_other_commands(format1, capsys):
    def gaze(command):
        return main(['gaze', *command.split()])

    before = contents(format1 / 'recorded', '*.png')
    assert gaze('import export.csv --images images --out recorded --sigma 0.2') == 0
    after = contents(format1 / 'recorded', '*.png')
    assert after.keys() == before.keys() and after != before
    assert gaze('template centre --out template.png') == 0
    assert gaze('import export.csv --images images --out predicted') == 1
    assert gaze('template centre --out preview.png') == 1
    assert capsys.readouterr().err.count('--overwrite') == 2


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ('--sigma 15', 'fraction of the image'),
        ('--sigma 0', '--sigma needs a size above 0'),
        ('--sigma-degrees 1', '--distance-cm'),
        ('--screen 0x5', '--screen needs a size above 0'),
        ('--column reader=who', "No export has a column 'who'"),
        ('--column colour=x', '--column takes'),
        ('--format gazepoint', 'no header of the chosen format'),
    ],
)
def test_bad_options_are_named(folder, capsys, options, message):
    (folder / 'gaze.csv').write_text(CLEAN, 'utf-8')
    assert main(f'gaze import gaze.csv --images images --out maps {options}'.split()) == 1
    assert message in capsys.readouterr().err


def readings(shift):
    rng = np.random.default_rng(0)
    rows = []
    for index in range(6):
        write_png(f'images/k{index}.png', np.zeros((100, 160), np.uint8))
        targets = rng.uniform((30, 25), (110, 75), (3, 2)).repeat(4, axis=0)
        for reader in ('anna', 'ben', 'cem', 'dora'):
            seen = targets + rng.normal(0, 1.5, targets.shape) + shift(index, reader)
            rows += [(f'k{index}', reader, x, y) for x, y in seen]
    return pd.DataFrame(rows, columns=['image', 'reader', 'x', 'y']).to_csv(index=False)


@pytest.mark.parametrize(
    ('shift', 'expected'),
    [
        (lambda index, reader: 0, []),
        (
            lambda index, reader: (20 * (reader == 'ben'), 0),
            [('ben', '', 'displaced 12% right from')],
        ),
        (
            lambda index, reader: (0, -16 * ((index, reader) == (2, 'cem'))),
            [('cem', 'k2.png', 'displaced 16% up from')],
        ),
        (
            lambda index, reader: 200 * ((index, reader) == (1, 'dora')),
            [('dora', 'k1.png', '100% of the gaze is off')],
        ),
    ],
)
def test_a_displaced_reader_or_reading_is_doubted(shift, expected):
    found = doubts(run(readings(shift)))
    assert [doubt[:2] for doubt in found] == [doubt[:2] for doubt in expected]
    assert all(got[2].startswith(want[2]) for got, want in zip(found, expected, strict=True))


def test_agreement_is_the_correlation_of_two_readers():
    text = 'image,reader,x,y\na,anna,40,50\na,anna,120,50\na,ben,40,50\n'
    assert run(text).maps['0/a.png'].agreement == pytest.approx(math.sqrt(0.5), abs=0.02)


def test_the_report_is_self_contained_and_names_stay_text(folder):
    name = '<img src=x onerror=alert(1)>'
    write_png(f'images/{name}.png', np.zeros((100, 160), np.uint8))
    run(CLEAN + f'{name},<script>,5,5,100\n{name},<script>,500,5,100\na,ben,,,\n')
    page = (folder / 'maps/report.html').read_text('utf-8')
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    sources = [attributes['src'][:15] for _, attributes in tags if 'src' in attributes]
    assert sources == ['data:image/jpeg'] * 3
    assert not {'script', 'link'} & {tag for tag, _ in tags}
    for text in (html.escape(name), '1/unseen.png', 'Off the image', 'Invalid', '50% of the gaze'):
        assert text in page


def test_template(capsys):
    assert main(['gaze', 'template', 'knee', '--out', 'joint.png', '--size', '64']) == 0
    np.testing.assert_allclose(read_map('joint.png'), render_template('knee', 64), atol=1 / 255)
    assert main(['gaze', 'template', 'elbow', '--out', 'joint.png']) == 1
    assert 'Choose from knee' in capsys.readouterr().err


def test_a_painted_template_is_replaced_only_when_told(folder):
    command = ['gaze', 'template', 'centre', '--out', 'mine.png']
    assert main([*command, '--size', '32']) == main(command) == 0
    painted = np.rint(render_template('centre') * 255).astype(np.uint8)
    painted[5, 5] = 40
    write_png('mine.png', painted)
    assert main(command) == 1
    assert read_map('mine.png')[5, 5] > 0
    assert main([*command, '--overwrite']) == 0
    assert read_map('mine.png')[5, 5] == 0
