import csv

import numpy as np
import pytest
import torch

from focus_plugin.cli import main
from focus_plugin.images import write_png
from tests.study_support import FINETUNE, PRETRAIN, save_untrained

CLASSES = ['=none', 'b', 'c', 'd', 'é']
NAMES = ['=SUM(1;2).png', 'a,"b".png', 'deep/膝.png']


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    for name, image in zip(NAMES, pixels, strict=True):
        write_png(f'images/{name}', image)
    return pixels


def test_rows_hold_the_models_probabilities_and_no_formula(images):
    model = save_untrained('m.pth', 'finetune_knee', FINETUNE, dataset_meta=dict(classes=CLASSES))
    assert main(['predict', 'm.pth', 'images', '--out', 'out.csv']) == 0
    with open('out.csv', encoding='utf-8-sig', newline='') as file:
        header, *rows = csv.reader(file)
    assert header == ['image', 'class', *(f'probability_{name}' for name in CLASSES)]
    assert [row[0] for row in rows] == ["'=SUM(1;2).png", *NAMES[1:]]
    with torch.no_grad():
        samples = model.test_step(dict(inputs=torch.tensor(images)[:, None].expand(-1, 3, -1, -1)))
    for row, sample in zip(rows, samples, strict=True):
        assert [float(v) for v in row[2:]] == pytest.approx(sample.pred_score.tolist(), abs=1e-5)
        assert row[1] == ["'=none", *CLASSES[1:]][sample.pred_label]


def test_a_failure_keeps_the_earlier_table(images, tmp_path, capsys):
    (tmp_path / 'out.csv').write_text('earlier')
    save_untrained('pre.pth', 'simclr_searched_knee', PRETRAIN)
    assert main(['predict', 'pre.pth', 'images', '--out', 'out.csv']) == 1
    assert 'pre.pth is not a classifier' in capsys.readouterr().err
    save_untrained('m.pth', 'finetune_knee', FINETUNE)
    (tmp_path / 'images/empty.png').touch()
    assert main(['predict', 'm.pth', 'images', '--out', 'out.csv']) == 1
    assert 'empty.png' in capsys.readouterr().err
    assert (tmp_path / 'out.csv').read_text() == 'earlier'
