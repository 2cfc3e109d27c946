"""Trying the start of a run, to find what would fail and how long it would take."""

import copy
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook

from ..apis.probe import check_pooling
from ..apis.probe_pooling import AUTO
from ..apis.train import train
from ..errors import FocusError, format_list
from ..evaluation.data import LabelledData
from ..evaluation.inference import device_of, load_batches, run_network
from ..evaluation.map_targets import read_targets
from ..models.backbones import load_backbone
from .tasks import free_memory, use_subset

_IMAGES_ON_A_CPU = 8


class _Rehearsed(Exception):
    """Ends the run."""


class _RehearsalHook(Hook):
    """Once the runner's own checks have passed, time a training and a validation step."""

    priority = 'LOWEST'
    seconds = 0.0

    def before_train_epoch(self, runner: Any) -> None:
        loader = runner.train_dataloader
        runner.model.train()

        def step(batch: Any) -> None:
            runner.call_hook('before_train_iter', batch_idx=0, data_batch=batch)
            runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)

        self.seconds = _time_of_an_image(loader, step) * (loader.batch_size or 1) * runner.max_iters
        if runner.val_loop is not None:
            self._validate(runner)
        raise _Rehearsed

    @torch.no_grad()
    def _validate(self, runner: Any) -> None:
        loader, evaluator, loop = runner.val_dataloader, runner.val_evaluator, runner.train_loop
        runner.model.eval()
        seconds = _time_of_an_image(
            loader, lambda b: evaluator.process(runner.model.val_step(b), b)
        )
        length = runner.max_epochs if hasattr(loop, 'run_epoch') else runner.max_iters
        self.seconds += seconds * len(loader.dataset) * (length // loop.val_interval)
        metrics = evaluator.evaluate(_batch_size(loader))
        wanted = {key for hook in runner.hooks for key in getattr(hook, 'key_indicators', ())}
        if absent := wanted - {'auto', *metrics}:
            raise FocusError(
                f'The best checkpoint is chosen by {format_list(absent)}, but validation gives '
                f'{format_list(metrics, 20)}. Add `--cfg-options '
                f'default_hooks.checkpoint.save_best={next(iter(metrics))}`, or name another.'
            )


def _batch_size(loader: Any) -> int:
    """Without a GPU, this may be a cluster's login node, which a whole batch would overload."""
    size = min(loader.batch_size or _IMAGES_ON_A_CPU, len(loader.dataset))
    return size if torch.cuda.is_available() else min(size, _IMAGES_ON_A_CPU)


def _time_of_an_image(loader: Any, step: Any) -> float:
    """Loading included. The first step is slower than the rest, so the second is timed."""
    count = _batch_size(loader)
    for _ in range(2):
        started = time.perf_counter()
        step(loader.collate_fn([loader.dataset[index] for index in range(count)]))
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    return (time.perf_counter() - started) / count


def rehearse_training(config: Config, subset: Sequence[str] | None = None) -> float:
    config, hook = copy.deepcopy(config), _RehearsalHook()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, suppress(_Rehearsed):
        config.merge_from_dict(dict(work_dir=folder, resume=False, log_level='ERROR'))
        use_subset(config, subset, Path(folder))
        train(config, [hook])
    free_memory()
    return hook.seconds


def rehearse_probe(weights: str | None, data: LabelledData, options: dict[str, Any]) -> float:
    """Without `weights`, the backbone is yet to be trained, and only the maps can be tried."""
    guided = check_pooling(options['pool'], options['gaze_root'], options['control'])
    backbone = load_backbone(weights or 'random', options['backbone'], options['size'])
    if weights and options['layers'] and AUTO not in options['layers']:
        backbone = backbone.with_layers(options['layers'])
    device, train_split = device_of(backbone.module), data.splits['train']
    batches = load_batches(train_split.files[:1], backbone.preprocessing, device, None)
    next(run_network(backbone.module, batches, device))
    if guided and options['control'] != 'centre':
        read_targets(train_split, options['gaze_root'], backbone.preprocessing)
    return 0.0
