"""How a probe turns feature maps into vectors, and the classifier that does the same."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..datasets.split import Split
from ..evaluation.features import Features
from ..evaluation.inference import load_batches, run_network
from ..evaluation.linear_probe import LinearProbe
from ..evaluation.map_targets import over_input, read_targets
from ..files import PathLike
from ..gaze.controls import Controls
from ..gaze.maps import read_map, require_guidance
from ..models.backbones import Backbone
from ..models.gaze_pooling import POOLINGS, GazePooling
from ..models.stored import build_module
from ..models.timm_network import Layers, layer_numbers

# A transformer's blocks are close enough to each other that two of the middle ones beat one.
_MANY_LAYERS = 8
_IMAGES_FOR_TEMPLATE = 32
AUTO = 'auto'  # in place of layers: let validation choose them


@dataclass(frozen=True)
class Choice:
    """What validation chooses. No layers stands for the backbone's own output."""

    layers: tuple[int, ...]
    pooling: str


@dataclass(frozen=True)
class Guidance:
    """The maps that a probe learns from: a folder or a template, and how to use them."""

    root: Path
    control: str | None
    max_maps: int
    seed: int


def _layer_sets(backbone: Backbone, layers: Layers | None, guided: bool) -> list[tuple[int, ...]]:
    """The sets of layers among which validation chooses."""
    count, middle = backbone.layer_count, backbone.middle_layer
    asked_to_choose = list(layers or ()) == [AUTO]
    if layers and not asked_to_choose:
        return [tuple(layer_numbers(layers, count, 'This backbone'))]
    if not (guided or ((asked_to_choose or backbone.is_hub) and count)):
        return [()]
    inner = (count // 2, middle) if count >= _MANY_LAYERS else (middle,)
    return [inner] if middle == count else [inner, (count,)]


class ProbePooling:
    """The necks of one probe: one for each fold, which sees only that fold's training maps.

    Args:
        backbone: The frozen network.
        source: Its name in messages.
        layers: The layers that the user asked for, if any.
        guidance: Asks for a weighted mean beside the plain one.
        example: Any image, to find the features' widths.
    """

    def __init__(
        self,
        backbone: Backbone,
        source: PathLike,
        layers: Layers | None,
        guidance: Guidance | None,
        example: Path,
    ) -> None:
        self.backbone, self._guidance, self._example = backbone, guidance, example
        self._layer_sets = _layer_sets(backbone, layers, guidance is not None)
        self._poolings = POOLINGS if guidance else ('mean',)
        self._layers = sorted({layer for layers in self._layer_sets for layer in layers})
        self._features = Features(backbone, self._layers, source)
        self._widths = [layer.shape[1] for layer in self._features.read([example])]
        self._plain = GazePooling(self._widths, 'mean').to(self._features.device).eval()

    def neck(self, train: Split) -> tuple[GazePooling, Split]:
        """The neck for a training split, and the images whose maps it has learnt from."""
        if self._guidance is None:
            return self._plain, train.select([])
        gaze_root, control, max_maps, seed = astuple(self._guidance)
        preprocessing, is_template = self.backbone.preprocessing, gaze_root.is_file()
        if control == 'centre' or is_template:
            require_guidance([gaze_root] if is_template else [])
            template = Controls.centre() if control == 'centre' else read_map(gaze_root)
            files, mapped = train.files[:_IMAGES_FOR_TEMPLATE], train.select([])
            maps = over_input([template] * len(files), files, preprocessing)
        else:
            mapped, maps = read_targets(train, gaze_root, preprocessing, max_maps)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            neck = GazePooling(self._widths, fixed=control == 'mean' or not mapped)
        neck.to(self._features.device).eval()
        if neck.head is None:
            neck.fixed_map.copy_(maps.mean(dim=0))
        else:
            # The images are in a random order, so the next one's map is a random other map.
            targets = maps.roll(1, dims=0) if control == 'shuffled' else maps
            neck.head.fit(self._features.read(mapped.files, 'Images with maps'), targets, seed)
        neck.maps_used.fill_(0 if control == 'centre' else 1 if is_template else len(mapped))
        return neck, mapped

    @torch.no_grad()
    def pool(self, files: Sequence[Path], necks: Sequence[GazePooling]) -> list[Tensor]:
        """N x D for each neck, from one pass over the images."""
        width = sum(self._widths) * len(necks[0].means)
        device = self._features.device
        vectors = {neck: torch.empty(len(files), width, device=device) for neck in necks}
        for positions, layers in self._features.batches(files):
            layers = [layer.float() for layer in layers]
            for neck, pooled in vectors.items():
                pooled[positions] = neck(layers)[0]
        return [vectors[neck] for neck in necks]

    def choices(self) -> dict[Choice, Tensor]:
        """The columns of `pool` that each choice uses."""
        means = self._poolings[0].split('+')
        widths = [width for width in self._widths for _ in means]
        names = [(layer, mean) for layer in self._layers or [0] for mean in means]
        blocks = dict(zip(names, torch.arange(sum(widths)).split(widths), strict=True))
        return {
            Choice(layers, pooling): torch.cat(
                [blocks[layer, mean] for layer in layers or [0] for mean in pooling.split('+')]
            )
            for pooling in self._poolings
            for layers in self._layer_sets
        }

    def classifier(
        self, neck: GazePooling, probe: LinearProbe[Choice], multi_label: bool
    ) -> tuple[Any, dict[str, Any]]:
        """An MMPretrain classifier that computes what the probe does, and its config."""
        backbone, neck_settings = self._backbone_and_neck(neck, probe.choice)
        classes, width = probe.weight.shape
        head = dict(type='LinearClsHead', num_classes=classes, in_channels=width)
        if multi_label:
            head['type'] = 'MultiLabelLinearClsHead'
        settings = dict(
            type='ImageClassifier', backbone=backbone.settings, neck=neck_settings, head=head
        )
        with torch.random.fork_rng(devices=[]):
            model: Any = build_module(settings)
        model.backbone.load_state_dict(backbone.module.state_dict())
        model.head.fc.load_state_dict(dict(weight=probe.weight, bias=probe.bias))
        if probe.choice.pooling != 'mean':
            model.neck.load_state_dict(neck.state_dict())
        return model, settings

    def _backbone_and_neck(self, neck: GazePooling, choice: Choice) -> tuple[Backbone, dict | None]:
        backbone, average = self.backbone, dict(type='GlobalAveragePooling')
        if not choice.layers:
            batches = load_batches(
                [self._example], backbone.preprocessing, self._features.device, None
            )
            _, output = next(run_network(backbone.module, batches, self._features.device))
            if output[-1].ndim == 3:  # Tokens, whose mean is that of their feature map.
                return backbone.with_layers(['last']), average
            return backbone, average if output[-1].ndim == 4 else None
        if choice.pooling == 'mean' and len(choice.layers) == 1:
            return backbone.with_layers(choice.layers), average
        has_head = choice.pooling != 'mean' and neck.head is not None
        layers = self._layers if has_head else list(choice.layers)
        return backbone.with_layers(layers), dict(
            type='GazePooling',
            in_channels=[self._widths[self._layers.index(layer)] for layer in layers],
            pooling=choice.pooling,
            pooled_indices=[layers.index(layer) for layer in choice.layers],
            fixed=not has_head,
        )
