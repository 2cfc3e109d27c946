"""The momentum encoders' update, in a few kernels and with no device sync."""

import math
from collections import defaultdict
from typing import Any

import torch
from mmengine.model import ExponentialMovingAverage
from mmpretrain.models.utils import CosineEMA
from torch import nn


class FusedUpdate:
    """Stands in for `update_parameters` of one upstream moving average."""

    def __init__(self, average: Any, max_iters: int) -> None:
        self.average, self.max_iters = average, max_iters
        self.steps = int(average.steps)
        self.weights = list(average.module.parameters())
        self.sources: list[torch.Tensor] = []
        self.buffers: defaultdict[torch.dtype, tuple[list, list]] = defaultdict(lambda: ([], []))

    @staticmethod
    def fits(module: Any) -> bool:
        upstream = type(module) in (ExponentialMovingAverage, CosineEMA)
        return upstream and not module.update_buffers and module.interval == 1

    def _momentum(self) -> float:
        average = self.average
        if not isinstance(average, CosineEMA):
            return average.momentum
        remaining = (math.cos(math.pi * self.steps / self.max_iters) + 1) / 2
        return average.end_momentum + (average.momentum - average.end_momentum) * remaining

    @torch.no_grad()
    def __call__(self, model: nn.Module) -> None:
        if not self.sources:
            self.sources = list(model.parameters())
            for ours, theirs in zip(self.average.module.buffers(), model.buffers(), strict=True):
                self.buffers[ours.dtype][0].append(ours)
                self.buffers[ours.dtype][1].append(theirs)
        if self.steps == 0:
            torch._foreach_copy_(self.weights, self.sources)
        else:
            torch._foreach_lerp_(self.weights, self.sources, self._momentum())
        for ours_all, theirs_all in self.buffers.values():
            torch._foreach_copy_(ours_all, theirs_all)
        self.steps += 1
        self.average.steps += 1
