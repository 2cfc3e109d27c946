import os
import types

import mmcv
import numpy as np
import pytest
import torch
from mmengine.hooks import EarlyStoppingHook
from mmengine.logging import HistoryBuffer
from mmengine.registry import init_default_scope
from mmengine.runner import CheckpointLoader
from mmpretrain.registry import BATCH_AUGMENTS, METRICS, MODELS, TRANSFORMS
from PIL import Image
from safetensors.torch import save_file

from focus_plugin.apis.train import build_runner, train
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.compat import multimodal
from focus_plugin.errors import FocusError
from focus_plugin.models.stored import load_model
from tests import tiny


class Calls:
    """Pickles as a call."""

    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call[0], self.call[1:]


def test_a_checkpoint_with_code_is_refused_on_every_route(tmp_path, monkeypatch):
    monkeypatch.setenv('TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD', '1')
    marker, file = tmp_path / 'ran', tmp_path / 'bad.pth'
    for payload in (Calls(os.mkdir, str(marker)), Calls(getattr, HistoryBuffer, '__init__')):
        torch.save({'state_dict': {}, 'meta': payload}, file)
        with pytest.raises(FocusError, match=r'bad\.pth holds a Python object'):
            CheckpointLoader.load_checkpoint(str(file))
    torch.save({'meta': Calls(os.mkdir, str(marker))}, file)
    careless = {'careless://': lambda *_: torch.load(file, weights_only=False)}
    monkeypatch.setattr(CheckpointLoader, '_schemes', careless)
    with pytest.raises(Exception, match='Weights only'):
        CheckpointLoader.load_checkpoint('careless://bad.pth')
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
    train(tiny.config('simclr_focus_knee', knees, tmp_path, {'resume': True}))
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


def test_a_negative_hue_shift_wraps():
    image = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    hsv = np.array(Image.fromarray(image[..., ::-1]).convert('HSV'))
    hsv[..., 0] = (hsv[..., 0].astype(int) - 25) % 256
    expected = np.array(Image.frombytes('HSV', (8, 8), hsv.tobytes()).convert('RGB'))[..., ::-1]
    assert np.array_equal(mmcv.adjust_hue(image, -0.1, backend='pillow'), expected)


@pytest.mark.parametrize(
    'step',
    [
        dict(type='ColorJitter', brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1),
        dict(type='GaussianBlur', radius=1.5, prob=1.0),
    ],
)
def test_deep_and_grey_images_get_what_eight_bits_get(step):
    colour = mmcv.imresize(np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8), (48, 48))
    grey = colour[..., :1]

    def run(image):
        np.random.seed(1)
        out = TRANSFORMS.build(step)(dict(img=image))['img']
        assert (out.dtype, out.shape) == (image.dtype, image.shape)
        return out.astype(float)

    assert np.abs(run(colour.astype(np.float32)) - run(colour)).mean() < 2.5
    assert np.abs(run(colour.astype(np.uint16) * 257) / 257 - run(colour)).mean() < 2.5
    assert np.abs(run(grey.copy()) - run(grey.repeat(3, 2))).mean() < 2.5


def test_small_repairs():
    accuracy = METRICS.build(dict(type='Accuracy', topk=(1, 5)))
    result = dict(pred_score=torch.tensor([0.2, 0.8]), gt_label=torch.tensor([1]))
    assert accuracy.compute_metrics([result]) == {'top1': 100}
    assert BATCH_AUGMENTS.build(dict(type='CutMix', alpha=1)).alpha == 1.0
    for new_transformers in (True, False):
        stack = types.SimpleNamespace(
            WITH_MULTIMODAL=True, satisfy_requirement=lambda _, found=new_transformers: found
        )
        multimodal.apply(stack)
        assert stack.WITH_MULTIMODAL is not new_transformers


def test_runners_of_one_second_share_nothing(knees, tmp_path, monkeypatch):
    monkeypatch.setattr('time.time', lambda: 1e9)
    first, second = (build_runner(tiny.config('simclr_focus_knee', knees, tmp_path)) for _ in 'ab')
    assert first.message_hub is not second.message_hub and first.log_dir != second.log_dir


def test_early_stopping_remembers_across_a_resume(knees, tmp_path):
    def run(**more):
        runner = build_runner(tiny.config('simclr_focus_knee', knees, tmp_path, more))
        runner.register_hook(hook := EarlyStoppingHook('loss', rule='less'))
        hook.before_run = lambda runner: None  # it insists on a validation loop
        if not more:
            hook.wait_count, hook.best_score = 3, 0.25
        runner.train()
        return hook.wait_count, hook.best_score

    assert run() == run(resume=True) == (3, 0.25)


class Draws(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return np.random.rand()


def test_restarted_workers_do_not_replay():
    from mmengine.runner import Runner

    sampler = dict(type='DefaultSampler', shuffle=False)
    loader = dict(dataset=Draws(), sampler=sampler, batch_size=1, num_workers=2)
    loader = Runner.build_dataloader(loader, seed=0)
    assert len({draw for _ in range(2) for (draw,) in loader}) == 8


@pytest.mark.parametrize('backbone', [dict(type='VGG', depth=11), dict(type='AlexNet')])
def test_backbones_that_flatten_take_a_channels_last_batch(backbone):
    model = MODELS.build(dict(backbone, num_classes=3))
    model.eval()
    images = torch.randn(2, 3, 224, 224)
    with torch.no_grad():
        scores = model(images.contiguous(memory_format=torch.channels_last))
        torch.testing.assert_close(scores, model(images))
