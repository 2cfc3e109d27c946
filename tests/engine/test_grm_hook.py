"""The hook in the real Runner. Run as a script, this file is one rank of the DDP test."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.structures import DataSample
from torch.utils._python_dispatch import TorchDispatchMode

import focus_plugin
from focus_plugin.engine.runner import FocusRunner
from focus_plugin.errors import FocusError

NEVER = dict(prob=1e-12)  # The guidance pass runs, and no image is masked.
MIXUP = dict(augments=[dict(type='Mixup', alpha=0.8), dict(type='CutMix', alpha=1.0)])
RESNET = dict(type='ResNet', depth=18, base_channels=4, stem_channels=4, strides=(1, 2, 1, 1))
VIT = dict(
    type='VisionTransformer',
    arch=dict(embed_dims=32, num_layers=2, num_heads=2, feedforward_channels=32),
    patch_size=8,
    drop_rate=0.1,
)


class Noise(torch.utils.data.Dataset):
    metainfo = {}

    def __init__(self, multi_label=False):
        self.multi_label = multi_label

    def __len__(self):
        return 8

    def __getitem__(self, index):
        pixels = torch.rand(3, 32, 48, generator=torch.Generator().manual_seed(index)) * 200 + 1
        pixels += np.random.rand() + torch.rand(1)  # As random augmentation would.
        label = [index % 2, 2] if self.multi_label else index % 3
        return dict(inputs=pixels, data_samples=DataSample().set_gt_label(label))


class Watch(Hook):
    """Records what the network gets, and the paper's map of the batch before masking."""

    def __init__(self):
        self.trained, self.scored, self.maps = [], [], []

    def before_train(self, runner):
        model = getattr(runner.model, 'module', runner.model)

        def record(module, args, kwargs):
            if kwargs['mode'] != 'tensor':
                (self.trained if kwargs['mode'] == 'loss' else self.scored).append(
                    kwargs['inputs'].clone()
                )

        model.register_forward_pre_hook(record, with_kwargs=True)

    @property
    def hidden(self):
        return (torch.cat(self.trained) == 0).all(1)


class Formula(Watch):
    def before_train_iter(self, runner, batch_idx, data_batch):
        model = runner.model.eval()
        with torch.no_grad():
            inputs = model.data_preprocessor(data_batch, False)['inputs']
            weights, features = model.head.fc.weight, model.backbone(inputs)[0]
            maps = torch.einsum('ck,bkyx->bcyx', weights, features).numpy()
            predicted = model.head(model.neck((features,))).argmax(1)
        for each, guess, sample in zip(maps, predicted, data_batch['data_samples'], strict=True):
            self.maps.append(dict(predicted=each[guess], label=each[sample.gt_label.item()]))
        model.train()


def make_runner(
    work_dir, grm, model=None, hooks=(), multi_label=False, epochs=2, kind=Runner, **options
):
    def loader(shuffle):
        return dict(
            dataset=Noise(multi_label),
            batch_size=4,
            sampler=dict(type='DefaultSampler', shuffle=shuffle),
            collate_fn=dict(type='default_collate'),
        )

    head = 'MultiLabelLinearClsHead' if multi_label else 'LinearClsHead'
    metric = dict(type='AveragePrecision') if multi_label else dict(type='Accuracy')
    settings = dict(
        model={
            'type': 'ImageClassifier',
            'backbone': RESNET,
            'neck': dict(type='GlobalAveragePooling'),
            'head': dict(type=head, num_classes=3, in_channels=32),
            **(model or {}),
        },
        data_preprocessor=dict(
            num_classes=3, mean=[100.0] * 3, std=[50.0] * 3, to_onehot=multi_label
        ),
        work_dir=str(work_dir),
        # Runners that are built in one second would otherwise share their logged values.
        experiment_name=Path(work_dir).name,
        train_dataloader=loader(True),
        val_dataloader=loader(False),
        test_dataloader=loader(False),
        train_cfg=dict(by_epoch=True, max_epochs=epochs),
        val_cfg={},
        test_cfg={},
        val_evaluator=metric,
        test_evaluator=metric,
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.01, momentum=0.9)),
        custom_hooks=[*hooks, *([] if grm is None else [dict(type='GuidedRandomMaskHook', **grm)])],
        default_hooks=dict(checkpoint=None),
        default_scope='mmpretrain',
        randomness=dict(seed=3),
        log_level='ERROR',
    )
    return kind(**{**settings, **options})


@pytest.fixture(autouse=True)
def skip_the_survey_of_the_machine(monkeypatch):
    monkeypatch.setattr(Runner, '_log_env', lambda *args: None)


def watch(work_dir, grm, watcher=Watch, **options):
    seen = watcher()
    seen.runner = make_runner(work_dir, grm, hooks=[seen], **options)
    seen.runner.train()
    return seen


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def amp(dtype):
    optimizer = dict(type='SGD', lr=0.01)
    return dict(optim_wrapper=dict(type='AmpOptimWrapper', dtype=dtype, optimizer=optimizer))


SETTINGS = {
    'plain': {},
    'focus-runner': dict(kind=FocusRunner),
    'bf16': amp('bfloat16'),
    'accumulation': dict(
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.01), accumulative_counts=2)
    ),
    'mixup-cutmix': dict(model=dict(train_cfg=MIXUP)),
    'ema': dict(hooks=[dict(type='EMAHook', momentum=0.1)]),
    'frozen': dict(model=dict(backbone=dict(RESNET, frozen_stages=4))),
    'checkpointing': dict(model=dict(backbone=dict(RESNET, with_cp=True))),
    'multi-label': dict(multi_label=True),
    'vit-dropout': dict(model=dict(backbone=VIT, neck=None)),
    'iterations': dict(train_cfg=dict(by_epoch=False, max_iters=2)),
}


@pytest.mark.parametrize('name', SETTINGS)
def test_only_the_masks_change_training(tmp_path, name):
    def train(grm):
        runner = make_runner(tmp_path, grm, epochs=1, **SETTINGS[name])
        runner.train()
        averages = [hook.ema_model for hook in runner.hooks if hasattr(hook, 'ema_model')]
        return torch.nn.ModuleList([runner.model, *averages]).state_dict()

    without = train(None)
    assert same(train(NEVER), without)
    masked = train(dict(target_class='label') if name in ('multi-label', 'mixup-cutmix') else {})
    assert not same(masked, without)
    assert all(tensor.isfinite().all() for tensor in masked.values())


def test_compiled_training_gets_the_same_masks(tmp_path):
    small = dict(backbone=dict(RESNET, base_channels=32, num_stages=1, strides=(1,)))
    small['backbone'].update(dilations=(1,), out_indices=(0,))
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    eager = make_runner(tmp_path, {}, small).train().state_dict()
    runner = make_runner(tmp_path, {}, small)
    runner.model.train_step = torch.compile(runner.model.train_step, backend=backend)
    assert same(runner.train().state_dict(), eager)
    assert any('conv' in graph.code for graph in graphs)

    # A compiled backbone, with the target layer inside it.
    fast = [dict(type='FastTrainingHook', compile=dict(backend='eager'))]
    runner = make_runner(tmp_path, dict(target_layer='backbone.layer1'), small, fast)
    assert same(runner.train().state_dict(), eager)
    runner = make_runner(tmp_path, dict(target_layer='backbone.layer1'), small)
    runner.model.backbone.compile(backend='eager')
    assert same(runner.train().state_dict(), eager)
    torch.compiler.reset()


@pytest.mark.parametrize('target_class', ['predicted', 'label'])
def test_each_mask_obeys_the_papers_rule(tmp_path, target_class):
    seen = watch(tmp_path, dict(target_class=target_class), Formula, epochs=4)
    for hidden, maps in zip(seen.hidden.numpy(), seen.maps, strict=True):
        heat = cv2.resize(maps[target_class], (48, 32))
        region = heat >= np.percentile(heat, 90)
        left, top, box_width, box_height = cv2.boundingRect(region.astype(np.uint8))
        x, y, width, height = cv2.boundingRect(hidden.astype(np.uint8))
        assert 0 < hidden.sum() == width * height
        assert width <= box_width and height <= box_height
        # The border clips a rectangle, which moves its centre inwards but keeps the sampled one.
        if x > 0 and x + width < 48:
            assert left <= x + width // 2 < left + box_width
        if y > 0 and y + height < 32:
            assert top <= y + height // 2 < top + box_height
    assert len(seen.hidden.unique(dim=0)) > 28


def test_validation_and_test_are_never_masked_and_the_fraction_is_logged(tmp_path):
    seen = watch(tmp_path, {})
    logged = seen.runner.message_hub.get_scalar('train/masked_share').data[0]
    np.testing.assert_allclose(logged, seen.hidden.reshape(2, -1).float().mean(1), rtol=1e-5)
    seen.runner.test()
    assert len(seen.scored) == 6
    assert not (torch.cat(seen.scored) == 0).all(1).any()


def test_start_epoch_and_prob(tmp_path):
    masked = watch(tmp_path, dict(start_epoch=2, prob=0.5), epochs=5).hidden.flatten(1).any(1)
    assert not masked[:8].any()
    assert masked[8:16].any()
    assert 8 <= masked.sum() <= 24


def test_more_rounds_add_to_the_first_mask(tmp_path):
    once, thrice = (watch(tmp_path, dict(rounds=n), epochs=1).hidden[:4] for n in (1, 3))
    assert (thrice >= once).all()
    assert thrice.sum() > once.sum()


def test_the_authors_variant_hides_several_masks(tmp_path):
    grm = dict(method='gradcam', per_component=True, target_layer='backbone.layer1')
    hidden = watch(tmp_path, grm, epochs=1).hidden.byte().numpy()
    assert max(cv2.connectedComponents(mask)[0] - 1 for mask in hidden) > 1


@pytest.mark.parametrize(('fill', 'value'), [('black', [-2.0] * 3), ((5, 6, 7), [5.0, 6.0, 7.0])])
def test_fill(tmp_path, fill, value):
    where = watch(tmp_path, {}, epochs=1).hidden[:4]
    pixels = watch(tmp_path, dict(fill=fill), epochs=1).trained[0].permute(0, 2, 3, 1)
    assert pixels[where].unique(dim=0).tolist() == [value]


def test_masked_samples_reach_the_visualizer(tmp_path):
    visualizer = dict(type='Visualizer', name='grm', vis_backends=[dict(type='LocalVisBackend')])
    seen = watch(tmp_path, dict(show_interval=3, fill='black'), visualizer=visualizer)
    (path,) = tmp_path.rglob('guided_random_mask_*.png')
    expected = torch.cat(list(seen.trained[2] * 50 + 100), 2).permute(1, 2, 0)
    np.testing.assert_allclose(cv2.imread(str(path)), expected, atol=0.51)


def test_the_default_path_reads_nothing_back_and_ignores_the_batch_size(tmp_path):
    class Operations(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            names.append(str(operation))
            return operation(*args, **(kwargs or {}))

    runner = make_runner(tmp_path, {})
    (hook,) = (hook for hook in runner.hooks if type(hook).__name__ == 'GuidedRandomMaskHook')
    hook.before_train(runner)
    hook.before_train_iter(runner, 0)
    counts = []
    for batch_size in (2, 9):
        names = []
        batch = dict(inputs=torch.rand(batch_size, 3, 32, 48))
        with Operations():
            runner.model.data_preprocessor(batch, True)
        assert any('topk' in name for name in names)
        assert not any('local_scalar' in name or 'nonzero' in name for name in names)
        assert not any('convolution_backward' in name for name in names)
        counts.append(len(names))
    assert counts[0] == counts[1]


@pytest.mark.parametrize('kind', [Runner, FocusRunner])
def test_a_resumed_run_gets_the_same_masks(tmp_path, kind):
    options = dict(
        kind=kind, default_hooks=dict(checkpoint=dict(type='CheckpointHook', interval=1))
    )
    whole = watch(tmp_path, {}, **options)
    checkpoint = str(tmp_path / 'epoch_1.pth')
    resumed = watch(tmp_path / 'again', {}, resume=True, load_from=checkpoint, **options)
    assert torch.equal(resumed.hidden, whole.hidden[8:])


@pytest.mark.parametrize(
    ('grm', 'message'),
    [
        (dict(target_layer='layer4'), r'Set target_layer to one of.*backbone\.layer4'),
        (dict(percentile=0.9), 'such as 90'),
        (dict(prob=50), 'from 0 to 1'),
        (dict(rounds=0), '1 or more'),
        (dict(method='eigen'), 'cam or gradcam'),
        (dict(target_class='true'), "'label'"),
        (dict(fill=(1, 2)), '2 values for 3 channels'),
        (dict(start_epoch=3), 'nothing would be masked'),
    ],
)
def test_bad_settings_stop_the_run_before_its_first_step(tmp_path, grm, message):
    seen = Watch()
    with pytest.raises(FocusError, match=message):
        make_runner(tmp_path, grm, hooks=[seen]).train()
    assert not seen.trained


def test_two_ranks_keep_equal_weights_and_sample_their_own_masks(tmp_path):
    launch = ['-m', 'torch.distributed.run', '--nproc-per-node=2', '--rdzv-backend=c10d']
    loopback = ['--rdzv-endpoint=127.0.0.1:0', '--local-addr=127.0.0.1']
    root = str(Path(focus_plugin.__file__).parents[1])
    env = dict(os.environ, PYTHONPATH=root, GLOO_SOCKET_IFNAME='lo', CUDA_VISIBLE_DEVICES='')
    command = [sys.executable, *launch, *loopback, __file__, str(tmp_path)]
    subprocess.run(command, env=env, check=True, timeout=300)
    first, second = (torch.load(tmp_path / f'{rank}.pt') for rank in range(2))
    assert same(first['weights'], second['weights'])
    assert first['hidden'].flatten(1).any(1).all() and second['hidden'].flatten(1).any(1).all()
    assert not torch.equal(first['hidden'], second['hidden'])
    assert first['unchanged'] and second['unchanged']


if __name__ == '__main__':
    folder = Path(sys.argv[1])
    ddp = dict(kind=FocusRunner, launcher='pytorch', env_cfg=dict(dist_cfg=dict(backend='gloo')))
    plain, unmasked, masked = (watch(folder, grm, **ddp) for grm in (None, NEVER, {}))
    assert isinstance(masked.runner.model, torch.nn.parallel.DistributedDataParallel)
    result = dict(
        weights=dict(masked.runner.model.named_parameters()),
        hidden=masked.hidden,
        unchanged=same(plain.runner.model.state_dict(), unmasked.runner.model.state_dict()),
    )
    torch.save(result, folder / f'{masked.runner.rank}.pt')
    torch.distributed.destroy_process_group()
