import csv
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose

from focus_plugin.apis.predict import class_probabilities
from focus_plugin.cli import main
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.classifier import Classifier
from focus_plugin.evaluation.inference import load_batches
from focus_plugin.images import write_png
from focus_plugin.models.backbones import load_backbone, pooled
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


def probabilities(*paths):
    return class_probabilities('m.pth', paths)[1]


def features_of(path, size=None):
    backbone, cpu = load_backbone('m.pth', size=size), torch.device('cpu')
    (batch,) = load_batches([path], backbone.preprocessing, cpu, None)
    return pooled(backbone.module.cpu()(batch.inputs(cpu)))


def predict(checkpoint, *more, folder='images', out='out.csv'):
    return main(['predict', checkpoint, folder, '--out', out, *more])


def table(path='out.csv'):
    with open(path, encoding='utf-8-sig', newline='') as file:
        return list(csv.reader(file))


def test_rows_hold_the_models_probabilities_and_no_formula(images):
    model = save_untrained('m.pth', 'finetune_knee', FINETUNE, dataset_meta=dict(classes=CLASSES))
    assert predict('m.pth') == 0
    header, *rows = table()
    assert header == ['image', 'class', *(f'probability_{name}' for name in CLASSES)]
    assert [row[0] for row in rows] == ["'=SUM(1;2).png", *NAMES[1:]]
    with torch.no_grad():
        samples = model.test_step(dict(inputs=torch.tensor(images)[:, None].expand(-1, 3, -1, -1)))
    for row, sample in zip(rows, samples, strict=True):
        assert [float(v) for v in row[2:]] == pytest.approx(sample.pred_score.tolist(), abs=1e-5)
        assert row[1] == ["'=none", *CLASSES[1:]][sample.pred_label]


def test_only_the_same_models_unedited_table_is_replaced(images, tmp_path, capsys):
    out = tmp_path / 'out.csv'

    def refused(checkpoint, *more):
        before = out.read_bytes()
        assert predict(checkpoint, *more) == 1
        assert out.read_bytes() == before
        return capsys.readouterr().err

    save_untrained('m.pth', 'finetune_knee', FINETUNE)
    save_untrained('other.pth', 'finetune_knee', FINETUNE, epoch=2)
    save_untrained('pre.pth', 'simclr_searched_knee', PRETRAIN)
    out.write_text('image,label\n')
    assert 'did not write' in refused('m.pth')
    assert 'pre.pth is not a classifier' in refused('pre.pth', '--overwrite')
    assert predict('m.pth', '--overwrite') == predict('m.pth') == 0
    assert 'another model' in refused('other.pth')
    (tmp_path / 'images/empty.png').touch()
    assert 'empty.png' in refused('m.pth')


@pytest.mark.parametrize(
    ('head', 'thresholds', 'expected'),
    [
        ('LinearClsHead', {}, 'a'),
        ('LinearClsHead', dict(b=0.1), 'b'),
        ('LinearClsHead', dict(a=0.9), 'b'),
        ('MultiLabelLinearClsHead', {}, 'a'),
        ('MultiLabelLinearClsHead', dict(a=0.7, b=0.2), 'a|b'),
        ('MultiLabelLinearClsHead', dict(a=0.8, b=0.3), 'No Finding'),
    ],
)
def test_two_classes_and_findings_are_decided_by_thresholds(images, head, thresholds, expected):
    options = FINETUNE | {'model.head.type': head, 'model.head.num_classes': 2}
    meta = dict(dataset_meta=dict(classes='ab'), focus=dict(format=2, thresholds=thresholds))
    save_untrained('m.pth', 'finetune_knee', options, **meta)
    checkpoint = torch.load('m.pth')
    checkpoint['state_dict']['head.fc.weight'].zero_()
    checkpoint['state_dict']['head.fc.bias'] = torch.tensor([1.0, -1.0])
    torch.save(checkpoint, 'm.pth')
    assert predict('m.pth') == 0
    _, decision, *found = table()[1]
    assert decision == expected
    odds = np.exp([1, -1] if head.startswith('Multi') else [2, -2])
    assert [float(value) for value in found] == pytest.approx(odds / (1 + odds), abs=1e-5)


def test_images_of_several_shapes_are_padded_as_the_model_pads_them(images):
    write_png('wide.png', images[0][:12])
    pipeline = [dict(type='LoadMedicalImage'), dict(type='PackInputs')]
    options = {'test_dataloader.dataset.pipeline': pipeline}
    options['data_preprocessor.pad_size_divisor'] = 40
    model = save_untrained('m.pth', 'finetune_knee', FINETUNE | options)
    paths = ['wide.png', f'images/{NAMES[0]}', 'wide.png']
    for path, found in zip(paths, probabilities(*paths), strict=True):
        inputs = Compose(pipeline)(dict(img_path=path))['inputs']
        with torch.no_grad():
            (sample,) = model.test_step(dict(inputs=[inputs]))
        assert found == pytest.approx(sample.pred_score, abs=1e-5)


def test_a_classifier_of_format_1_predicts_and_scales_as_it_did(format1):
    before = table('grades.csv')
    assert predict('classifier/epoch_1.pth', folder='images/test', out='grades.csv') == 0
    for old, new in zip(before[1:], table('grades.csv')[1:], strict=True):
        assert old[:2] == new[:2]
        assert np.float32(new[2:]) == pytest.approx(np.float32(old[2:]), abs=1e-5)

    image = np.random.default_rng(0).integers(500, size=(32, 32), dtype=np.uint16)
    image[0, :2] = 0, 65535  # A hot pixel, which decided the scale.
    write_png('hot.png', image)
    write_png('scaled.png', np.rint(image / 257).astype(np.uint8))
    preprocessing = Classifier('classifier/epoch_1.pth').preprocessing
    (batch,) = load_batches(['hot.png', 'scaled.png'], preprocessing, torch.device('cpu'), None)
    assert torch.equal(*batch.images)


UPSTREAM_LOADERS = [{}, dict(color_type='unchanged', to_float32=True), dict(color_type='grayscale')]


def upstream_classifier(settings):
    """Save a classifier that uses the upstream loader. Returns its model and its options."""
    pipeline = [dict(type='LoadImageFromFile', **settings), dict(type='Resize', scale=(32, 32))]
    grey = {'ResNet.in_channels': 1, 'data_preprocessor': dict(_delete_=True, mean=[9], std=[99])}
    options = {'test_dataloader.dataset.pipeline': [*pipeline, dict(type='PackInputs')]}
    options |= FINETUNE | (grey if settings else {})
    return save_untrained('m.pth', 'finetune_knee', options), options


@pytest.mark.parametrize('settings', UPSTREAM_LOADERS)
def test_high_bit_depths_are_read_as_the_upstream_loader_read_them_in_training(images, settings):
    write_png('deep/a.png', images[0].astype(np.uint16) * 16)  # 12 bits in 16, as scanners save
    model, options = upstream_classifier(settings)
    sample = Compose(options['test_dataloader.dataset.pipeline'])(dict(img_path='deep/a.png'))
    with torch.no_grad():
        inputs = model.data_preprocessor(dict(inputs=sample['inputs'][None]))['inputs']
        features = model.extract_feat(inputs)[-1]
        expected = model(inputs, mode='predict')[0].pred_score
    assert probabilities('deep/a.png')[0] == pytest.approx(expected, abs=1e-5)
    for size in (None, 32):
        torch.testing.assert_close(features_of('deep/a.png', size), features, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize('settings', UPSTREAM_LOADERS)
def test_dicom_stands_in_for_other_formats_unless_training_used_raw_intensities(images, settings):
    image = images[0].copy()
    image[0, :2] = 0, 255
    write_png('a.png', image)
    write_dicom(Path('a.dcm'), image)
    upstream_classifier(settings)
    if settings.get('color_type') == 'unchanged':
        with pytest.raises(FocusError, match=r'a\.dcm cannot be read by LoadImageFromFile'):
            probabilities('a.dcm')
    else:
        png, dicom = probabilities('a.png', 'a.dcm')
        assert dicom == pytest.approx(png, abs=1e-5)


def test_a_backbone_normalises_as_its_pre_training_pipeline_did(images):
    normalise = dict(type='Normalize', mean=[100] * 3, std=[50] * 3)
    view = [dict(type='RandomResizedCrop', scale=32), normalise]
    views = dict(type='MultiView', num_views=2, transforms=[view])
    options = {
        'train_dataloader.dataset.pipeline': [dict(type='LoadImageFromFile'), views],
        'data_preprocessor': dict(_delete_=True, type='SelfSupDataPreprocessor'),
    }
    model = save_untrained('m.pth', 'simclr_searched_knee', PRETRAIN | options)
    inputs = ((torch.tensor(images[0]).float() - 100) / 50).expand(1, 3, -1, -1)
    expected = model.backbone(inputs)[-1].mean((2, 3))
    torch.testing.assert_close(features_of(f'images/{NAMES[0]}'), expected, rtol=1e-4, atol=1e-4)
