"""A backbone with the preprocessing that it was trained with: images in, one vector each out."""

import json
import os
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.config import Config
from mmengine.device import get_device
from safetensors import safe_open
from torch import Tensor, nn

from ..checkpoints import HUB, fitting_weights, read_checkpoint, unmatched
from ..config_tree import of_type
from ..errors import FocusError, format_list
from ..files import PathLike
from .stored import model_from
from .stored_pipeline import UPSTREAM_LOADER, Steps, pipeline_of, scoring_steps

BASELINES = ('imagenet', 'random')
METADATA_KEY = 'focus_plugin'
_DEFAULT_SIZE = 224
_SIZED_STEPS = ('FocusViews', 'FocusCrop', 'RandomResizedCrop', 'Resize')


@dataclass
class Preprocessing:
    """Pipeline steps that give BGR or grey levels 0-255, and the normalisation after them."""

    steps: Steps
    mean: list[float]
    std: list[float]
    to_rgb: bool

    @classmethod
    def of_config(cls, config: Config, source: PathLike, size: int | None) -> 'Preprocessing':
        settings = config.model.get('data_preprocessor') or {}
        steps = scoring_steps(config)
        if not steps or size:
            training = pipeline_of(config, 'train_dataloader')
            size = size or _view_size(training)
            if size is None:
                raise FocusError(f'{source} does not say its image size. Give it with --size.')
            steps = _resized(steps or training, size)
        mean, std = settings.get('mean') or [0.0], settings.get('std') or [1.0]
        to_rgb = bool(settings.get('to_rgb') or settings.get('bgr_to_rgb'))
        return cls(steps, list(mean), list(std), to_rgb)

    def normalise(self, images: Tensor, channels: int) -> Tensor:
        """Turn N x H x W x C levels into a network's input."""
        images = images.float().flip(-1) if self.to_rgb else images.float()
        images = images.expand(-1, -1, -1, channels)
        images = (images - images.new_tensor(self.mean)) / images.new_tensor(self.std)
        return images.permute(0, 3, 1, 2)


def _resized(steps: Steps, size: int | tuple[int, int]) -> Steps:
    """Whole images at `size`, loaded and normalised as by `steps`, or else by our loader."""
    loaders = of_type(steps, 'LoadMedicalImage', UPSTREAM_LOADER) or [dict(type='LoadMedicalImage')]
    resize = dict(type='Resize', scale=size, keep_ratio=False, interpolation='area')
    return [loaders[0], resize, *map(dict, of_type(steps, 'Normalize')[:1])]


def _view_size(steps: Steps) -> Any:
    """The last size that the steps set, also inside wrappers such as `MultiView`."""
    sized = of_type(steps, *_SIZED_STEPS)
    return sized[-1].get('scale', _DEFAULT_SIZE) if sized else None


def pooled(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    """One vector for each image, from a backbone's last feature map or tokens."""
    features = output[-1] if isinstance(output, tuple | list) else output
    if features.ndim == 4:
        return features.float().mean(dim=(2, 3))
    return features.float().mean(dim=1) if features.ndim == 3 else features.float()


class Encoder(nn.Module):
    """Takes N x H x W x C images as `preprocessing.steps` leave them."""

    def __init__(self, backbone: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.backbone = backbone
        self.preprocessing = preprocessing
        first = next((m for m in backbone.modules() if isinstance(m, nn.Conv2d)), None)
        self.channels = first.in_channels if first else 3
        # What the checkpoint says of its training, for the leak check.
        self.training_images: dict[str, str] = {}
        self.gaze_roots: list[str] = []

    def forward(self, images: Tensor) -> Tensor:
        return pooled(self.backbone(self.preprocessing.normalise(images, self.channels)))


def training_images(checkpoint: dict[str, Any]) -> dict[str, str]:
    """{relative path: content digest}; empty if the checkpoint does not list them."""
    return checkpoint.get('meta', {}).get('focus', {}).get('images') or {}


def stored_encoder(checkpoint: dict[str, Any], source: PathLike, size: int | None) -> Encoder:
    """The backbone of an MMEngine checkpoint, which holds its own config."""
    model, config = model_from(checkpoint, source)
    if not hasattr(model, 'backbone'):
        raise FocusError(f'{source} has no backbone. Give a pre-trained model or a classifier.')
    encoder = Encoder(
        model.get_submodule('backbone'), Preprocessing.of_config(config, source, size)
    )
    encoder.training_images = training_images(checkpoint)
    training = pipeline_of(config, 'train_dataloader')
    encoder.gaze_roots = [step['gaze_root'] for step in training if step.get('gaze_root')]
    return encoder.eval()


def baseline_weights(source: str, architecture: str) -> str | None:
    """The file or hub name that `source` stands for; None for random weights."""
    if source == 'imagenet':
        # torchvision's ResNets are the papers' baseline; timm's default ones are newer.
        tag = '.tv_in1k' if architecture.removeprefix('resnet').isdigit() else ''
        if tag or '.' in architecture:
            return f'{HUB}timm/{architecture}{tag}'
        return f'{HUB}{_timm_network(architecture).pretrained_cfg["hf_hub_id"]}'
    return None if source == 'random' else source


def load_encoder(
    source: PathLike, architecture: str = 'resnet50', size: int | None = None, seed: int = 0
) -> Encoder:
    """In eval mode on the best device.

    `source` is an MMEngine checkpoint or a file from `focus export`, which describe themselves;
    or 'imagenet', 'random' or a file of plain weights for the timm network `architecture`.
    """
    weights = baseline_weights(str(source), architecture)
    checkpoint = read_checkpoint(weights) if weights else {}
    if 'cfg' in checkpoint.get('meta', {}):
        encoder = stored_encoder(checkpoint, source, size)
    else:
        exported = _export_description(weights)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = _timm_network(exported.get('architecture', architecture))
        if weights:
            _load_whole(network, weights)
        mean, std = ([255 * v for v in network.pretrained_cfg[key]] for key in ('mean', 'std'))
        fixed = network.pretrained_cfg.get('fixed_input_size')
        own_size = network.pretrained_cfg['input_size'][-1] if fixed else _DEFAULT_SIZE
        if fixed and size not in (None, own_size):
            raise FocusError(f'This network takes only {own_size} px images. Leave out --size.')
        preprocessing = Preprocessing(_resized([], own_size), mean, std, True)
        if exported:
            preprocessing = Preprocessing(**exported['preprocessing'])
        if size:
            preprocessing.steps = _resized(preprocessing.steps, size)
        encoder = Encoder(network, preprocessing)
    return encoder.to(get_device()).eval()


def _timm_network(architecture: str) -> Any:
    import timm

    if ':' in architecture or not timm.is_model(architecture):
        raise FocusError(f'timm has no network {architecture!r}. Name one such as resnet50.')
    return timm.create_model(architecture, num_classes=0)


def _load_whole(network: Any, source: str) -> None:
    weights = fitting_weights(network, source, None)
    own = network.state_dict()
    # A ResNet-101 holds every weight of a ResNet-50, and more under the same layers.
    layers = {name.partition('.')[0] for name in own}
    extra = [name for name in weights if name not in own and name.partition('.')[0] in layers]
    head = network.pretrained_cfg.get('classifier') or ()
    extra = [name for name in extra if not name.startswith(head)]
    if wrong := unmatched(network, weights) + extra:
        raise FocusError(
            f'{source} is not a {network.pretrained_cfg["architecture"]}: it differs in '
            f'{format_list(wrong, 3)}. Name its architecture with --backbone.'
        )
    network.load_state_dict(weights, strict=False)


def _export_description(weights: str | None) -> dict[str, Any]:
    if not weights or weights.startswith(HUB) or not weights.endswith('.safetensors'):
        return {}
    with safe_open(os.path.expanduser(weights), 'pt') as file:
        return json.loads((file.metadata() or {}).get(METADATA_KEY, '{}'))
