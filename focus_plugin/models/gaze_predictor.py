"""Networks that predict where readers look: a head on a frozen backbone, and a U-Net."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from mmengine.model import BaseModel
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from ..errors import FocusError
from .gaze_head import GazeHead, kl_cc_losses

STAGES = 4
LOSSES = ('mse', 'kl_cc')
# The lowest intensity above black, so that a stored prediction never calls a pixel impossible.
FLOOR = 1 / 255
# Most of a gaze map is dark. Starting there spares the first epochs.
INITIAL_LOGIT = -3.0


def _two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


def _resized(features: Tensor, like: Tensor) -> Tensor:
    if features.shape[2:] == like.shape[2:]:
        return features
    # Autocast would widen the largest tensors of the network to float32.
    with torch.autocast(features.device.type, enabled=False):
        return functional.interpolate(features, like.shape[2:], mode='bilinear')


class _PlainEncoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.channels = [width * 2**stage for stage in range(STAGES + 1)]
        self.stages = nn.ModuleList(
            _two_convolutions(*pair) for pair in pairwise([3, *self.channels])
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [self.stages[0](images)]
        for stage in self.stages[1:]:
            features.append(stage(functional.max_pool2d(features[-1], 2, ceil_mode=True)))
        return features


class _UpStage(nn.Module):
    def __init__(self, coarse: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse, outputs, 1)
        self.merge = _two_convolutions(outputs + skipped, outputs)

    def forward(self, coarse: Tensor, skipped: Tensor) -> Tensor:
        return self.merge(torch.cat([_resized(self.narrow(coarse), skipped), skipped], dim=1))


def _output_channels(backbone: nn.Module) -> list[int]:
    backbone.eval()
    with torch.no_grad():
        features = backbone(torch.zeros(1, 3, 64, 64))
    backbone.train()
    if len(features) < 2 or any(feature.ndim != 4 for feature in features):
        raise FocusError(
            f'GazePredictor needs feature maps at several scales from {type(backbone).__name__}. '
            'Use a convolutional backbone with out_indices=(0, 1, 2, 3).'
        )
    return [feature.shape[1] for feature in features]


@MODELS.register_module()
class GazePredictor(BaseModel):
    """The FocusContrast U-Net: four stages down, four up, and a map of the input's size.

    Args:
        width: The channels at the finest scale. They double at each coarser one.
        backbone: An MMPretrain backbone that returns several scales, as the encoder.
        loss: 'mse' on the map's pixels, or 'kl_cc' on the map as a distribution.
        data_preprocessor: By default, ImageNet's normalisation of BGR images.
        init_cfg: How MMEngine initialises the weights.

    Example:
        >>> GazePredictor(width=8).eval()(torch.rand(1, 3, 96, 128)).shape
        torch.Size([1, 96, 128])
    """

    def __init__(
        self,
        width: int = 32,
        backbone: dict | None = None,
        loss: str = 'kl_cc',
        data_preprocessor: dict | None = None,
        init_cfg: dict | None = None,
    ) -> None:
        if loss not in LOSSES:
            raise FocusError(f"GazePredictor's `loss` is one of {LOSSES}, not {loss!r}.")
        imagenet = dict(
            type='ImgDataPreprocessor',
            mean=[123.675, 116.28, 103.53],
            std=[58.395, 57.12, 57.375],
            bgr_to_rgb=True,
            non_blocking=True,
        )
        super().__init__(data_preprocessor or imagenet, init_cfg)
        self.loss = loss
        if backbone:
            self.backbone = MODELS.build(backbone)
            channels: Sequence[int] = _output_channels(self.backbone)
        else:
            self.backbone = _PlainEncoder(width)
            channels = self.backbone.channels
        widths = [width * 2**stage for stage in range(len(channels) - 1)]
        stages = zip([*widths[1:], channels[-1]], channels, widths, strict=False)
        self.decoder = nn.ModuleList(_UpStage(*sizes) for sizes in reversed(list(stages)))
        self.head = nn.Conv2d(width, 1, 1)
        nn.init.constant_(self.head.bias, INITIAL_LOGIT)  # type: ignore[arg-type]

    def logits(self, inputs: Tensor) -> Tensor:
        *skipped, features = self.backbone(inputs)
        for stage, finer in zip(self.decoder, reversed(skipped), strict=True):
            features = stage(features, finer)
        # In half precision the map would show bands.
        with torch.autocast(inputs.device.type, enabled=False):
            return _resized(self.head(features.float()), inputs)[:, 0]

    def maps(self, inputs: Tensor) -> Tensor:
        """B x H x W maps of normalised images, positive and with their peaks at 1."""
        logits = self.logits(inputs)
        log_heat = functional.logsigmoid(logits) if self.loss == 'mse' else logits
        return (log_heat - log_heat.amax(dim=(1, 2), keepdim=True)).exp().clamp(min=FLOOR)

    def forward(
        self, inputs: Tensor, data_samples: Tensor | None = None, mode: str = 'tensor'
    ) -> Tensor | dict[str, Tensor] | list[dict[str, Tensor]]:
        """`data_samples` holds the B x H x W recorded maps, as `PackGazeInputs` makes them."""
        if mode == 'tensor':
            return self.maps(inputs)
        if data_samples is None:
            if mode == 'loss':
                raise FocusError('GazePredictor trains on maps. Put LoadGazeMap in the pipeline.')
            return [dict(pred_map=heat) for heat in self.maps(inputs)]
        if mode == 'predict':
            pairs = zip(self.maps(inputs), data_samples, strict=True)
            return [dict(pred_map=heat, gaze_map=gaze) for heat, gaze in pairs]
        if self.loss == 'mse':
            return dict(loss_mse=functional.mse_loss(self.logits(inputs).sigmoid(), data_samples))
        return kl_cc_losses(self.logits(inputs), data_samples)


@MODELS.register_module()
class GazeHeadPredictor(BaseModel):
    """A small head on a frozen backbone. `focus gaze fit` trains it on cached features.

    It takes normalised images, and gives B x H x W maps that are positive and peak at 1.

    Args:
        backbone: An MMPretrain backbone that returns B x C x H x W feature maps.
        in_channels: The channels of each of those feature maps.
        data_preprocessor: The normalisation that the backbone was trained with.

    Example:
        >>> backbone = dict(type='ResNet', depth=18, out_indices=(2, 3))
        >>> GazeHeadPredictor(backbone, [256, 512]).eval()(torch.rand(1, 3, 96, 128)).shape
        torch.Size([1, 96, 128])
    """

    def __init__(
        self,
        backbone: dict | nn.Module,
        in_channels: Sequence[int],
        data_preprocessor: dict | None = None,
    ) -> None:
        settings = {'type': 'mmpretrain.ClsDataPreprocessor', **(data_preprocessor or {})}
        super().__init__(settings)
        self.backbone = backbone if isinstance(backbone, nn.Module) else MODELS.build(backbone)
        self.head = GazeHead(in_channels)

    def maps_of_features(self, features: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        density = self.head.density(features)[:, None]
        heat = functional.interpolate(density, tuple(size), mode='bilinear')[:, 0]
        return (heat / heat.amax(dim=(1, 2), keepdim=True)).clamp(min=FLOOR)

    def forward(self, inputs: Tensor, data_samples: None = None, mode: str = 'tensor') -> Tensor:
        if mode == 'loss':
            raise FocusError('GazeHeadPredictor is trained by `focus gaze fit`, not by a Runner.')
        return self.maps_of_features(self.backbone(inputs), inputs.shape[2:])
