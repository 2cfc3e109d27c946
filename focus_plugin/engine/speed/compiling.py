"""Compiling a backbone's training pass, with the plain one to fall back on."""

import logging
from typing import Any

import torch
from mmengine.logging import print_log
from torch import nn


class CompiledForward:
    """Stands in for a module's `forward`, so its checkpoint keys stay as they are.

    Evaluation and odd-sized batches run plainly, as compiling them would not repay.
    """

    def __init__(self, module: nn.Module, **options: Any) -> None:
        self.module, self.plain = module, module.forward
        self.compiled: Any = torch.compile(self.plain, dynamic=False, **options)
        self.shape: torch.Size | None = None
        # Compile the backward pass along with the forward, where a failure can be caught.
        if hasattr(torch._functorch.config, 'force_non_lazy_backward_lowering'):
            torch._functorch.config.force_non_lazy_backward_lowering = True

    def __call__(self, images: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if self.compiled is not None and self.module.training:
            self.shape = self.shape or images.shape
            try:
                if images.shape == self.shape:
                    return self.compiled(images, *args, **kwargs)
            except Exception as error:  # the model's own faults come up again below
                reason = str(error).strip().partition('\n')[0]
                print_log(
                    f'Compiling failed, so training goes on without it: {reason}',
                    logger='current',
                    level=logging.WARNING,
                )
                self.compiled = None
        return self.plain(images, *args, **kwargs)
