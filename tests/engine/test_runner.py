"""Ordinary MMEngine uses work under FocusRunner, as they do under MMEngine's own."""

import enum
import signal
from collections import defaultdict, deque
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.dataset import BaseDataset
from mmengine.hooks import Hook
from mmengine.model import BaseModel, BaseModule
from mmengine.registry import PARAM_SCHEDULERS
from mmengine.runner import Runner
from mmpretrain.engine import SwitchRecipeHook
from mmpretrain.registry import MODELS
from torch import nn

import focus_plugin
from focus_plugin import FocusError, FocusRunner, tally
from focus_plugin.apis.train import build_runner
from focus_plugin.checkpoints import read_checkpoint
from focus_plugin.engine.config_text import own_copy
from focus_plugin.images import write_png
from tests import tiny, toy

focus = partial(toy.runner, FocusRunner)
KEPT_WORKER = dict(num_workers=1, persistent_workers=True)


def seen_by(runner):
    runner.train()
    return runner.model.seen


class EachEpoch(Hook):
    def __init__(self, action):
        self.action = action

    def before_train_epoch(self, runner):
        self.action(runner.train_dataloader, runner.epoch)


@pytest.mark.parametrize('loading', [{}, KEPT_WORKER])
def test_a_hook_can_switch_the_pipeline(loading, tmp_path):
    switch = SwitchRecipeHook([dict(action_epoch=2, train_pipeline=[lambda _: {'x': -1.0}])])
    runner = focus(tmp_path, toy.Data(2), 3, loading, custom_hooks=[switch])
    assert seen_by(runner) == [0, 1, -1, -1, -1, -1]


def test_a_hook_can_steer_the_sampler(tmp_path):
    class Repeats(torch.utils.data.Sampler):
        def __iter__(self):
            return iter([self.index] * 2)

        def __len__(self):
            return 2

    hook = EachEpoch(lambda loader, epoch: setattr(loader.sampler, 'index', epoch))
    runner = focus(tmp_path, None, 3, KEPT_WORKER | {'sampler': Repeats()}, custom_hooks=[hook])
    assert seen_by(runner) == [0, 0, 1, 1, 2, 2]


def test_a_hook_can_change_the_epochs_length_also_across_a_resume(tmp_path):
    def run(folder, *hooks, **more):
        data = toy.Data(5)
        shrink = EachEpoch(lambda loader, epoch: setattr(loader.dataset, 'length', 5 - 2 * epoch))
        loading = {'sampler': torch.utils.data.SequentialSampler(data)}
        return focus(tmp_path / folder, data, 3, loading, custom_hooks=[shrink, *hooks], **more)

    class Stop(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            if runner.iter == 5:
                signal.raise_signal(signal.SIGTERM)

    assert seen_by(run('whole')) == [0, 1, 2, 3, 4, 0, 1, 2, 0]
    with pytest.raises(SystemExit):
        run('stopped', Stop()).train()
    assert seen_by(run('stopped', resume=True)) == [1, 2, 0]


def test_workers_go_on_into_the_next_epoch_when_no_hook_can_change_it(tmp_path):
    workers = set()

    class Note(Hook):
        leaves_data_alone = True

        def before_train_iter(self, runner, batch_idx, data_batch=None):
            workers.add(runner.train_loop.stream.iterator._workers[0].pid)

    data, shuffled = toy.Data(4, [toy.noise]), {'sampler': dict(type='DefaultSampler')}
    ahead = seen_by(focus(tmp_path / 'a', data, 3, KEPT_WORKER | shuffled, custom_hooks=[Note()]))
    assert ahead == seen_by(focus(tmp_path / 'b', data, 3, shuffled))
    assert len(workers) == 1 and len(set(ahead)) == 12


def test_a_data_set_can_fetch_whole_batches(tmp_path):
    class Batched(toy.Data):
        def __getitems__(self, indices):
            return [{'x': -float(index)} for index in indices]

    assert seen_by(focus(tmp_path, Batched(3), 1)) == [0, -1, -2]


def test_a_users_worker_init_fn_gets_their_data_set(tmp_path):
    def init(worker_id):
        torch.utils.data.get_worker_info().dataset.pipeline = lambda _: {'x': -1.0}

    loading = dict(num_workers=1, worker_init_fn=dict(type=init))
    assert seen_by(focus(tmp_path, toy.Data(2), 1, loading)) == [-1, -1]


def test_workers_of_any_loader_do_not_repeat_their_augmentations():
    loader = FocusRunner.build_dataloader(toy.loader(toy.Data(2, [toy.noise]), num_workers=1), 0)
    assert len({batch['x'].item() for _ in range(2) for batch in loader}) == 4


def test_the_data_set_is_built_once(tmp_path):
    builds = []

    class Counted(BaseDataset):
        def load_data_list(self):
            builds.append(1)
            return [{'x': 0.0}, {'x': 1.0}]

    focus(tmp_path, dict(type=Counted, pipeline=[lambda sample: {'x': sample['x']}]), 1).train()
    assert builds == [1]


def test_files_that_only_the_users_loader_reads_are_reported_as_unchecked(tmp_path):
    class Arrays(BaseDataset):
        def load_data_list(self):
            return [{'img_path': str(tmp_path / 'a.npy')}]

    np.save(tmp_path / 'a.npy', 0.5)
    data = dict(type=Arrays, pipeline=[lambda sample: {'x': np.load(sample['img_path']).item()}])
    assert seen_by(focus(tmp_path / 'run', data, 1)) == [0.5]
    lineage = read_checkpoint(tmp_path / 'run/epoch_1.pth')['meta']['focus']['lineage']
    assert 'cannot be ruled out' in lineage['unchecked'][0]


def test_every_upstream_scheduler_can_be_stored_and_read(tmp_path):
    needs = dict(step_size=2, milestones=[1], gamma=0.9, periods=[9], monitor='toy/error')
    needs['eta_min'] = 0.0
    schedulers = []
    for name, kind in PARAM_SCHEDULERS.module_dict.items():
        if name.endswith(('LR', 'Momentum')):
            takes = {n for c in kind.__mro__[:-1] for n in c.__init__.__code__.co_varnames}
            schedulers.append({'type': name, **{k: v for k, v in needs.items() if k in takes}})
    focus(tmp_path, epochs=3, param_scheduler=schedulers, validate=True).train()
    checkpoint = read_checkpoint(tmp_path / 'epoch_1.pth')
    assert len(checkpoint['param_schedulers']) > 15 and not checkpoint['meta']['focus']['omitted']


class Lora(BaseModel):
    def __init__(self):
        super().__init__()
        arch = dict(embed_dims=8, num_layers=1, num_heads=1, feedforward_channels=8)
        vit = dict(type='VisionTransformer', img_size=8, patch_size=4, arch=arch)
        torch.manual_seed(0)
        self.backbone = MODELS.build(
            dict(type='LoRAModel', rank=2, targets=[dict(type='qkv')], module=vit)
        )

    def forward(self, x, mode='loss'):
        return {'loss': self.backbone(torch.ones(1, 3, 8, 8) * x.float())[0].pow(3).mean()}


@pytest.mark.parametrize('kind', ['one cycle', 'lora'])
def test_a_run_resumes_its_own_checkpoint(kind, tmp_path):
    def run(**more):
        cycle = dict(type='OneCycleLR', eta_max=0.1, total_steps=8, by_epoch=False)
        settings = {'model': Lora()} if kind == 'lora' else {'param_scheduler': cycle}
        focus(tmp_path, **settings, **more).train()
        return tiny.weights(tmp_path / 'epoch_2.pth')

    whole = run()
    assert tiny.same(whole, run(resume=True, load_from=str(tmp_path / 'epoch_1.pth')))


def test_whatever_a_run_stores_it_can_read(tmp_path):
    Phase = enum.Enum('Phase', 'early')

    class Stores(Hook):
        def before_save_checkpoint(self, runner, checkpoint):
            counts = defaultdict(list, a=deque([np.float32(2)]))
            checkpoint['meta']['notes'] = dict(path=Path('a/b'), counts=counts, phase=Phase.early)

    focus(tmp_path, epochs=1, custom_hooks=[Stores()]).train()
    meta = read_checkpoint(tmp_path / 'epoch_1.pth')['meta']
    assert meta['notes'] == dict(path='a/b', counts={'a': [2.0]})
    assert meta['focus']['omitted'] == ["checkpoint['meta']['notes']['phase']"]
    assert seen_by(focus(tmp_path, resume=True)) == [0, 1, 2, 3]


def test_a_pretrained_module_may_have_a_new_adapter(tmp_path):
    class Adapted(BaseModule):
        def __init__(self, init_cfg=None):
            super().__init__(init_cfg)
            self.trunk, self.adapter = nn.Linear(4, 4), nn.Linear(4, 4)

    class Whole(toy.Model):
        def init_weights(self):
            self.backbone.init_weights()

    weights = {k: v for k, v in Adapted().state_dict().items() if 'trunk' in k}
    torch.save(weights, tmp_path / 'trunk.pth')
    model = Whole()
    model.backbone = Adapted(dict(type='Pretrained', checkpoint=str(tmp_path / 'trunk.pth')))
    focus(tmp_path / 'run', epochs=1, model=model).train()
    assert torch.equal(model.backbone.trunk.weight, weights['trunk.weight'])


@pytest.mark.parametrize(('label', 'fits'), [(99, True), (100, False)])
def test_a_head_may_serve_a_subset_of_imagenet(label, fits, tmp_path):
    for seed in (0, 1):
        write_png(
            tmp_path / f'{seed}.png',
            np.random.default_rng(seed).integers(256, size=(32, 32), dtype=np.uint8),
        )
    (tmp_path / 'list.txt').write_text(f'0.png 0\n1.png {label}\n')
    pipeline = [dict(type='LoadImageFromFile'), dict(type='PackInputs')]
    data = dict(type='ImageNet', data_root=str(tmp_path), ann_file='list.txt', pipeline=pipeline)
    model = dict(
        type='ImageClassifier',
        backbone=dict(type='ResNet', depth=18, base_channels=2, stem_channels=2),
        neck=dict(type='GlobalAveragePooling'),
        head=dict(type='LinearClsHead', num_classes=100, in_channels=16),
    )
    runner = focus(tmp_path / 'run', data, 1, dict(batch_size=2), model=model)
    if fits:
        runner.train()
    else:
        with pytest.raises(FocusError, match='the head has 100'):
            runner.train()
    assert (tmp_path / 'run/epoch_1.pth').exists() == fits


def test_an_overflow_that_the_scaler_skips_does_not_stop_the_run(tmp_path):
    def overflow(sample):
        return {'x': 1e30 if sample['x'] == 1 else sample['x']}

    wrapper = dict(type='AutoAmpOptimWrapper', dtype='float16', optimizer=dict(type='SGD', lr=0.01))
    runner = focus(tmp_path, toy.Data(4, [overflow]), optim_wrapper=wrapper)
    runner.optim_wrapper = runner.build_optim_wrapper(wrapper)
    scaler = runner.optim_wrapper.loss_scaler = torch.amp.GradScaler('cpu', init_scale=8.0)
    runner.train()
    assert scaler.get_scale() == 2 and (tmp_path / 'epoch_2.pth').exists()


def test_a_loss_that_stays_infinite_stops_the_run(tmp_path):
    hooks = dict(safe_stop=dict(patience=2))
    runner = focus(tmp_path, model=toy.Model(infinite_at=range(2, 9)), default_hooks=hooks)
    with pytest.raises(FocusError, match='NaN or infinite'):
        runner.train()
    assert len(runner.model.seen) == 4


def counted(sample):
    tally.record('FocusViews', 0.9)
    return sample


@pytest.mark.parametrize('setting', [dict(interval=3), None])
def test_the_gaze_log_counts_workers_in_an_iteration_based_run(setting, tmp_path):
    settings = dict(train_cfg=dict(by_epoch=False, max_iters=5), log_level='INFO')
    hooks = dict(gaze_log=setting)
    data, loading = toy.Data(4, [counted]), dict(num_workers=1)
    focus(tmp_path, data, loading=loading, default_hooks=hooks, **settings).train()
    lines = [line for line in tiny.log_of(tmp_path).splitlines() if 'gaze kept 0.900' in line]
    assert [line[-7:] for line in lines] == (['3 views', '2 views'] if setting else [])


def test_runners_of_one_second_share_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr('time.time', lambda: 1e9)
    first, second = focus(tmp_path), focus(tmp_path)
    assert first.message_hub is not second.message_hub and first.log_dir != second.log_dir


def test_a_config_that_names_another_runner_gets_it(knees, tmp_path):
    cfg = tiny.config('simclr_focus_knee', knees, tmp_path, {'runner_type': 'Runner'})
    del cfg.default_hooks['knn']
    assert type(build_runner(cfg)) is Runner
    cfg.pop('runner_type')
    assert type(build_runner(cfg)) is FocusRunner


def test_every_registered_class_is_public():
    from mmpretrain import registry

    ours = set()
    for pool in (
        value for value in vars(registry).values() if isinstance(value, registry.Registry)
    ):
        pool.import_from_location()
        ours |= {n for n, c in pool.module_dict.items() if c.__module__.startswith('focus_plugin')}
    assert {'FocusViews', 'FocusRunner', 'SafeStopHook'} <= ours <= set(focus_plugin.__all__)
    assert all(getattr(focus_plugin, name).__name__ == name for name in focus_plugin.__all__)


def test_the_stored_config_follows_a_change():
    cfg = own_copy(dict(model=dict(depth=18)))
    assert cfg.pretty_text == 'model = dict(depth=18)\n'
    cfg.model.depth = 50
    assert cfg.pretty_text == 'model = dict(depth=50)\n'
