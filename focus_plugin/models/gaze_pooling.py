"""Pooling features by a predicted gaze map. This extends FocusContrast; it is not in the paper."""

from collections.abc import Sequence

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from ..errors import FocusError
from .gaze_head import TARGET_SIDE, GazeHead, on_grid

POOLINGS = ('gaze+mean', 'gaze', 'mean')
_MOST_STEPS_WITHOUT_MAPS = 20


@MODELS.register_module()
class GazePooling(nn.Module):
    """A neck that predicts where a reader would look, and averages the features there.

    It needs no map at test time. In training, `GazePoolingHook` teaches its head from the images
    that have a map. Outside MMEngine, add `neck.loss(features, maps)` to the loss. The class
    labels do not train the head, so its map stays a prediction of the guidance.

    It takes a tuple of B x C x H x W feature maps, and returns a tuple with one B x D tensor.
    For each pooled feature map, that holds the weighted mean and then the plain mean.

    Args:
        in_channels: The channels of each feature map. With one number, only the last is used.
        pooling: 'gaze+mean' gives both means, 'gaze' the weighted one and 'mean' the plain one.
        pooled_indices: The feature maps to pool, counted from 0. By default, all of them.
            The head always reads all of them.
        fixed: Weight every image by the buffer `fixed_map`, such as a template, and have no head.
        width: The channels inside the head.
        dropout: The fraction of the head's input channels that each training image loses.

    Example:
        >>> neck = GazePooling(in_channels=[256, 512])
        >>> features = torch.rand(2, 256, 14, 14), torch.rand(2, 512, 7, 7)
        >>> neck(features)[0].shape, neck.maps(features).shape
        (torch.Size([2, 1536]), torch.Size([2, 28, 28]))
    """

    fixed_map: Tensor
    maps_used: Tensor

    def __init__(
        self,
        in_channels: int | Sequence[int],
        pooling: str = 'gaze+mean',
        pooled_indices: Sequence[int] | None = None,
        fixed: bool = False,
        width: int = 32,
        dropout: float = 0.3,
    ) -> None:
        super().__init__()
        if pooling not in POOLINGS:
            raise FocusError(f"GazePooling's `pooling` is one of {POOLINGS}, not {pooling!r}.")
        self.in_channels = [in_channels] if isinstance(in_channels, int) else list(in_channels)
        every_index = range(len(self.in_channels))
        self.pooled_indices = list(every_index if pooled_indices is None else pooled_indices)
        if not self.pooled_indices or not set(self.pooled_indices) <= set(every_index):
            raise FocusError(
                f"GazePooling's `pooled_indices` are from 0 to {every_index[-1]}, one for each "
                f'of `in_channels`, not {pooled_indices}.'
            )
        self.means = pooling.split('+')
        is_learnt = 'gaze' in self.means and not fixed
        self.head = GazeHead(self.in_channels, width, dropout) if is_learnt else None
        self.register_buffer('fixed_map', torch.ones(1, TARGET_SIDE, TARGET_SIDE))
        # Maps are supervision too, so the weights say how many they have learnt from.
        self.register_buffer('maps_used', torch.tensor(0))
        self.is_supervised = not is_learnt
        self._steps_without_maps = 0

    def feature_maps(self, inputs: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
        """Those of a backbone's outputs that this neck reads."""
        features = [inputs] if isinstance(inputs, Tensor) else inputs[-len(self.in_channels) :]
        shapes = [tuple(getattr(layer, 'shape', ())) for layer in features]
        if [len(shape) == 4 and shape[1] for shape in shapes] != self.in_channels:
            raise FocusError(
                f'GazePooling expects B x C x H x W feature maps with {self.in_channels} channels, '
                f'but the backbone gives {shapes}. Correct `in_channels`, or give a transformer '
                "out_type='featmap' (MMPretrain) or `out_layers` (TimmNetwork)."
            )
        return features

    def maps(self, inputs: Tensor | Sequence[Tensor]) -> Tensor:
        """The B x H x W maps that weight the features. Each sums to 1."""
        features = self.feature_maps(inputs)
        if self.head is not None:
            return self.head.density(features)
        return (self.fixed_map / self.fixed_map.sum()).expand(len(features[0]), -1, -1)

    def loss(self, inputs: Tensor | Sequence[Tensor], maps: Tensor) -> Tensor:
        """The head's loss against B x H x W maps. An image with no map has an all-zero one."""
        if self.head is None:
            raise FocusError('This GazePooling predicts no map, so it has no loss.')
        self.is_supervised = True
        return self.head.loss(self.head(self.feature_maps(inputs)), maps)

    def forward(self, inputs: Tensor | Sequence[Tensor]) -> tuple[Tensor]:
        features = self.feature_maps(inputs)
        if self.training and not self.is_supervised and torch.is_grad_enabled():
            self._count_step_without_maps()
        with torch.no_grad():
            maps = self.maps(features)
        vectors = []
        for layer in (features[index] for index in self.pooled_indices):
            weights = dict(gaze=on_grid(maps, layer.shape[2:]).flatten(1))
            weights['mean'] = torch.ones_like(weights['gaze'])
            stacked = torch.stack([weights[name] for name in self.means], dim=1)
            # A mean in 16 bits would lose the small differences between images.
            with torch.autocast(layer.device.type, enabled=False):
                means = stacked / stacked.sum(dim=2, keepdim=True) @ layer.flatten(2).mT.float()
            vectors.append(means.flatten(1))
        return (torch.cat(vectors, dim=1),)

    def _count_step_without_maps(self) -> None:
        self._steps_without_maps += 1
        if self._steps_without_maps > _MOST_STEPS_WITHOUT_MAPS and not self.maps_used:
            raise FocusError(
                'GazePooling is being trained without maps, so its map is random. Add '
                "dict(type='GazePoolingHook') to custom_hooks, or neck.loss(...) to your loss."
            )
