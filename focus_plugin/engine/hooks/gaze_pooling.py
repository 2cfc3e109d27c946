"""Teaching a classifier's `GazePooling` from the training images that have a map."""

from collections.abc import Iterator
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch
from mmengine import dist
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS
from torch import Tensor, nn
from tqdm import trange

from ...errors import FocusError
from ...models.gaze_head import GazeHead
from ...models.gaze_pooling import GazePooling
from ...transforms.alignment import GAZE, leaves
from ...transforms.loading import LoadGazeMap
from ...transforms.packing import PackInputsWithGaze
from ..unwrapping import model_of

_VIEWS_OF_EACH = 4


@HOOKS.register_module()
class GazePoolingHook(Hook):
    """Trains the head of a classifier's `GazePooling` neck.

    Before the first step, it fits the head to the initial features of images that have a map, so
    that a few maps are enough. It then adds `loss_gaze` to every step, which keeps the head in
    line with the changing backbone. Only the training pipeline's maps reach it. That pipeline
    needs `LoadGazeMap` and `PackInputsWithGaze`.

    Args:
        loss_weight: The weight of `loss_gaze` beside the classification loss.
        warm_start_images: The most augmented images for the first fit. 0 leaves it out.

    Example:
        >>> neck = dict(type='GazePooling', in_channels=2048)
        >>> model = dict(neck=neck, head=dict(in_channels=4096))
        >>> custom_hooks = [dict(type='GazePoolingHook')]
    """

    # Before hooks that copy or compile the model.
    priority = 'HIGH'

    def __init__(self, loss_weight: float = 0.3, warm_start_images: int = 384) -> None:
        if loss_weight <= 0 or warm_start_images < 0:
            raise FocusError(
                'GazePoolingHook needs `loss_weight` > 0 and `warm_start_images` >= 0.'
            )
        self.loss_weight, self.warm_start_images = loss_weight, warm_start_images
        self._handles: list[Any] = []
        self._features: Any = None

    def before_train(self, runner: Runner) -> None:
        self._model = model = model_of(runner)
        necks = [module for module in model.modules() if isinstance(module, GazePooling)]
        if len(necks) != 1 or necks[0].head is None:
            raise FocusError(
                "GazePoolingHook needs a classifier with neck=dict(type='GazePooling', ...) that "
                'predicts a map. Add that neck, or remove the hook.'
            )
        self._neck, self._head = necks[0], necks[0].head
        maps = _training_maps(runner.train_dataloader.dataset)
        count = len(set(maps.values()))
        runner.logger.info(f'GazePoolingHook: learning from training maps: {count}')
        self._neck.is_supervised = True
        if runner.iter == 0:
            self._neck.maps_used.fill_(count)
            if self.warm_start_images:
                self._warm_start(runner, list(maps), self._head)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # The handles last for one step, so that no copy of the model and no evaluation has them.
        self._remove_handles()
        self._batch = data_batch
        self._handles = [
            self._neck.register_forward_pre_hook(self._keep_features),
            self._model.register_forward_hook(self._add_loss),
        ]

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        self._remove_handles()

    def _remove_handles(self) -> None:
        while self._handles:
            self._handles.pop().remove()
        self._features = self._batch = None

    def _keep_features(self, neck: nn.Module, args: tuple) -> None:
        self._features = args[0]

    def _add_loss(self, model: nn.Module, args: tuple, output: Any) -> Any:
        if not isinstance(output, dict):  # Not the training pass, but one such as GRM's.
            return output
        features, maps = self._features, _maps_of(self._batch)
        if getattr(model.data_preprocessor, 'batch_augments', None):
            # Mixup and CutMix blend images but not maps, so the head gets the unmixed images.
            chosen = maps.flatten(1).any(dim=1).nonzero()[:, 0].tolist() or [0]
            chosen *= 2 if len(chosen) == 1 else 1  # for BatchNorm
            features, maps = self._unmixed_features(self._batch, chosen), maps[chosen]
        loss = self._neck.loss(features, maps.to(self._neck.maps_used.device))
        return {**output, 'loss_gaze': self.loss_weight * loss}

    def _unmixed_features(self, batch: dict, chosen: list[int]) -> Any:
        data = dict(inputs=[batch['inputs'][index] for index in chosen])
        return self._model.backbone(self._model.data_preprocessor(data, False)['inputs'])

    def _warm_start(self, runner: Runner, with_maps: list[int], head: GazeHead) -> None:
        loader, seed = runner.train_dataloader, runner.seed or 0
        size = getattr(loader.batch_sampler, 'batch_size', 16)
        batches = -(-min(self.warm_start_images, _VIEWS_OF_EACH * len(with_maps)) // size)
        indices = cycle(np.random.default_rng(seed).permutation(with_maps).tolist())
        features, maps = [], []
        self._model.train()  # BatchNorm must behave as it will in training.
        for _ in trange(batches, desc='Fitting the gaze head', leave=False, disable=None):
            batch = loader.collate_fn([loader.dataset[index] for index in islice(indices, size)])
            with torch.no_grad(), runner.optim_wrapper.optim_context(runner.model):
                outputs = self._unmixed_features(batch, list(range(size)))
            features.append([f.to('cpu', torch.bfloat16) for f in self._neck.feature_maps(outputs)])
            maps.append(_maps_of(batch))
        head.fit([torch.cat(layer) for layer in zip(*features, strict=True)], torch.cat(maps), seed)
        for tensor in head.state_dict().values():
            dist.broadcast(tensor)


def _maps_of(batch: dict) -> Tensor:
    return torch.stack([sample.get(GAZE) for sample in batch['data_samples']])


def _map_loaders(dataset: Any) -> Iterator[Any]:
    """The `LoadGazeMap` of each sample, in order, through MMEngine's wrappers."""
    if hasattr(dataset, 'datasets'):
        for inner in dataset.datasets:
            yield from _map_loaders(inner)
    elif hasattr(dataset, 'dataset'):
        yield from islice(cycle(_map_loaders(dataset.dataset)), len(dataset))
    else:
        transforms = list(leaves(getattr(dataset, 'pipeline', [])))
        loader = next((t for t in transforms if isinstance(t, LoadGazeMap)), None)
        if loader is None or not any(isinstance(t, PackInputsWithGaze) for t in transforms):
            raise FocusError(
                'GazePooling learns from maps. In the training pipeline, put LoadGazeMap with '
                'allow_missing=True after the image loader, and replace PackInputs with '
                'PackInputsWithGaze.'
            )
        yield from [loader] * len(dataset)


def _training_maps(dataset: Any) -> dict[int, Any]:
    """The file of each training sample that has a map."""
    maps = {}
    for index, loader in enumerate(_map_loaders(dataset)):
        is_template = loader.control == 'centre' or loader.root.is_file()
        file = loader.gaze_root if is_template else loader.map_file(dataset.get_data_info(index))
        if is_template or file.is_file():
            maps[index] = file
    if not maps:
        raise FocusError('No training image has a map for GazePooling. Check --gaze-root.')
    return maps
