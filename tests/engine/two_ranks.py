"""Run by test_distributed.py on each of two nodes, in a folder that the other does not use."""

import os
import signal
import sys
from pathlib import Path
from unittest import mock

import torch
from mmengine.hooks import Hook

from focus_plugin.apis.train import build_runner, load_config
from focus_plugin.engine.hooks import knn
from focus_plugin.errors import FocusError
from focus_plugin.models import gaze_head
from tests import tiny


class Watch(Hook):
    def __init__(self, stop_at=None):
        self.views, self.stop_at = [], stop_at

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.views += [view.numpy().tobytes() for view in data_batch['inputs'][0]]
        if (runner.rank, runner.iter) == (1, self.stop_at):
            os.kill(os.getpid(), signal.SIGUSR1)


def run(cfg, stop_at=None, watch_views=True):
    cfg.launcher = 'pytorch'
    runner, watch = build_runner(cfg), Watch(stop_at)
    if watch_views:
        runner.register_hook(watch)
    try:
        runner.train()
    except SystemExit as stop:
        return {'exit': stop.code}
    except FocusError as error:
        return {'error': str(error)}
    return {
        'weights': {name: p.detach() for name, p in runner.model.module.named_parameters()},
        'views': watch.views,
        'rate': runner.optim_wrapper.optimizer.param_groups[0]['initial_lr'],
        'scores': runner.val() if runner.val_loop else None,
    }


def layouts_that_moco_gathers(knees, out):
    contiguous, gather = [], torch.distributed.all_gather

    def watched(parts, tensor, *args, **kwargs):
        if tensor.ndim == 4:
            contiguous.append(tensor.is_contiguous())
        return gather(parts, tensor, *args, **kwargs)

    more = {'FastTrainingHook.device_views': True, 'train_cfg.max_epochs': 1}
    with mock.patch.object(torch.distributed, 'all_gather', watched):
        run(tiny.config('mocov2_focus_knee', knees, out / 'gathered', more), watch_views=False)
    return contiguous


def with_knn(knees, out):
    cfg = tiny.config('mocov2_focus_knee', knees, out / 'mocov2')
    cfg.default_hooks.knn = dict(type='KnnHook')
    with mock.patch.object(knn, 'load_batches', wraps=knn.load_batches) as load:
        found = run(cfg)
    return found | {'decoded': [file for call in load.call_args_list for file in call.args[0]]}


def with_gaze_pooling(knees, work_dir, **more):
    """With one map, so that most steps of a rank have none."""
    maps = work_dir.parent / f'one_map{os.environ["RANK"]}'
    first = min(knees.glob('maps/train/*/*.png'))
    (copy := maps / first.relative_to(knees / 'maps')).parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(first.read_bytes())
    load = dict(type='LoadMedicalImage')
    pipeline = [load, dict(type='LoadGazeMap', gaze_root=str(maps), allow_missing=True)]
    pipeline += [dict(type='RandomResizedCrop', scale=64), dict(type='PackInputsWithGaze')]
    cfg = tiny.config('finetune_knee', knees, work_dir, {'model.backbone.init_cfg': None, **more})
    cfg.train_dataloader.dataset.pipeline = pipeline
    cfg.model.neck = dict(type='GazePooling', in_channels=64)
    cfg.model.head.in_channels = 128
    cfg.custom_hooks = [dict(type='GazePoolingHook')]
    return cfg


def main(knees, out):
    found = {}
    found['gathered'] = layouts_that_moco_gathers(knees, out)
    for method in ('byol', 'simclr'):
        found[method] = run(tiny.config(f'{method}_focus_knee', knees, out / method))
    found['mocov2'] = with_knn(knees, out)
    rank = int(os.environ['RANK'])
    run(tiny.config('simclr_focus_knee', knees, 'own'), stop_at=0)
    found['own_work_dirs'] = run(tiny.config('simclr_focus_knee', knees, 'own', {'resume': True}))
    fewer = {'train_dataloader.dataset.indices': 20 - rank}
    found['own_data'] = run(tiny.config('simclr_focus_knee', knees, out / 'own_data', fewer))
    found['stopped'] = run(tiny.config('byol_focus_knee', knees, out / 'stopped'), stop_at=2)
    found['resumed'] = run(tiny.config('byol_focus_knee', knees, out / 'stopped', {'resume': True}))
    scratch = {'model.backbone.init_cfg': None}
    found['classifier'] = run(tiny.config('finetune_knee', knees, out / 'classifier', scratch))
    with mock.patch.object(gaze_head, '_STEPS', 2):
        found['pooling'] = run(with_gaze_pooling(knees, out / 'pooling'))
        run(with_gaze_pooling(knees, out / 'pooling_stopped'), stop_at=2)
        found['pooling_resumed'] = run(
            with_gaze_pooling(knees, out / 'pooling_stopped', resume=True)
        )
    small = {'model.width': 8, 'PackGazeInputs.size': 32, 'train_cfg.max_epochs': 1}
    small |= {'train_dataloader.batch_size': 4, 'optim_wrapper.dtype': 'float32'}
    # Before Python 3.11.10, a worker that is forked beside gloo's threads can deadlock.
    small |= {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
    cfg = load_config('gaze_paper_knee', knees / 'images', knees / 'maps', out / 'gaze', small)
    found['predictor'] = run(cfg)
    torch.save(found, out / f'rank{rank}.pt')


if __name__ == '__main__':
    main(*map(Path, sys.argv[1:3]))
