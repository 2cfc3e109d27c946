"""What every training run gets once the plugin is imported."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from .hooks.gaze_log import GazeLogHook
from .hooks.run_check import check_run
from .hooks.run_record import RunRecordHook
from .hooks.safe_stop import SafeStopHook


def _count_accumulation(runner: Any) -> None:
    wrapper, scaling = runner.optim_wrapper, runner.auto_scale_lr
    ours = isinstance(wrapper, dict) and wrapper.get('type') == 'AutoAmpOptimWrapper'
    if ours and scaling and 'base_batch_size' in scaling:
        base = scaling['base_batch_size'] / wrapper.get('accumulative_counts', 1)
        runner.auto_scale_lr = {**scaling, 'base_batch_size': int(base) if base % 1 == 0 else base}


def train_guarded(runner: Any, train: Callable[[], Any]) -> Any:
    stop = next((hook for hook in runner.hooks if isinstance(hook, SafeStopHook)), None)
    if stop is None:  # a Runner can be trained again
        images = check_run(runner)
        stop = SafeStopHook()
        for hook in (GazeLogHook(), RunRecordHook(images), stop):
            runner.register_hook(hook)
        _count_accumulation(runner)
    if runner.rank == 0:
        for leftover in Path(runner.work_dir).glob('.*.part'):  # from a kill during a save
            leftover.unlink()
    try:
        with stop.listening():
            return train()
    finally:
        # Left to the garbage collector, each persistent worker is waited for in vain for 5 s.
        if loader := getattr(runner._val_loop, 'dataloader', None):
            loader._iterator = None
