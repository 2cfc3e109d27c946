"""Making a config fit the pre-trained weights that it starts from."""

import inspect
import math
import os
from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
from mmengine.config import Config, ConfigDict
from mmengine.logging import print_log
from mmpretrain.registry import MODELS

from ..checkpoints import read_checkpoint
from ..config_tree import of_type, type_name
from ..errors import FocusError
from ..models.backbones import (
    TIMM_HUB,
    baseline_weights,
    export_description,
    exported_preprocessing,
    timm_preprocessing,
)
from ..models.preprocessing import Preprocessing
from ..models.stored import build_module, stored_config
from ..models.stored_pipeline import LOADER, pipeline_of
from ..models.timm_network import timm_settings
from ..shipped import find_config

_TIMM = 'TimmNetwork'
_RESNET_DEPTHS = {f'resnet{depth}': depth for depth in (18, 34, 50, 101, 152)}
# Settings that belong to one run, and not to its weights.
_OF_THE_RUN = (
    *('init_cfg', 'frozen_stages', 'norm_eval', 'with_cp', 'zero_init_residual'),
    *('drop_path_rate', 'out_layers', 'dynamic_img_size'),
)
_DEPTH_NAMES = ('layer_count', 'num_stages', 'num_layers')
# The fraction of a backbone's weights that must be found for it to count as the same network.
_ENOUGH = 0.75
_AVERAGE = 'GlobalAveragePooling'
_TRIAL_SIZE = (224, 224)


def apply_backbone(cfg: Config, source: str | None = None, given: Collection[str] = ()) -> None:
    """Give a config the architecture and normalisation of the weights that it starts from.

    That needs weights which describe themselves: `hf://timm/NAME`, a checkpoint, or a file from
    `focus export`. The config's own backbone stays if they fit it. Otherwise it is replaced, and
    the neck and the head take its width. A transformer that replaces a convolutional network also
    brings the optimizer of `finetune_vit`. Nothing is downloaded.

    Args:
        cfg: The config to change.
        source: The weights. By default, `model.backbone.init_cfg.checkpoint`.
        given: The keys that the user set by hand. A `mean`, `std`, `scaling`, `frozen_stages` or
            `lr` among them is kept. So is a network that they or the config's file chose,
            unless `source` is given.
    """
    backbone: Any = (cfg.get('model') or {}).get('backbone')
    if source:
        if not backbone:
            raise FocusError(f'{cfg.filename} has no model.backbone to load {source} into.')
        weights = baseline_weights(os.fspath(source))
        backbone['init_cfg'] = weights and dict(type='Pretrained', checkpoint=weights)
    starts = of_type(backbone.get('init_cfg'), 'Pretrained') if backbone else []
    if not (starts and starts[0].get('checkpoint')):
        return
    weights = starts[0]['checkpoint'] = baseline_weights(os.fspath(starts[0]['checkpoint']))
    if not (weights and (described := _describe(weights, backbone))):
        return
    old, new, preprocessing = _Network(backbone), _Network(described[0]), described[1]
    by_hand = {key.rpartition('.')[2] for key in given}
    if replaced := not old.can_start_from(new):
        if not source and _network_was_chosen(old, new, given):
            return  # Loading will refuse the weights.
        print_log(f'The backbone is now {new}, not {old}, to fit {weights}.')
        own_rate = by_hand & {'lr', 'optimizer', 'paramwise_cfg', 'optim_wrapper'}
        if new.is_transformer and not (old.is_transformer or own_rate):
            _use_transformer_rates(cfg)
        if backbone.get('frozen_stages', 0) > 0 and 'frozen_stages' not in by_hand:
            # The same fraction of the depth stays frozen.
            fraction = backbone['frozen_stages'] / max(old.layer_count, backbone['frozen_stages'])
            backbone['frozen_stages'] = round(fraction * new.layer_count)
        _replace_backbone(cfg, new.settings)
    if replaced or cfg.model.backbone.get('out_layers'):
        _fit_neck_and_head(cfg.model)
    if not by_hand & {'mean', 'std', 'data_preprocessor'}:
        _normalise_like(cfg, preprocessing, replaced)
    if 'scaling' not in by_hand:
        _scale_like(cfg, preprocessing)


def _describe(weights: str, backbone: dict) -> tuple[dict, Preprocessing] | None:
    """The settings of the weights' network and its preprocessing, if they state them."""
    import timm

    name = weights.removeprefix(TIMM_HUB)
    if name != weights and timm.is_model(name):
        return _timm_backbone(name, backbone), timm_preprocessing(name)
    if not os.path.isfile(os.path.expanduser(weights)):
        return None
    try:
        checkpoint = read_checkpoint(weights)
        if exported := export_description(weights):
            network = _timm_backbone(exported['architecture'], backbone)
            return network, exported_preprocessing(exported)
        config = stored_config(checkpoint, weights)
    except FocusError:  # Plain weights. If they cannot be read, loading them will say why.
        return None
    if not config.model.get('backbone'):
        return None
    stated = config.model.get('data_preprocessor') or {}
    return config.model.backbone.to_dict(), Preprocessing(
        pipeline_of(config, 'train_dataloader', 'test_dataloader'),
        list(stated.get('mean') or ()),
        list(stated.get('std') or ()),
        bool(stated.get('to_rgb') or stated.get('bgr_to_rgb')),
    )


def _timm_backbone(name: str, backbone: dict) -> dict:
    depth = _RESNET_DEPTHS.get(name.partition('.')[0])
    if depth and type_name(backbone) == 'ResNet':
        return dict(type='ResNet', depth=depth)
    return dict(type=_TIMM, model_name=name)


class _Network:
    """What a backbone's settings build. That is slow, so it is done only if needed."""

    def __init__(self, settings: dict) -> None:
        kept = {key: value for key, value in settings.items() if key not in _OF_THE_RUN}
        if type_name(kept.get('norm_cfg') or {}) in ('BN', 'SyncBN'):
            del kept['norm_cfg']
        self.settings = kept

    def __str__(self) -> str:
        size = self.settings.get('depth') or self.settings.get('arch') or ''
        return self.settings.get('model_name') or f'{type_name(self.settings)} {size}'.strip()

    @cached_property
    def module(self) -> Any:
        return build_module(self.settings)

    @property
    def layer_count(self) -> int:
        return next((getattr(self.module, n) for n in _DEPTH_NAMES if hasattr(self.module, n)), 0)

    @property
    def is_transformer(self) -> bool:
        return any(type(part).__name__.endswith('Attention') for part in self.module.modules())

    def can_start_from(self, other: '_Network') -> bool:
        """It may lack the other's last stages, or have an adapter or another input layer."""
        if self.settings == other.settings:
            return True
        if type_name(self.settings) == type_name(other.settings) == _TIMM:
            # Two timm networks can compute differently with weights of equal shapes.
            names = [network.settings['model_name'] for network in (self, other)]
            return len({(n.partition('.')[0], timm_settings(n).input_size) for n in names}) == 1
        ours, theirs = (
            {name.removeprefix('timm_model.'): p.shape for name, p in n.module.named_parameters()}
            for n in (self, other)
        )
        # A ResNet-101 holds every weight of a ResNet-50, and more in the same stages.
        stages = {name.partition('.')[0] for name in ours}
        deeper = any(name.partition('.')[0] in stages for name in theirs.keys() - ours.keys())
        filled = len(ours.items() & theirs.items()) >= _ENOUGH * len(ours)
        return filled and not deeper and self.layer_count <= (other.layer_count or math.inf)


def _network_was_chosen(old: _Network, new: _Network, given: Collection[str]) -> bool:
    """Whether the user asked for the config's network, which the weights must then not replace."""
    about_backbone = ('model.backbone', f'{type_name(old.settings)}.')
    options = {key.rpartition('.')[2] for key in given if key.startswith(about_backbone)}
    if options & {'backbone', *old.settings}:
        return True
    # A config file can change the size of its base's network, and inherit the base's weights.
    same_class = type_name(old.settings) == type_name(new.settings)
    return same_class and not options & {'checkpoint', 'init_cfg'}


def _use_transformer_rates(cfg: Config) -> None:
    """A convolutional network's optimizer ruins a pre-trained transformer in a few steps."""
    if 'optimizer' in (cfg.get('optim_wrapper') or {}):
        recipe = Config.fromfile(find_config('finetune_vit')).optim_wrapper
        for key in ('optimizer', 'paramwise_cfg', 'clip_grad'):
            cfg.optim_wrapper[key] = recipe[key]
        cfg.auto_scale_lr = dict(enable=False)


def _replace_backbone(cfg: Config, network: dict) -> None:
    old, new = cfg.model.backbone, dict(network)
    accepted = inspect.signature(MODELS.get(type_name(new))).parameters
    new |= {key: old[key] for key in _OF_THE_RUN if key in old and key in accepted}
    if type_name(old) == type_name(new):
        new = {key: old[key] for key in ('norm_cfg', 'out_indices') if key in old} | new
    elif of_type(old, 'SyncBN'):
        cfg.sync_bn = 'torch'
    if type_name(new) == _TIMM and len(old.get('out_indices', ())) > 1:
        new['out_layers'] = [index + 1 for index in old['out_indices']]
    cfg.model.backbone = ConfigDict(new)


@torch.no_grad()
def _fit_neck_and_head(model: Any) -> None:
    neck, head = model.get('neck'), model.get('head')
    if not head or isinstance(neck, list | tuple):
        return
    averages = not neck or type_name(neck) == _AVERAGE
    options = {} if averages else inspect.signature(MODELS.get(type_name(neck))).parameters
    several = bool(neck) and type_name(neck) == 'GazePooling'
    if type_name(model.backbone) == _TIMM and not (averages or 'with_avg_pool' in options):
        model.backbone.setdefault('out_layers', ('middle', 'last') if several else ('last',))
    backbone = build_module({**model.backbone, 'init_cfg': None})
    backbone.eval()
    size = getattr(backbone, 'fixed_size', None) or _TRIAL_SIZE
    features = backbone(torch.zeros(1, model.backbone.get('in_channels', 3), *size))
    widths, spatial = [feature.shape[1] for feature in features], features[-1].ndim == 4
    if averages:
        model.neck = dict(type=_AVERAGE) if spatial else None
    if 'with_avg_pool' in options:
        neck.with_avg_pool = spatial
    if 'in_channels' in options:
        neck.in_channels = widths if several else widths[-1]
    if 'in_channels' in head:
        through_neck = features if averages else build_module(neck).eval()(features)
        head.in_channels = through_neck[-1].shape[1]


def _normalise_like(cfg: Config, preprocessing: Preprocessing, replaced: bool) -> None:
    settings = cfg.model.get('data_preprocessor') or cfg.get('data_preprocessor')
    if not preprocessing.mean or of_type(cfg.get('train_dataloader'), 'Normalize'):
        return  # One of the two normalises in its pipeline.
    if not settings:
        if not cfg.model.get('head'):  # The gaze predictor has its own.
            return
        cfg.data_preprocessor = {}
        settings = cfg.data_preprocessor
    if replaced or len(settings.get('mean') or preprocessing.mean) == len(preprocessing.mean):
        order = 'bgr_to_rgb' if 'bgr_to_rgb' in settings else 'to_rgb'
        settings.update(mean=preprocessing.mean, std=preprocessing.std)
        settings[order] = preprocessing.to_rgb


def _scale_like(cfg: Config, preprocessing: Preprocessing) -> None:
    for trained in of_type(preprocessing.pipeline, LOADER)[:1]:
        for loader in of_type(cfg._cfg_dict, LOADER) if 'scaling' in trained else ():
            loader['scaling'] = trained['scaling']
