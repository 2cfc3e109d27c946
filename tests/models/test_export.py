import json

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file, save_file

from focus_plugin.cli import main
from focus_plugin.evaluation.inference import load_batches
from focus_plugin.lineage import Lineage
from focus_plugin.models.backbones import load_backbone, pooled
from tests.study_support import PRETRAIN, save_untrained

STANDARD = {**PRETRAIN, 'model.backbone.base_channels': 64, 'model.backbone.stem_channels': 64}
STANDARD['LoadMedicalImage.channels'] = 1


def test_torchvision_and_timm_load_strictly_and_give_equal_features(tmp_path):
    model = save_untrained(tmp_path / 'model.pth', 'simclr_searched_knee', STANDARD)
    out = tmp_path / 'backbone.safetensors'
    assert main(['export', str(tmp_path / 'model.pth'), '--out', str(out)]) == 0
    about = json.loads(out.with_suffix('.json').read_text())
    assert (about['channel_order'], about['greyscale']) == ('RGB', True)
    assert about['preprocessing']['steps'][-1]['scale'] == 32

    bgr = torch.randint(256, (2, 3, 32, 32), dtype=torch.uint8)
    inputs = model.data_preprocessor(dict(inputs=[bgr], data_samples=None))['inputs']
    expected = model.backbone(inputs[0])[-1].mean((2, 3))
    from_torchvision = torchvision.models.get_model(about['architecture'])
    from_torchvision.fc = torch.nn.Identity()
    normalise = torchvision.transforms.Normalize(about['mean'], about['std'])
    for network in (from_torchvision, timm.create_model(about['architecture'], num_classes=0)):
        network.load_state_dict(load_file(out), strict=True)
        features = network.eval()(normalise(bgr.flip(1) / 255))
        torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-4)
    again = load_backbone(out)
    features = pooled(again.module.cpu()(again.preprocessing.normalise(bgr)))
    torch.testing.assert_close(features, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    'options', [PRETRAIN, {**STANDARD, 'model.backbone.strides': (1, 1, 2, 2)}]
)
def test_a_backbone_that_timm_would_run_differently_is_refused(tmp_path, capsys, options):
    save_untrained(tmp_path / 'model.pth', 'simclr_searched_knee', options)
    out = tmp_path / 'backbone.safetensors'
    assert main(['export', str(tmp_path / 'model.pth'), '--out', str(out)]) == 1
    assert 'has no equal in timm' in capsys.readouterr().err
    assert not out.exists()


VIT = {'model.backbone.model_name': 'test_vit', 'model.backbone.init_cfg': None}
VIT |= {'model.neck.in_channels': 64, 'model.neck.hid_channels': 8, 'FocusViews.scale': (48, 32)}


def export(checkpoint, *more):
    return main(['export', checkpoint, '--out', 'vit.safetensors', *more])


def test_a_transformer_keeps_its_features_size_and_lineage(knees, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lineage = Lineage.of_files(list(knees.glob('images/val/0/*')), 'pre-training')
    focus = dict(format=2, lineage=lineage.to_dict())
    model = save_untrained('vit.pth', 'simclr_focus_vit', VIT, focus=focus)
    assert export('vit.pth') == 0
    about = json.loads((tmp_path / 'vit.json').read_text())
    network = timm.create_model(about['architecture'], num_classes=0, **about['timm_options'])
    network.load_state_dict(load_file('vit.safetensors'))
    inputs = torch.randn(1, 3, 32, 48)
    tokens = model.backbone(inputs)[0].flatten(2).mT
    torch.testing.assert_close(network.eval().forward_features(inputs)[:, 1:], tokens)

    again = load_backbone('vit.safetensors')
    assert again.lineage.digests == lineage.digests != set()
    files = [next(knees.glob('images/val/0/*'))]
    (batch,) = load_batches(files, again.preprocessing, torch.device('cpu'), None)
    assert batch.images.shape[2:] == (32, 48)


def test_only_the_same_models_export_is_replaced(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save_untrained('vit.pth', 'simclr_focus_vit', VIT)
    save_untrained('other.pth', 'simclr_focus_vit', VIT, epoch=2)
    (tmp_path / 'vit.json').write_text('mine')
    assert export('vit.pth') == 1
    assert (tmp_path / 'vit.json').read_text() == 'mine'
    assert not (tmp_path / 'vit.safetensors').exists()
    assert export('vit.pth', '--overwrite') == export('vit.pth') == 0
    assert export('other.pth') == 1
    assert 'another model' in capsys.readouterr().err


def test_an_export_of_format_1_keeps_its_scaling_and_size(tmp_path):
    resize = dict(type='Resize', scale=[40, 24], keep_ratio=False, interpolation='area')
    steps = [dict(type='LoadMedicalImage', channels=1), resize]
    preprocessing = dict(steps=steps, mean=[1, 2, 3], std=[4, 5, 6], to_rgb=True)
    text = json.dumps(dict(format=1, architecture='test_resnet', preprocessing=preprocessing))
    weights = timm.create_model('test_resnet', num_classes=0).state_dict()
    save_file(weights, tmp_path / 'old.safetensors', {'format': 'pt', 'focus_plugin': text})
    backbone = load_backbone(tmp_path / 'old.safetensors')
    loader, resize = backbone.preprocessing.pipeline
    assert (loader['scaling'], resize['scale']) == ('legacy', (40, 24))
    assert backbone.preprocessing.mean == [1, 2, 3]
    assert backbone.lineage.unchecked
