"""One hook that switches on every fast part that fits the run."""

from typing import Any

import torch
from mmengine.hooks import Hook, LoggerHook, RuntimeInfoHook
from mmengine.model import BaseAveragedModel
from mmpretrain.models import DenseCL, MoCo
from mmpretrain.registry import HOOKS
from torch import nn

from ...heap import keep_freed_memory, return_freed_memory
from ..speed.compiling import CompiledForward
from ..speed.device_views import render_views_on_device
from ..speed.momentum import FusedUpdate
from ..unwrapping import model_of

# Compiling takes a minute or two, which this many steps or images repay.
_LONG_RUN_STEPS, _LONG_RUN_IMAGES = 4000, 500_000


class _LateScalars:
    """Stands in for `RuntimeInfoHook.after_train_iter`, reading losses only when they are shown."""

    def __init__(self, interval: int) -> None:
        self.interval = interval
        self.waiting: list[tuple[str, Any]] = []

    def __call__(self, runner: Any, batch_idx: int, data_batch: Any, outputs: dict | None) -> None:
        for name, value in (outputs or {}).items():
            self.waiting.append((name, value.detach().clone() if torch.is_tensor(value) else value))
        ends = batch_idx + 1 == len(runner.train_dataloader) or runner.iter + 1 == runner.max_iters
        if ends or (batch_idx + 1) % self.interval == 0:
            for name, value in self.waiting:
                runner.message_hub.update_scalar(f'train/{name}', value)
            self.waiting.clear()


def _contiguous_keys(model: nn.Module, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
    """MoCo's shuffle gathers the second view from all ranks.

    Before torch 2.9, NCCL's `all_gather` scrambles a channels-last tensor.
    """
    if isinstance(views := kwargs.get('inputs'), list):
        kwargs = {**kwargs, 'inputs': [views[0], *(view.contiguous() for view in views[1:])]}
    return args, kwargs


def _backbones(model: nn.Module) -> list[nn.Module]:
    """What is compiled: the backbone, and its momentum copy."""
    kind = type(getattr(model, 'backbone', None))
    return [module for module in model.modules() if type(module) is kind]


@HOOKS.register_module()
class FastTrainingHook(Hook):
    """Speed up a run without changing its model class, its results or its checkpoints' keys.

    It fuses the momentum encoder's update, and reads losses back only when they are logged.

    Args:
        device_views: Render `FocusViews` on the model's device. None does so on a GPU.
        compile: Compile the backbones, with CUDA graphs. None does so on a GPU when the run is
            long enough to repay it. A dict holds arguments for `torch.compile`.
        keep_memory: Keep freed main memory for the next step. None does so on a CPU.

    Example:
        >>> custom_hooks = [dict(type='FastTrainingHook', compile=False)]
    """

    def __init__(
        self,
        device_views: bool | None = None,
        compile: bool | dict | None = None,
        keep_memory: bool | None = None,
    ) -> None:
        self.device_views, self.compile, self.keep_memory = device_views, compile, keep_memory
        self._graphs = self._keeping = False

    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        on_gpu = next(model.parameters()).is_cuda
        self._keeping = not on_gpu if self.keep_memory is None else self.keep_memory
        wanted = on_gpu if self.device_views is None else self.device_views
        if wanted and render_views_on_device(runner.train_dataloader, model):
            runner.logger.info('Views are rendered on the device.')
        if runner.world_size > 1 and isinstance(model, MoCo | DenseCL):
            model.register_forward_pre_hook(_contiguous_keys, with_kwargs=True)
        averages = [module for module in model.children() if isinstance(module, BaseAveragedModel)]
        for average in filter(FusedUpdate.fits, averages):
            average.update_parameters = FusedUpdate(average, runner.max_iters)
        self._defer_scalars(runner)
        if self._repays(runner, model, on_gpu) if self.compile is None else self.compile:
            self._compile(runner, model, on_gpu)

    @staticmethod
    def _defer_scalars(runner: Any) -> None:
        intervals = [hook.interval for hook in runner.hooks if isinstance(hook, LoggerHook)]
        for hook in runner.hooks:
            if type(hook) is RuntimeInfoHook and len(intervals) == 1:
                hook.after_train_iter = _LateScalars(max(1, intervals[0]))

    @staticmethod
    def _repays(runner: Any, model: nn.Module, on_gpu: bool) -> bool:
        steps = runner.max_iters - runner.iter
        images = steps * (runner.train_dataloader.batch_size or 1)
        # SyncBN talks to the other ranks in every layer, which cuts the graph to pieces, and
        # CUDA graphs would hold the memory that activation checkpointing is there to save.
        whole = not any(
            isinstance(module, nn.SyncBatchNorm) or getattr(module, 'with_cp', False)
            for backbone in _backbones(model)
            for module in backbone.modules()
        )
        long = steps >= _LONG_RUN_STEPS or images >= _LONG_RUN_IMAGES
        return on_gpu and whole and long and not runner.cfg.get('compile')

    def _compile(self, runner: Any, model: Any, on_gpu: bool) -> None:
        # A graph's gradients are overwritten by its next replay, so they cannot accumulate.
        self._graphs = on_gpu and getattr(runner.optim_wrapper, '_accumulative_counts', 1) == 1
        options = {'mode': 'reduce-overhead'} if self._graphs else {}
        options = self.compile if isinstance(self.compile, dict) else options
        for backbone in _backbones(model):
            backbone.forward = CompiledForward(backbone, **options)
            runner.logger.info(f'Compiling {type(backbone).__name__}: the first steps are slow.')

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self._graphs:
            torch.compiler.cudagraph_mark_step_begin()
        if self._keeping:
            keep_freed_memory()

    def before_val(self, runner: Any) -> None:
        # Validation's workers are forked now, and would hold a copy of what is kept.
        if self._keeping:
            return_freed_memory()

    def after_train(self, runner: Any) -> None:
        if self._keeping:
            return_freed_memory()
