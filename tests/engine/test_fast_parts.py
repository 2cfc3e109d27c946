import copy
import platform
import re
from pathlib import Path

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.logging import MessageHub
from mmengine.model import ExponentialMovingAverage
from mmpretrain.engine import LARS
from mmpretrain.models import ResNet
from mmpretrain.models.utils import CosineEMA

from focus_plugin.apis.train import build_runner, train
from focus_plugin.engine.optim import auto_amp
from focus_plugin.engine.optim.lars import FusedLARS
from focus_plugin.engine.speed.momentum import FusedUpdate
from tests import tiny


@pytest.mark.parametrize(
    'settings', [{}, dict(momentum=0.9, dampening=0.2), dict(momentum=0.9, nesterov=True)]
)
def test_fused_lars_takes_the_upstream_steps(settings):
    torch.manual_seed(0)
    start = [
        torch.randn(4, 3, 2, 2),
        torch.zeros(5),
        torch.randn(7),
        torch.randn(3),
        torch.randn(2),
    ]
    grads = [[torch.randn_like(p) * (i != 3) for i, p in enumerate(start[:4])] for _ in range(4)]
    ends = []
    for kind in (LARS, FusedLARS):
        params = copy.deepcopy(start)
        groups = [{'params': [p]} for p in params]
        groups[2].update(lars_exclude=True, weight_decay=0, lr=0.1)
        optimizer = kind(groups, lr=2.0, weight_decay=0.01, eta=0.02, **settings)
        for step in grads:
            for param, grad in zip(params, step, strict=False):
                param.grad = grad.clone()
            optimizer.step()
        ends.append((params, optimizer.state_dict()['state']))
    torch.testing.assert_close(*ends)


@pytest.mark.parametrize('kind', [CosineEMA, ExponentialMovingAverage])
def test_fused_momentum_update_is_the_upstream_one(kind):
    torch.manual_seed(0)
    MessageHub.get_instance('momentum').update_info('max_iters', 6)
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    upstream, fused = kind(model, momentum=0.3), kind(model, momentum=0.3)
    update = FusedUpdate(fused, max_iters=6)
    for _ in range(5):
        model(torch.randn(8, 3))
        for weight in model.parameters():
            weight.data.normal_()
        upstream.update_parameters(model)
        update(model)
        torch.testing.assert_close(fused.state_dict(), upstream.state_dict())


# Wide enough to be laid out channels-last on a CPU.
WIDE = {'ResNet.base_channels': 16, 'ResNet.stem_channels': 16, 'model.neck.in_channels': 128}


def losses(runner):
    return runner.message_hub.get_scalar('train/loss').data[0].tolist()


def train_in_float64(cfg):
    """So small a model amplifies float32's rounding until two right runs differ."""
    runner = build_runner(cfg)
    runner.model.double().data_preprocessor.register_forward_hook(
        lambda _, __, data: {**data, 'inputs': [view.double() for view in data['inputs']]}
    )
    runner.train()
    return runner


@pytest.mark.parametrize('method', ['byol', 'mocov2'])
def test_fast_run_gives_the_upstream_numbers_and_keys(method, knees, tmp_path):
    name = f'{method}_focus_knee'
    upstream_cfg = tiny.config(
        name, knees, tmp_path / 'upstream', {'default_hooks.fast': None, **WIDE}
    )
    upstream_cfg.optim_wrapper.type = 'OptimWrapper'
    del upstream_cfg.optim_wrapper['dtype']
    if method == 'byol':
        upstream_cfg.optim_wrapper.optimizer.type = 'LARS'
    upstream = train_in_float64(upstream_cfg)
    fast = train_in_float64(tiny.config(name, knees, tmp_path / 'fast', WIDE))
    assert not fast.model.backbone.conv1.weight.is_contiguous()
    assert losses(fast) == pytest.approx(losses(upstream), abs=1e-5)
    assert len(losses(fast)) == 10
    both = [tiny.weights(tmp_path / folder / 'epoch_2.pth') for folder in ('upstream', 'fast')]
    torch.testing.assert_close(*both, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize('channels', [1, 3])
def test_the_model_sees_the_same_views_from_the_device(channels, knees, tmp_path):
    seen = {}
    for on_device in (False, True):
        more = {'FastTrainingHook.device_views': on_device, 'LoadMedicalImage.channels': channels}
        runner = build_runner(
            tiny.config('simclr_focus_knee', knees, tmp_path / str(on_device), more)
        )
        batches = seen[on_device] = []
        runner.model.backbone.register_forward_pre_hook(lambda _, x, b=batches: b.append(x[0]))
        runner.train()
    assert 'rendered on the device' in tiny.log_of(tmp_path / 'True')
    grey_levels = (torch.cat(seen[True]) - torch.cat(seen[False])).abs() * 58
    assert 0 < grey_levels.mean() < 0.4 and grey_levels.max() < 8  # OpenCV 4 rounds to 1/32 px


def test_bfloat16_and_channels_last_stay_near_float32(knees, tmp_path):
    plain = {'train_cfg.max_epochs': 1, **WIDE, 'optim_wrapper.channels_last': False}
    exact = train(tiny.config('byol_focus_knee', knees, tmp_path / 'exact', plain))
    mixed = {'optim_wrapper.dtype': 'bfloat16', 'train_cfg.max_epochs': 1, **WIDE}
    mixed = train(tiny.config('byol_focus_knee', knees, tmp_path / 'mixed', mixed))
    assert mixed.model.backbone.conv1.weight.is_contiguous(memory_format=torch.channels_last)
    assert 0 < abs(losses(mixed)[0] - losses(exact)[0]) < 0.08  # of a range of -4 to 4


def test_compiled_run_gives_the_same_numbers_and_a_failed_compile_falls_back(knees, tmp_path):
    compiled_graphs = []

    @torch._dynamo.register_backend
    def counting(graph, inputs):
        compiled_graphs.append(graph)
        return graph.forward

    @torch._dynamo.register_backend
    def broken(graph, inputs):
        raise RuntimeError('no C compiler')

    ends = []
    for backend in (None, 'counting', 'broken'):
        torch._dynamo.reset()
        more = {'FastTrainingHook.compile': backend and dict(backend=backend)}
        train(tiny.config('simclr_focus_knee', knees, tmp_path / str(backend), more))
        ends.append(tiny.weights(tmp_path / str(backend) / 'epoch_2.pth'))
    assert len(compiled_graphs) == 1
    assert tiny.same(ends[0], ends[1]) and tiny.same(ends[0], ends[2])
    assert re.search('Compiling failed', tiny.log_of(tmp_path / 'broken'))


def test_activation_checkpointing_gives_the_same_weights(knees, tmp_path):
    ends = []
    for with_cp in (False, True):
        cfg = tiny.config(
            'byol_focus_knee', knees, tmp_path / str(with_cp), {'ResNet.with_cp': with_cp}
        )
        ends.append(dict(train(cfg).model.named_parameters()))
    torch.testing.assert_close(*ends)


@pytest.mark.parametrize('dtype', ['float32', 'bfloat16'])
def test_a_narrow_strided_projection_keeps_the_plain_layout_on_a_cpu(dtype, monkeypatch):
    monkeypatch.setattr(auto_amp, 'get_device', lambda: 'cpu')
    for width, channels_last in ((4, False), (16, True)):
        model = ResNet(18, stem_channels=width, base_channels=width)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        auto_amp.AutoAmpOptimWrapper(dtype, optimizer=optimizer).initialize_count_status(
            model, 0, 1
        )
        assert model.conv1.weight.is_contiguous() != channels_last


def resident_mib():
    return int(re.search(r'VmRSS:\s+(\d+)', Path('/proc/self/status').read_text())[1]) / 1024


def keeps_freed_memory():
    block = torch.ones(2**28, dtype=torch.uint8)
    held = resident_mib()
    del block
    return held - resident_mib() < 128


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is tuned')
@pytest.mark.parametrize('keep', [True, False])
def test_freed_memory_is_kept_for_training_steps_only(keep, knees, tmp_path):
    seen = []

    class Watch(Hook):
        def after_train_iter(self, runner, batch_idx, **_):
            if batch_idx == 0:
                seen.append(keeps_freed_memory())

        after_val_iter = after_train_iter

    more = {'FastTrainingHook.keep_memory': keep, 'model.backbone.init_cfg': None}
    more |= {'train_cfg.val_interval': 1}
    runner = build_runner(tiny.config('finetune_knee', knees, tmp_path, more))
    runner.register_hook(Watch(), 'LOW')
    runner.train()
    assert seen == [keep, False, keep, False]
