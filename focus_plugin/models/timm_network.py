"""A timm network as a backbone."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from mmengine.logging import print_log
from mmengine.model import BaseModule
from mmengine.runner import load_state_dict
from mmpretrain.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate

from ..checkpoints import fitting_weights, unmatched
from ..config_tree import of_type
from ..errors import FocusError, format_list
from .precision import has_amx

Layers = Sequence[int | str]
_MOST_TOKENS = 1400  # DINOv2 at its own 518 px


def timm_settings(name: str) -> Any:
    """timm's `PretrainedCfg` for a name, with or without the tag of its weights."""
    import timm

    # timm would download from a name with a source in front, also out of a stored config.
    if ':' not in name and timm.is_model(name):
        tags = timm.models.get_arch_pretrained_cfgs(name.partition('.')[0])
        if '.' not in name or name in tags:
            return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
        raise FocusError(f'timm has no weights {name!r}. It has: {", ".join(tags) or "none"}.')
    raise FocusError(f'timm has no network {name!r}. Name one such as resnet50.')


def middle_layer(layer_count: int) -> int:
    """The layer at two thirds of the depth, whose features often transfer best."""
    return round(layer_count * 2 / 3)


def layer_numbers(layers: Layers, layer_count: int, network: str) -> list[int]:
    """Resolve 'middle' and 'last', and sort the layers, which count from 1."""
    named: dict[Any, int] = {'middle': middle_layer(layer_count), 'last': layer_count}
    numbers = {named.get(layer, layer) for layer in layers}
    valid = [number for number in range(1, layer_count + 1) if number in numbers]
    if not valid or len(valid) < len(numbers):
        raise FocusError(
            f"{network} has the layers 1 to {layer_count}, 'middle' and 'last', not {layers}."
        )
    return valid


@MODELS.register_module()
class TimmNetwork(BaseModule):
    """Any timm network, giving its pooled features or the feature maps of chosen layers.

    Layers count from 1. They are the blocks of a vision transformer, or the stages of a
    convolutional network. A transformer resizes its input to the nearest multiple of its patch
    size, so that a feature map always covers the whole input.

    Args:
        model_name: A timm architecture, such as 'densenet121'. A tag after a dot is allowed.
        out_layers: None gives timm's pooled features or class token, so a classifier needs no
            neck. Layer numbers, 'middle' or 'last' give those layers' B x C x H x W feature maps,
            in ascending order. Deeper layers are then neither run nor trained.
        frozen_stages: Freeze the stem and this many layers. -1 freezes nothing.
        drop_path_rate: The rate of stochastic depth.
        dynamic_img_size: False limits a transformer to the image size that it was trained at.
        init_cfg: `dict(type='Pretrained', checkpoint=...)`, with a file or an `hf://` name.

    Example:
        >>> backbone = TimmNetwork('vit_small_patch14_dinov2', out_layers=(8, 12))
        >>> [tuple(layer.shape) for layer in backbone(torch.rand(1, 3, 224, 224))]
        [(1, 384, 16, 16), (1, 384, 16, 16)]
    """

    is_init: bool

    def __init__(
        self,
        model_name: str,
        out_layers: Layers | None = None,
        frozen_stages: int = -1,
        drop_path_rate: float = 0.0,
        dynamic_img_size: bool = True,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.model_name = model_name
        options = dict(drop_path_rate=drop_path_rate) if drop_path_rate else {}
        self.timm_model, self.size_options = _create(model_name, dynamic_img_size, options)
        settings = timm_settings(model_name)
        fixed = settings.fixed_input_size and not self.size_options
        self.fixed_size = tuple(settings.input_size[1:]) if fixed else None
        info = getattr(self.timm_model, 'feature_info', ())
        # timm lists the stem of some convolutional networks as a layer.
        layers = [layer for layer in getattr(info, 'info', info) if layer['reduction'] > 2]
        self._layer_names = [layer['module'] for layer in layers]
        self.layer_count = len(layers)
        self.size_multiple = layers[-1]['reduction'] if self.size_options else 1
        self._attentions: list[Any] = [m for m in self.modules() if getattr(m, 'fused_attn', False)]
        self.out_layers = None
        if out_layers is not None:
            self.out_layers = layer_numbers(out_layers, self.layer_count, model_name)
        self.frozen_stages = frozen_stages
        for module in self._frozen_modules():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
        self.train()

    def init_weights(self) -> None:
        """Load the pre-trained weights, which upstream would miss under timm's own names."""
        starts = of_type(self.init_cfg, 'Pretrained')
        if self.is_init or not starts:
            return super().init_weights()
        for start in starts:
            source = start['checkpoint']
            weights = fitting_weights(self, source, start.get('prefix'))
            load_state_dict(self, weights, logger='silent')
            print_log(f'{self.model_name} starts from {source}.', 'current')
            if new := format_list(unmatched(self, weights), 3):
                print_log(f'{source} has no weights for {new}.', 'current', logging.WARNING)
        self.is_init = True

    def _frozen_modules(self) -> list[nn.Module]:
        """The frozen layers, and the unused ones. timm lists modules in the order of their use."""
        names, modules = zip(*self.timm_model.named_modules(), strict=True)

        def end_of(layer: int) -> int:
            name = self._layer_names[max(layer, 1) - 1]
            inside = [i for i, other in enumerate(names) if f'{other}.'.startswith(f'{name}.')]
            return inside[-1] + 1 if layer else inside[0]

        if self.frozen_stages >= self.layer_count:
            return list(modules)
        frozen = modules[: end_of(self.frozen_stages)] if self.frozen_stages >= 0 else ()
        return [*frozen, *(modules[end_of(self.out_layers[-1]) :] if self.out_layers else ())]

    def train(self, mode: bool = True) -> 'TimmNetwork':
        super().train(mode)
        for module in self._frozen_modules() if mode else ():
            module.training = False
        return self

    def input_size(self, size: Sequence[int]) -> tuple[int, ...]:
        """The height and width at which the timm network sees images of this size."""
        if self.fixed_size and tuple(size) != self.fixed_size:
            raise FocusError(
                f'{self.model_name} takes only {self.fixed_size[1]} x {self.fixed_size[0]} px '
                f'images, and got {size[1]} x {size[0]}. Use that size, or another network.'
            )
        return tuple(max(1, round(side / self.size_multiple)) * self.size_multiple for side in size)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        size = self.input_size(images.shape[2:])
        if size != images.shape[2:]:
            images = interpolate(images, size, mode='bilinear')
        tokens = size[0] * size[1] / self.size_multiple**2
        fused = not images.is_cpu or _fused_attention_is_faster(tokens)
        for attention in self._attentions:
            if attention.fused_attn != fused:
                attention.fused_attn = fused
        if self.out_layers is None:
            return (self.timm_model(images),)
        from_end = [layer - self.layer_count - 1 for layer in self.out_layers]
        return tuple(
            self.timm_model.forward_intermediates(
                images, indices=from_end, norm=True, stop_early=True, intermediates_only=True
            )
        )


def _fused_attention_is_faster(tokens: float) -> bool:
    """On a CPU without AMX, torch's fused bfloat16 kernel takes three times as long as products.

    Those need memory for every pair of tokens, so training and large images keep the kernel.
    """
    frozen_in_bfloat16 = torch.is_autocast_enabled('cpu') and not torch.is_grad_enabled()
    return not frozen_in_bfloat16 or tokens > _MOST_TOKENS or has_amx()


def _create(name: str, any_size: bool, options: dict) -> tuple[Any, dict[str, bool]]:
    """The network, and the options, if any, that free it from the size it was trained at."""
    import timm

    if timm_settings(name).fixed_input_size and any_size:
        swin = name.startswith('swin')
        resizing = dict(strict_img_size=False) if swin else dict(dynamic_img_size=True)
        # timm does not say which networks have the option: some refuse it, and some ignore it.
        with suppress(TypeError, ValueError):
            network = timm.create_model(name, num_classes=0, **options, **resizing)
            if swin or getattr(network, 'dynamic_img_size', False):
                return network, resizing
    return timm.create_model(name, num_classes=0, **options), {}
