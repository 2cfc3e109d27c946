"""Which layers of a network give a feature map, and how each lays it out.

Read from a trial pass, not from class names, so that unknown backbones work too.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from torch import Tensor, nn

Grid = tuple[int, int]

# Class, distillation and register tokens, which stand before the patches.
MAX_EXTRA_TOKENS = 9


@dataclass(frozen=True)
class SpatialLayer:
    """A module whose output has one feature vector for each cell of a grid over the image."""

    name: str
    module: nn.Module
    item: int | None  # Where the tensor is, if the module returns several things.
    layout: Literal['channels_first', 'channels_last', 'tokens']
    grid: Grid

    @property
    def cells(self) -> int:
        return math.prod(self.grid)

    def as_images(self, features: Tensor) -> Tensor:
        """View this layer's output, or its gradient, as BxCxHxW."""
        if self.layout == 'channels_first':
            return features
        if self.layout == 'tokens':
            features = features[:, -self.cells :].unflatten(1, self.grid)
        return features.permute(0, 3, 1, 2)


def spatial_layers(
    model: nn.Module, run: Callable[[], object], input_shape: Sequence[int]
) -> list[SpatialLayer]:
    """List the spatial layers in the order in which they finish during `run()`."""
    batch, _, height, width = input_shape
    layers: list[SpatialLayer] = []
    calls: Counter[str] = Counter()
    # Some transformers cut their patches without a convolution.
    convolves = any(isinstance(module, nn.Conv2d) for module in model.modules())
    grids = set() if convolves else _halvings(height, width)

    def record(name: str, module: nn.Module, _: Any, output: Any) -> None:
        calls[name] += 1
        if isinstance(module, nn.Conv2d):
            grids.update(_halvings(*output.shape[-2:]))
        items: Any = enumerate(output) if type(output) in (tuple, list) else [(None, output)]
        for item, value in items:
            if isinstance(value, Tensor) and value.shape[:1] == (batch,):
                found = _layout(tuple(value.shape[1:]), grids)
                if found:
                    layers.append(SpatialLayer(name, module, item, *found))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if name:
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
        run()
    # A module that runs twice, such as a shared ReLU, names no one place in the network.
    return [layer for layer in layers if calls[layer.name] == 1]


def _halvings(height: int, width: int) -> set[Grid]:
    """A convolution's grid, and those that pooling or patch merging can make of it."""
    grids = {
        (rounded(height / 2**times), rounded(width / 2**times))
        for times in range(6)
        for rounded in (math.floor, math.ceil)
    }
    return {grid for grid in grids if math.prod(grid) > 1}


def _layout(shape: tuple[int, ...], grids: set[Grid]) -> tuple[Any, Any] | None:
    if len(shape) == 3 and shape[1:] in grids:
        return 'channels_first', shape[1:]
    if len(shape) == 3 and shape[:2] in grids:
        return 'channels_last', shape[:2]
    if len(shape) == 2 and shape[1] > 1:
        fitting = [grid for grid in grids if 0 <= shape[0] - math.prod(grid) <= MAX_EXTRA_TOKENS]
        if fitting:
            return 'tokens', max(fitting, key=math.prod)
    return None
