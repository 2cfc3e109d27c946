import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose

from focus_plugin.apis.predict import class_probabilities
from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.inference import image_batches
from focus_plugin.images import write_png
from focus_plugin.models.encoder import load_encoder
from tests.dicoms import write_dicom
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


STOCK_LOADERS = [{}, dict(color_type='unchanged', to_float32=True), dict(color_type='grayscale')]


def stock_classifier(settings):
    """A checkpoint whose test pipeline starts with the stock loader, its model, and the steps."""
    steps = [dict(type='LoadImageFromFile', **settings), dict(type='Resize', scale=(32, 32))]
    grey = {'ResNet.in_channels': 1, 'data_preprocessor': dict(_delete_=True, mean=[9], std=[99])}
    options = {'test_dataloader.dataset.pipeline': [*steps, dict(type='PackInputs')]}
    options |= FINETUNE | (grey if settings else {})
    return save_untrained('m.pth', 'finetune_knee', options), options


@pytest.mark.parametrize('settings', STOCK_LOADERS)
def test_deep_pictures_are_read_as_the_stock_loader_read_them_in_training(images, settings):
    write_png('deep/a.png', images[0].astype(np.uint16) * 16)  # 12 bits in 16, as scanners save
    model, options = stock_classifier(settings)
    sample = Compose(options['test_dataloader.dataset.pipeline'])(dict(img_path='deep/a.png'))
    with torch.no_grad():
        inputs = model.data_preprocessor(dict(inputs=sample['inputs'][None]))['inputs']
        features = model.extract_feat(inputs)[-1]
        expected = model(inputs, mode='predict')[0].pred_score
    assert class_probabilities('m.pth', ['deep/a.png'])[1][0] == pytest.approx(expected, abs=1e-5)
    for size in (None, 32):
        encoder = load_encoder('m.pth', size=size)
        (batch,) = image_batches(['deep/a.png'], encoder.preprocessing.steps, features.device, '')
        torch.testing.assert_close(encoder(batch), features, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('settings', STOCK_LOADERS)
def test_dicom_stands_in_for_pictures_unless_training_used_raw_levels(images, settings):
    image = images[0].copy()
    image[0, :2] = 0, 255
    write_png('a.png', image)
    write_dicom(Path('a.dcm'), image)
    stock_classifier(settings)
    if settings.get('color_type') == 'unchanged':
        with pytest.raises(FocusError, match=r'a\.dcm cannot be read by LoadImageFromFile'):
            class_probabilities('m.pth', ['a.dcm'])
    else:
        picture, dicom = class_probabilities('m.pth', ['a.png', 'a.dcm'])[1]
        assert dicom == pytest.approx(picture, abs=1e-5)


def test_an_encoder_normalises_as_its_pre_training_pipeline_did(images):
    normalise = dict(type='Normalize', mean=[100] * 3, std=[50] * 3)
    view = [dict(type='RandomResizedCrop', scale=32), normalise]
    views = dict(type='MultiView', num_views=2, transforms=[view])
    options = {
        'train_dataloader.dataset.pipeline': [dict(type='LoadImageFromFile'), views],
        'data_preprocessor': dict(_delete_=True, type='SelfSupDataPreprocessor'),
    }
    model = save_untrained('m.pth', 'simclr_searched_knee', PRETRAIN | options)
    encoder = load_encoder('m.pth')
    steps = encoder.preprocessing.steps
    (batch,) = image_batches([f'images/{NAMES[0]}'], steps, torch.device('cpu'), '')
    inputs = ((torch.tensor(images[0]).float() - 100) / 50).expand(1, 3, -1, -1)
    expected = model.backbone(inputs)[-1].mean((2, 3))
    torch.testing.assert_close(encoder.cpu()(batch), expected, rtol=1e-4, atol=1e-4)
