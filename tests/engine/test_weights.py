import os

import numpy as np
import pytest
import torch
from mmengine.logging import HistoryBuffer
from mmengine.registry import init_default_scope
from mmengine.runner import CheckpointLoader
from mmpretrain.registry import MODELS
from safetensors.torch import save_file

from focus_plugin.apis.train import train
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.engine.weights import safe_loading
from focus_plugin.errors import FocusError
from focus_plugin.models.stored import load_model
from tests import tiny


class Calls:
    """Pickles as a call."""

    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


def load(name):
    with safe_loading(lambda *_: None):
        return CheckpointLoader.load_checkpoint(name)


def test_a_checkpoint_with_code_is_refused_on_every_route(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    marker, file = tmp_path / 'ran', tmp_path / 'bad.pth'
    for payload in (Calls(os.mkdir, str(marker)), Calls(getattr, HistoryBuffer, '__init__')):
        torch.save({'state_dict': {}, 'meta': payload}, file)
        with pytest.raises(FocusError, match=r'bad\.pth holds a Python object'):
            load(str(file))
    torch.save({'meta': Calls(os.mkdir, str(marker))}, file)
    careless = {'careless://': lambda *_: torch.load(file, weights_only=False)}
    monkeypatch.setattr(CheckpointLoader, '_schemes', careless)
    with pytest.raises(Exception, match='Weights only'):
        load('careless://bad.pth')
    assert not marker.exists()


def test_a_stored_config_is_never_run(knees, tmp_path):
    train(tiny.config('simclr_focus_knee', knees, tmp_path, {'train_cfg.max_epochs': 1}))
    file, marker = tmp_path / 'epoch_1.pth', str(tmp_path / 'ran')
    checkpoint = read_checkpoint(file)
    assert tiny.same(load_model(file)[0].state_dict(), checkpoint['state_dict'])
    checkpoint['meta']['config'] = f'open({marker!r}, "w")'
    for text in (
        f'model = open({marker!r}, "w")',
        f'model = dict(type="os.mkdir", path={marker!r})',
    ):
        checkpoint['meta']['cfg'] = text
        torch.save(checkpoint, file)
        with pytest.raises(FocusError, match=r'epoch_1\.pth'):
            load_model(file)
    train(
        tiny.config('simclr_focus_knee', knees, tmp_path, {'resume': True, 'allow_changes': True})
    )
    assert (tmp_path / 'epoch_2.pth').exists() and not os.path.exists(marker)


@pytest.mark.parametrize('content', [b'', b'PK\x03\x04 cut short', b'<html>'])
def test_a_damaged_checkpoint_is_named(content, tmp_path):
    (tmp_path / 'a.pth').write_bytes(content)
    with pytest.raises(FocusError, match=r'a\.pth is damaged'):
        read_checkpoint(tmp_path / 'a.pth')


def resnet(depth=18, **init):
    init_default_scope('mmpretrain')
    init_cfg = dict(type='Pretrained', **init) if init else None
    model = MODELS.build(dict(type='ResNet', depth=depth, base_channels=8, init_cfg=init_cfg))
    with safe_loading(lambda *_: None):
        model.init_weights()
    return model


def test_pretrained_weights_load_or_raise(tmp_path):
    weights = resnet().state_dict()
    whole, bare = str(tmp_path / 'whole.pth'), str(tmp_path / 'bare.safetensors')
    torch.save({'state_dict': {f'backbone.{k}': v for k, v in weights.items()}}, whole)
    save_file(weights, bare)
    for init in (
        dict(checkpoint=whole),
        dict(checkpoint=whole, prefix='backbone.'),
        dict(checkpoint=bare),
    ):
        assert tiny.same(resnet(**init).state_dict(), weights)
    with pytest.raises(FocusError, match='none of its weights'):
        resnet(checkpoint=bare, prefix='backbone.')
    with pytest.raises(FocusError, match='only 63 of 111'):
        resnet(34, checkpoint=whole)


def test_every_route_of_a_run_refuses_code(knees, tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    marker, file = tmp_path / 'ran', str(tmp_path / 'bad.pth')
    torch.save({'state_dict': {}, 'meta': Calls(os.mkdir, str(marker))}, file)
    start = {'model.backbone.init_cfg': dict(type='Pretrained', checkpoint=file)}
    for route in ({'load_from': file}, {'load_from': file, 'resume': True}, start):
        with pytest.raises(FocusError, match='holds a Python object'):
            train(tiny.config('simclr_focus_knee', knees, tmp_path / 'run', route))
    assert not marker.exists()


def test_loading_keeps_what_the_user_has_allowed(tmp_path):
    torch.save({'a': np.ones(2)}, tmp_path / 'a.pth')
    with torch.serialization.safe_globals([np.ndarray]):
        read_checkpoint(tmp_path / 'a.pth')
        assert np.ndarray in torch.serialization.get_safe_globals()
