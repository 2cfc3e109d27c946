"""Knowing early whether pre-training learns anything."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from ...datasets.listing import list_split
from ...errors import FocusError
from ...evaluation.inference import device_of, image_batches, run_batches
from ...models.encoder import Encoder, Preprocessing
from ..unwrapping import model_of

_TEMPERATURE = 0.07
_COLLAPSED_SPREAD = 0.02
_COLLAPSED_RANK = 2.0


def knn_accuracy(
    bank: Tensor, bank_labels: Tensor, queries: Tensor, labels: Tensor, neighbours: int
) -> float:
    """The percentage that the nearest by cosine get right, with the weights of Wu et al., 2018."""
    similarity = normalize(queries) @ normalize(bank).T
    nearness, nearest = similarity.topk(min(neighbours, len(bank)))
    votes = one_hot(bank_labels[nearest]) * (nearness / _TEMPERATURE).exp()[..., None]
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

    @master_only
    def before_train(self, runner: Any) -> None:
        model = model_of(runner)
        preprocessing = Preprocessing.of_config(runner.cfg, 'The config', None)
        self.encoder = Encoder(model.backbone, preprocessing)
        self.device = device_of(model)
        self.batches: list[list[Tensor]] = []
        self.labels: list[Tensor] = []
        for paths, labels in self._splits(runner):
            chosen = np.random.default_rng(0).permutation(len(paths))[: self.max_images]
            files = [paths[index] for index in chosen]
            self.batches.append(list(image_batches(files, preprocessing.steps, self.device, 'kNN')))
            if labels is not None:
                self.labels.append(torch.tensor(labels)[chosen].to(self.device))

    def _splits(self, runner: Any) -> list[tuple[list[Any], list[int] | None]]:
        settings = runner.cfg.train_dataloader.dataset
        root = self.data_root or settings.get('data_root') or ''
        try:
            ann_file = self.ann_file or settings.get('ann_file') or None
            train, val = (list_split(root, split, ann_file) for split in ('train', 'val'))
        except FocusError as error:
            if self.data_root or self.ann_file:
                raise
            runner.logger.info(f'KnnHook logs no accuracy, as it found no labels: {error}')
            dataset = runner.train_dataloader.dataset
            return [([dataset.get_data_info(i)['img_path'] for i in range(len(dataset))], None)]
        return [([Path(root, path) for path in s.paths], s.labels) for s in (train, val)]

    @master_only
    def after_train_epoch(self, runner: Any) -> None:
        due = self.every_n_epochs(runner, self.interval) or self.is_last_train_epoch(runner)
        if not (due or runner.epoch == 0):
            return
        features = self._features()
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

    def _features(self) -> list[Tensor]:
        modes = {module: module.training for module in self.encoder.modules()}
        self.encoder.eval()
        try:
            # Compiling for eval mode would take longer than all the checks of a run.
            with torch.compiler.set_stance('force_eager'):
                return [run_batches(self.encoder, part, self.device) for part in self.batches]
        finally:
            for module, training in modes.items():
                module.training = training
