import json

import pytest
import timm
import torch
import torchvision
from safetensors.torch import load_file

from focus_plugin.cli import main
from focus_plugin.models.encoder import load_encoder
from tests.study_support import PRETRAIN, save_untrained

STANDARD = {**PRETRAIN, 'model.backbone.base_channels': 64, 'model.backbone.stem_channels': 64}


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
    again = load_encoder(out)(bgr.permute(0, 2, 3, 1))
    torch.testing.assert_close(again, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    'options', [PRETRAIN, {**STANDARD, 'model.backbone.strides': (1, 1, 2, 2)}]
)
def test_a_backbone_that_timm_would_run_differently_is_refused(tmp_path, capsys, options):
    save_untrained(tmp_path / 'model.pth', 'simclr_searched_knee', options)
    out = tmp_path / 'backbone.safetensors'
    assert main(['export', str(tmp_path / 'model.pth'), '--out', str(out)]) == 1
    assert 'has no equal in timm' in capsys.readouterr().err
    assert not out.exists()
