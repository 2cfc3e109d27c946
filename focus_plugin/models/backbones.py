"""A backbone from any source, with the preprocessing that it was trained with."""

import json
import os
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from safetensors import safe_open
from torch import Tensor, nn

from ..checkpoints import HUB, fitting_weights, read_checkpoint, unmatched
from ..config_tree import type_name
from ..errors import FocusError, format_list
from ..files import PathLike
from ..images import LEGACY_SCALING
from ..lineage import Lineage
from .preprocessing import DEFAULT_SIZE, Preprocessing, Size
from .stored import build_module, model_from
from .stored_pipeline import LOADER
from .timm_network import Layers, TimmNetwork, layer_numbers, middle_layer, timm_settings

TIMM_HUB = f'{HUB}timm/'
EXPORT_KEY = 'focus_plugin'
_DEFAULT_ARCHITECTURE = 'resnet50'
_RESNETS = ('ResNet', 'ResNetV1c', 'ResNetV1d', 'ResNeXt', 'SEResNet', 'SEResNeXt')


@dataclass(frozen=True)
class Backbone:
    """A network in eval mode, the config that builds it, and how images must reach it."""

    module: Any
    settings: dict[str, Any]
    preprocessing: Preprocessing
    lineage: Lineage
    config: Config | None = None  # That of the run that trained it.
    meta: dict[str, Any] = field(default_factory=dict)  # That of its checkpoint.
    is_hub: bool = False

    @property
    def layer_count(self) -> int:
        """Of an upstream backbone that is no ResNet, only the last layer is offered."""
        if isinstance(self.module, TimmNetwork):
            return self.module.layer_count
        return self.module.num_stages if type_name(self.settings) in _RESNETS else 1

    @property
    def middle_layer(self) -> int:
        return middle_layer(self.layer_count)

    def with_layers(self, layers: Layers) -> 'Backbone':
        """The same weights in a network that gives these layers' B x C x H x W feature maps."""
        name, old = type_name(self.settings), self.module
        numbers = layer_numbers(layers, self.layer_count, self.settings.get('model_name', name))
        settings = {key: value for key, value in self.settings.items() if key != 'frozen_stages'}
        if isinstance(old, TimmNetwork):
            settings['out_layers'] = numbers
        elif name in _RESNETS:
            stages = numbers[-1]
            settings.update(
                num_stages=stages,
                strides=old.strides[:stages],
                dilations=old.dilations[:stages],
                out_indices=[number - 1 for number in numbers],
            )
        else:
            if isinstance(settings.get('out_indices'), list | tuple):
                settings['out_indices'] = settings['out_indices'][-1:]
            for option, value in dict(out_type='featmap', gap_before_final_norm=False).items():
                if hasattr(old, option):
                    settings[option] = value
        with torch.random.fork_rng(devices=[]):
            module = build_module(settings)
        module.load_state_dict(old.state_dict(), strict=False)
        module.to(next(old.parameters()).device).eval()
        return replace(self, module=module, settings=settings)


def pooled(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    """One vector for each image, from a backbone's last feature map or tokens."""
    features = output[-1] if isinstance(output, tuple | list) else output
    if features.ndim == 4:
        return features.float().mean(dim=(2, 3))
    return features.float().mean(dim=1) if features.ndim == 3 else features.float()


def baseline_weights(source: str, architecture: str | None = None) -> str | None:
    """The file or hub name that `source` stands for; None for random weights."""
    if source == 'imagenet':
        source = TIMM_HUB + (architecture or _DEFAULT_ARCHITECTURE)
    name = source.removeprefix(TIMM_HUB)
    if name != source and '.' not in name:
        # torchvision's ResNets are the papers' baseline; timm's default ones are newer.
        classic = name.removeprefix('resnet').isdigit()
        hub_name = f'timm/{name}.tv_in1k' if classic else timm_settings(name).hf_hub_id
        if not hub_name:
            raise FocusError(f'timm has no weights for {name} on the Hugging Face hub.')
        return HUB + hub_name
    return None if source == 'random' else source


def timm_preprocessing(name: str) -> Preprocessing:
    settings = timm_settings(name)
    mean, std = ([round(255 * v, 6) for v in values] for values in (settings.mean, settings.std))
    return Preprocessing([], mean, std, to_rgb=True)


def export_description(weights: str) -> dict[str, Any]:
    """What `focus export` wrote into the file; empty for any other weights."""
    file = os.path.expanduser(weights)
    if not (file.endswith('.safetensors') and os.path.isfile(file)):
        return {}
    with safe_open(file, 'pt') as opened:
        return json.loads((opened.metadata() or {}).get(EXPORT_KEY, '{}'))


def exported_preprocessing(description: dict[str, Any]) -> Preprocessing:
    settings = dict(description['preprocessing'])
    # JSON has no tuples, which MMCV's transforms require for a size.
    pipeline = [
        {key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()}
        for stored in settings.pop('steps')
    ]
    if description['format'] == 1 and pipeline[0]['type'] == LOADER:
        pipeline[0]['scaling'] = LEGACY_SCALING
    return Preprocessing(pipeline, **settings)


def stored_backbone(
    checkpoint: dict[str, Any], source: PathLike, size: Size | None = None
) -> Backbone:
    """The backbone of an MMEngine checkpoint, which holds its own config."""
    model, config = model_from(checkpoint, source)
    if not config.model.get('backbone'):
        raise FocusError(f'{source} has no backbone. Give a pre-trained model or a classifier.')
    preprocessing = replace(Preprocessing.of_model(model, config, source, size), custom=None)
    settings = config.model.backbone.to_dict()
    lineage = Lineage.of_checkpoint(checkpoint, source)
    return Backbone(model.backbone, settings, preprocessing, lineage, config, checkpoint['meta'])


def load_backbone(
    source: PathLike, architecture: str | None = None, size: Size | None = None, seed: int = 0
) -> Backbone:
    """Load a backbone onto the best device.

    Args:
        source: `hf://timm/NAME`, a checkpoint or a file from `focus export`, which all describe
            themselves; or 'imagenet', 'random' or a file of plain weights.
        architecture: The timm network of a source that does not describe itself. By default,
            resnet50.
        size: The images' side, or their height and width. By default, that of the training, or 224.
        seed: Decides random weights.

    Example:
        >>> backbone = load_backbone('hf://timm/vit_small_patch14_dinov2.lvd142m', size=224)
        >>> inputs = backbone.preprocessing.normalise(torch.zeros(1, 3, 224, 224))
        >>> middle, last = backbone.with_layers(['middle', 'last']).module(inputs)
    """
    weights = baseline_weights(str(source), architecture)
    checkpoint = read_checkpoint(weights) if weights else {}
    if 'cfg' in checkpoint.get('meta', {}):
        return stored_backbone(checkpoint, source, size)
    exported = export_description(weights) if weights else {}
    name = exported.get('architecture') or _timm_name(weights, architecture)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        module = TimmNetwork(name)
    if weights:
        _load_whole(module.timm_model, weights)
    preprocessing = exported_preprocessing(exported) if exported else timm_preprocessing(name)
    if size or not exported:
        preprocessing = preprocessing.resized(size or module.fixed_size or DEFAULT_SIZE)
    public = not weights or weights.startswith(HUB)
    return Backbone(
        module.to(get_device()).eval(),
        dict(type='TimmNetwork', model_name=name),
        preprocessing,
        Lineage() if public else Lineage.of_checkpoint(checkpoint, source),
        is_hub=str(source).startswith(TIMM_HUB),
    )


def _timm_name(weights: str | None, architecture: str | None) -> str:
    """The timm name that settles both the network and its normalisation."""
    import timm

    if weights and weights.startswith(TIMM_HUB):
        named = weights.removeprefix(TIMM_HUB)
        # A few of timm's repositories are not named after a network.
        if not architecture or timm.is_model(named):
            return named
    name = architecture or _DEFAULT_ARCHITECTURE
    tags = timm.models.get_arch_pretrained_cfgs(name) if weights and '.' not in name else {}
    examples = {(settings.mean, settings.std): tag for tag, settings in tags.items()}
    if len(examples) > 1:
        choices = '; '.join(
            f'{tag} has the mean {mean[0]:g}' for (mean, _), tag in examples.items()
        )
        raise FocusError(
            f'Weights for {name} differ in their normalisation, and {weights} does not state its '
            f'own. Give --backbone the full name of the weights that it comes from ({choices}).'
        )
    return name


def _load_whole(network: nn.Module, source: str) -> None:
    weights = fitting_weights(network, source, None)
    own, about = network.state_dict(), vars(network)['pretrained_cfg']
    # A ResNet-101 holds every weight of a ResNet-50, and more under the same layers.
    layers = {name.partition('.')[0] for name in own}
    extra = [name for name in weights if name not in own and name.partition('.')[0] in layers]
    extra = [name for name in extra if not name.startswith(about.get('classifier') or ())]
    if wrong := unmatched(network, weights) + extra:
        raise FocusError(
            f'{source} is not a {about["architecture"]}: it differs in {format_list(wrong, 3)}. '
            'Name its architecture with --backbone.'
        )
    network.load_state_dict(weights, strict=False)
