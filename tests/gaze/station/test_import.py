"""From readings to maps and grades."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from focus_plugin.cli import main
from focus_plugin.datasets.index import load_index
from focus_plugin.gaze.manifest import describe_guidance
from focus_plugin.gaze.maps import read_map
from focus_plugin.images import read_image, resize, write_png
from tests.gaze.station.support import planned

Y, X = np.mgrid[:40, :60] + 0.5


def click(x, y):
    return dict(tool='click', points=[[x / 60, y / 40]])


def run_import(*paths, images='images', out='maps'):
    return main(
        ['gaze', 'import', *map(str, paths or ['readings']), '--images', images, '--out', out]
    )


def test_each_tool_gives_its_shape_and_readers_count_equally(images, start, save):
    anna, ben = start('--grades'), start(reader='ben')
    save(anna, 0, [click(15, 10)])
    save(ben, 0, [click(45, 30)])
    save(anna, 1, [dict(tool='box', points=[[0.5, 0.75], [0.1, 0.25]])])
    save(anna, 2, [dict(tool='brush', points=[[0, 0], [0.5, 0.5], [0.9, 0.5]], radius=0.1)])
    save(anna, 3, status='nothing')
    save(anna, 4, status='skipped')
    assert run_import() == 0
    names = planned('readings')
    assert len(list(Path('maps').rglob('*.png'))) == 3
    clicks, box, brush = (read_map(Path('maps', name)) for name in names[:3])
    blobs = sum(
        np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * 1.6**2)) for x, y in [(15, 10), (45, 30)]
    )
    assert np.abs(clicks - blobs / blobs.max()).max() < 0.03
    assert np.array_equal(box, (X > 6) & (X < 30) & (Y > 10) & (Y < 30))
    path = np.vstack([np.linspace((0, 0), (30, 20), 200), np.linspace((30, 20), (54, 20), 200)])
    distance = np.hypot(X[..., None] - path[:, 0], Y[..., None] - path[:, 1]).min(axis=2)
    assert brush[distance < 3.2].min() == 1 and brush[distance > 5].max() == 0
    assert describe_guidance('maps') == 'mouse marks'
    assert not Path('maps/grades.csv').exists()

    # Any way to name the same readings gives the same maps.
    files = sorted(Path('readings').glob('*/*.json'))
    assert run_import(*Path('readings').glob('[!.]*'), *files[:2], out='again') == 0
    assert run_import(*files, images='images/train', out='split') == 0
    for folder, name in [('again', names[0]), ('split', names[0].removeprefix('train/'))]:
        assert np.array_equal(read_map(Path(folder, name)), clicks)


def test_resized_copies_will_do_but_not_another_shape(images, start, save, capsys):
    save(start(), 0, [click(15, 10)], ['mild'])
    file = shutil.copytree(images, Path('copies')) / planned('readings')[0]
    write_png(file, resize(read_image(file), 20, 30))
    assert run_import(images='copies') == 0
    write_png(file, resize(read_image(file), 30, 20))
    assert run_import(images='copies') == 1
    assert 'has another shape' in capsys.readouterr().err
    assert run_import('copies') == 1
    assert 'holds no readings' in capsys.readouterr().err


def test_grades_become_a_label_table_with_the_readers_agreement(images, start, save, capsys):
    given = {'=1+1': '00123321', '<b>ben</b>': '01122320', 'cy': '1'}
    for reader, grades in given.items():
        app = start('--grades', *'0123', reader=reader)
        for number, grade in enumerate(grades):
            save(app, number, [click(20, 20)], [grade])
    assert run_import() == 0
    names, (first, second, _) = planned('readings'), map(list, given.values())
    index = load_index('images', ann_file=Path('maps/grades.csv').absolute())
    train = index.split('train')
    labels = {path: train.classes[k] for path, k in zip(train.paths, train.labels, strict=True)}
    assert labels == {name: a for name, a, b in zip(names, first, second, strict=True) if a == b}
    table = pd.read_csv('maps/grades.csv', dtype=str, index_col='image')
    assert table.loc[names, 'reader =1+1'].tolist() == first

    plain, weighted = (cohen_kappa_score(first, second, weights=w) for w in (None, 'quadratic'))
    assert f'62% of 8 alike, kappa {plain:.2f}' in capsys.readouterr().out
    report = Path('maps/report.html').read_text()
    assert f'>{weighted:.2f}<' in report and 'tied on 3' in report and '<b>' not in report


def test_findings_come_out_as_findings_even_with_no_marks(images, start, save):
    files = sorted(path.relative_to(images) for path in images.glob('train/*/*'))
    rows = [f'{file},{number % 2},{number // 4}' for number, file in enumerate(files)]
    (images / 'labels.csv').write_text('\n'.join(['image,Edema,Mass', *rows]))
    app, chosen = start(), [['Edema', 'Mass'], [], ['Mass']]
    for number, findings in enumerate(chosen):
        save(app, number, grades=findings, status='nothing')
    assert run_import() == 0
    train = load_index('images', ann_file=Path('maps/grades.csv').absolute()).split('train')
    labels = dict(zip(train.paths, train.labels.tolist(), strict=True))
    assert labels == dict(zip(planned('readings'), [[1, 1], [0, 0], [0, 1]], strict=False))


def test_different_scales_are_not_mixed(images, start, save, capsys):
    save(start(), 0, [click(20, 20)], ['mild'])
    save(start('--grades', 'a', 'b', reader='ben', out='other'), 0, [click(20, 20)], ['a'])
    assert run_import('readings', 'other') == 1
    assert 'different scales' in capsys.readouterr().err
    assert not Path('maps').exists()


@pytest.mark.parametrize('with_click', [False, True])
def test_a_reading_of_format_1_opens(images, with_click):
    """Written out, so that a change to the format cannot go unnoticed."""
    count, image = 60, 'train/mild/train0_0.png'
    samples = dict(time_ms=[10 * i for i in range(count)], x=[0.25] * 20 + [None] * 20 + [0.8] * 20)
    samples |= dict(y=[0.5] * count, valid=[1] * 20 + [0] * 20 + [1] * 20)
    samples |= dict(on_image=[1] * 20 + [0] * 40)
    reading = dict(focus_reading=1, id='a', reader='anna', image=image, file_key='', size=[40, 60])
    reading |= dict(status='read', classes=[], multi_label=False, grades=[], seconds=1, saved='')
    reading |= dict(marks=[click(45, 10)] * with_click, visits=[dict(id='a', samples=samples)])
    Path('one.json').write_text(json.dumps(reading, indent=1))
    assert run_import('one.json') == 0
    heat = read_map(Path('maps', image))
    assert heat[19:21, 14:16].min() > 0.1 and heat[20, 48] == 0
    assert (heat[10, 45] > 0.1) == with_click
    assert describe_guidance('maps') == 'recorded gaze' + ' and mouse marks' * with_click
