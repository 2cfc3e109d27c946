"""Mixed precision and memory layout, chosen from the hardware."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.logging import print_log
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from mmpretrain.registry import OPTIM_WRAPPERS
from torch import nn

from ...models.precision import fastest_dtype

_WIDEST_VECTOR = 16  # floats, with AVX-512


def _breaks_channels_last(module: nn.Module) -> bool:
    """oneDNN crashes on such a layer's gradient, or gets it wrong. RepVGG starts with one."""
    return (
        isinstance(module, nn.Conv2d)
        and module.kernel_size == (1, 1)
        and max(module.stride) > 1
        and 1 < module.in_channels // module.groups < _WIDEST_VECTOR
    )


@OPTIM_WRAPPERS.register_module()
class AutoAmpOptimWrapper(AmpOptimWrapper):
    """`AmpOptimWrapper` for any device.

    Under `FocusRunner` with `auto_scale_lr`, accumulated batches count towards the global batch.

    Args:
        dtype: 'auto' is bfloat16 where the hardware has it, float16 with loss scaling on older
            GPUs, and float32 on other CPUs.
        channels_last: Lay out convolutions' weights so that their fastest kernels run. None does
            so on a GPU, and on a CPU where it is safe and known to gain.
        **kwargs: `optimizer`, `accumulative_counts`, `clip_grad` and `loss_scale`, as in MMEngine.

    Example:
        >>> optim_wrapper = dict(type='AutoAmpOptimWrapper', optimizer=dict(type='AdamW', lr=1e-3))
    """

    def __init__(
        self, dtype: str = 'auto', channels_last: bool | None = None, **kwargs: Any
    ) -> None:
        dtype = fastest_dtype() if dtype == 'auto' else dtype
        kwargs.setdefault('loss_scale', {'enabled': dtype == 'float16'})
        with warnings.catch_warnings(action='ignore', category=FutureWarning):
            super().__init__(dtype=dtype, **kwargs)
        self.channels_last = channels_last
        self.batches_a_step = self._accumulative_counts  # FocusRunner scales the rate by it

    def initialize_count_status(self, model: nn.Module, init_counts: int, max_counts: int) -> None:
        """The Runner calls this once the weights are final, just before the first step."""
        super().initialize_count_status(model, init_counts, max_counts)
        print_log(f'Training in {self.cast_dtype} on {get_device()}.', logger='current')
        wanted = self._suits(model) if self.channels_last is None else self.channels_last
        for weight in model.parameters():
            if wanted and weight.ndim == 4:
                weight.data = weight.data.to(memory_format=torch.channels_last)
                # Fused optimizers pair elements by their place in memory.
                state = self.optimizer.state.get(weight, {})
                for name, value in state.items():
                    if torch.is_tensor(value) and value.shape == weight.shape:
                        state[name] = torch.empty_like(weight).copy_(value)

    def _suits(self, model: nn.Module) -> bool:
        if get_device() != 'cpu':
            return True
        modules = list(model.modules())
        measured = any(type(module).__name__ == 'ResNet' for module in modules)
        gains = measured or self.cast_dtype != torch.float32
        return gains and not any(map(_breaks_channels_last, modules))

    def load_state_dict(self, state_dict: dict) -> None:
        if not state_dict.get('loss_scaler'):  # saved on hardware that needed no scaling
            state_dict.pop('loss_scaler', None)
        super().load_state_dict(state_dict)

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with OptimWrapper.optim_context(self, model):
            if self.cast_dtype == torch.float32:
                yield
            else:
                with torch.autocast(get_device(), self.cast_dtype):
                    yield
