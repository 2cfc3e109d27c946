"""Knowing early whether pre-training learns anything."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object, get_dist_info, master_only
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from ...datasets.built import split_of
from ...datasets.index import load_index
from ...datasets.medical_images import MedicalImageDataset
from ...errors import FocusError
from ...evaluation.inference import Batch, device_of, load_batches, run_network
from ...models.backbones import pooled
from ...models.preprocessing import Preprocessing
from ..unwrapping import model_of

_TEMPERATURE = 0.07
# Healthy backbones measure 0.27 or more, and damaged ones 0.08 or less (docs/backbones.md).
_COLLAPSED_SPREAD = 0.1
_COLLAPSED_RANK = 2.0


def knn_accuracy(
    bank: Tensor, bank_labels: Tensor, queries: Tensor, labels: Tensor, neighbours: int
) -> float:
    """The percentage that the nearest by cosine get right, with the weights of Wu et al., 2018.

    For multi-label data, with a row of 0 and 1 for each image, it is the mean over the findings.
    """
    similarity = normalize(queries) @ normalize(bank).T
    nearness, nearest = similarity.topk(min(neighbours, len(bank)))
    weights = (nearness / _TEMPERATURE).exp()[..., None]
    if labels.ndim == 2:
        votes = (2 * bank_labels[nearest] - 1) * weights
        return 100 * ((votes.sum(dim=1) > 0) == labels).float().mean().item()
    votes = one_hot(bank_labels[nearest]) * weights
    return 100 * (votes.sum(dim=1).argmax(dim=1) == labels).float().mean().item()


def spread(features: Tensor) -> float:
    """The RMS distance of the unit vectors from their mean: 0 if all are one, and at most 1."""
    return normalize(features).var(dim=0, correction=0).sum().sqrt().item()


def effective_rank(features: Tensor) -> float:
    """How many directions the features use (Roy and Vetterli, 2007)."""
    centred = (features - features.mean(dim=0)).double()
    gram = centred @ centred.T if len(centred) < centred.shape[1] else centred.T @ centred
    singular = torch.linalg.eigvalsh(gram).clamp(min=0).sqrt()
    return torch.special.entr(singular / singular.sum().clamp(min=1e-30)).sum().exp().item()


@HOOKS.register_module()
class KnnHook(Hook):
    """Log `knn/accuracy`, `knn/spread` and `knn/rank` of the backbone, and warn on collapse.

    Accuracy is that of validation images against training images; it is left out when the data
    has no labelled `train` and `val`. The test split is never read. Training is not changed.

    Args:
        interval: Epochs between checks. The first and the last epoch are checked too.
        neighbours: How many training images vote.
        max_images: The most images of each split, which are read once and kept in memory.
        data_root: Where the labelled splits are. By default, the training data's root.
        ann_file: A table of labels. By default, the training data's.

    Example:
        custom_hooks = [dict(type='KnnHook', interval=5, max_images=1024)]
    """

    priority = 'LOW'

    def __init__(
        self,
        interval: int = 10,
        neighbours: int = 20,
        max_images: int = 2048,
        data_root: str | None = None,
        ann_file: str | None = None,
    ) -> None:
        if min(interval, neighbours, max_images) < 1:
            raise FocusError('KnnHook: interval, neighbours and max_images must be at least 1.')
        self.interval, self.neighbours, self.max_images = interval, neighbours, max_images
        self.data_root, self.ann_file = data_root, ann_file

    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        self.backbone, self.device = model.backbone, device_of(model)
        preprocessing = Preprocessing.of_model(model, runner.cfg, 'The config')
        rank, ranks = get_dist_info()
        self.batches: list[list[Batch]] = []
        self.labels: list[Tensor] = []
        for files, labels in self._splits(runner):
            chosen = np.random.default_rng(0).permutation(len(files))[: self.max_images]
            # Every rank takes an equal part, so none waits long enough for a collective to fail.
            own = [files[index] for index in np.array_split(chosen, ranks)[rank]]
            title = None if rank else 'kNN'
            self.batches.append(list(load_batches(own, preprocessing, self.device, title)))
            if labels is not None:
                self.labels.append(torch.as_tensor(labels[chosen]))

    def _splits(self, runner: Any) -> list[tuple[list[Path], np.ndarray | None]]:
        """The labelled training and validation images, or else the images being trained on."""
        dataset = runner.train_dataloader.dataset
        ours = isinstance(dataset, MedicalImageDataset) and not self.data_root
        options, fold = (dict(dataset.options), dataset.fold) if ours else ({}, None)
        options['ann_file'] = self.ann_file or options.get('ann_file')
        try:
            if not (root := self.data_root or getattr(dataset, 'data_root', None)):
                raise FocusError('The training data has no `data_root`. Give KnnHook one.')
            index = load_index(root, **options)
            splits = [index.split(name, fold) for name in ('train', 'val')]
            return [(split.files, split.labels) for split in splits]
        except FocusError as error:
            if self.data_root or self.ann_file:
                raise
            runner.logger.info(f'KnnHook logs no accuracy, as it found no labels: {error}')
            return [(split_of(dataset).files, None)]

    def after_train_epoch(self, runner: Any) -> None:
        due = self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner)
        if due or runner.epoch == 0:
            self._report(runner, self._features())

    def _features(self) -> list[Tensor]:
        """Each split's features from all ranks. They are on the CPU, which has float64."""
        modes = {module: module.training for module in self.backbone.modules()}
        self.backbone.eval()
        try:
            # Compiling for eval mode would take longer than all the checks of a run.
            with torch.compiler.set_stance('force_eager'):
                own = [
                    [pooled(out).cpu() for _, out in run_network(self.backbone, part, self.device)]
                    for part in self.batches
                ]
        finally:
            for module, training in modes.items():
                module.training = training
        return [torch.cat([*chain(*split)]) for split in zip(*all_gather_object(own), strict=True)]

    @master_only
    def _report(self, runner: Any, features: list[Tensor]) -> None:
        if not all(part.isfinite().all() for part in features):
            runner.logger.warning('The backbone gives NaN features. Lower the learning rate.')
            return
        scores = {'knn/spread': spread(features[0]), 'knn/rank': effective_rank(features[0])}
        if self.labels:
            scores['knn/accuracy'] = knn_accuracy(
                features[0], self.labels[0], features[1], self.labels[1], self.neighbours
            )
        epoch = runner.epoch + 1
        text = '  '.join(f'{name}: {score:.3f}' for name, score in scores.items())
        runner.logger.info(f'Epoch(knn) [{epoch}]  {text}')
        runner.visualizer.add_scalars(scores, step=epoch, file_path=f'{runner.timestamp}.json')
        if scores['knn/spread'] < _COLLAPSED_SPREAD or scores['knn/rank'] < _COLLAPSED_RANK:
            runner.logger.warning(
                'The embeddings have collapsed: all images look alike to the backbone (healthy '
                f'is a spread well above {_COLLAPSED_SPREAD} and a rank well above '
                f'{_COLLAPSED_RANK:g}). If it lasts, lower the learning rate, use milder views or '
                'start from ImageNet weights.'
            )
