"""A learning-rate schedule that follows the length of the run."""

import math
from typing import Any

from mmengine.optim import _ParamScheduler
from mmpretrain.registry import PARAM_SCHEDULERS

from ...ops.placement import require, require_fraction


@PARAM_SCHEDULERS.register_module()
class WarmupCosineLR(_ParamScheduler):
    """Rise linearly for the first `warmup` of the steps, then fall to 0 along a cosine.

    Args:
        optimizer: The optimizer, which the runner passes.
        end: The number of steps. The runner takes it from `train_cfg`, also when a run is resumed
            with more epochs.
        warmup: The fraction of the steps in which the rate rises.
        by_epoch: Must be given as False, which tells the runner to count `end` in steps.

    Example:
        >>> param_scheduler = dict(type='WarmupCosineLR', warmup=0.05, by_epoch=False)
    """

    def __init__(
        self, optimizer: Any, end: int, warmup: float = 0.05, by_epoch: bool = True
    ) -> None:
        require(not by_epoch, 'WarmupCosineLR changes at every step: give it `by_epoch=False`.')
        require_fraction('warmup', warmup)
        self.warmup = warmup
        super().__init__(optimizer, 'lr', end=end, by_epoch=False)

    def _get_value(self) -> list[float]:
        rising = round(self.warmup * self.end)
        if self.last_step < rising:
            factor = (self.last_step + 1) / rising
        else:
            factor = (1 + math.cos(math.pi * (self.last_step - rising) / (self.end - rising))) / 2
        return [base * factor for base in self.base_values]

    def load_state_dict(self, state_dict: dict) -> None:
        self._global_step = self.last_step = state_dict['_global_step'] - 1
        self.step()
