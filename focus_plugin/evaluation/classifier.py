"""A trained classifier, loaded from its checkpoint alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmpretrain.models import BaseClassifier, MultiLabelClsHead
from torch import Tensor

from ..checkpoints import read_checkpoint
from ..errors import FocusError
from ..files import PathLike
from ..lineage import Lineage
from ..models.preprocessing import Preprocessing
from ..models.stored import model_from
from ..models.stored_pipeline import evaluation_pipeline
from .grading import stored_thresholds
from .inference import check_finite, device_of, load_batches, run_network

NO_FINDING = 'No Finding'


class Classifier:
    """The model of a checkpoint, with its preprocessing, classes and decision thresholds."""

    def __init__(self, path: PathLike) -> None:
        checkpoint = read_checkpoint(path)
        self.path = path
        self.model: Any
        self.model, config = model_from(checkpoint, path)
        if not isinstance(self.model, BaseClassifier):
            raise FocusError(
                f'{path} is not a classifier: it holds a {type(self.model).__name__}. Make one '
                'from it with `focus probe` or `focus train finetune`.'
            )
        if not evaluation_pipeline(config):
            raise FocusError(
                f'{path} has no test or validation pipeline to prepare images with. Give the '
                'checkpoint of a classifier that was trained with one.'
            )
        self.preprocessing = Preprocessing.of_model(self.model, config, path)
        self.device = device_of(self.model)
        self.multi_label = isinstance(getattr(self.model, 'head', None), MultiLabelClsHead)
        self.classes = [str(name) for name in self.model.dataset_meta.get('classes') or ()]
        self.thresholds = stored_thresholds(checkpoint)
        self.lineage = Lineage.of_checkpoint(checkpoint, str(path))

    def predict(self, paths: Sequence[PathLike]) -> np.ndarray:
        """The images x classes probabilities of image files, computed in float32."""
        batches = load_batches(paths, self.preprocessing, self.device, 'Predicting')
        outputs = run_network(self._probabilities, batches, self.device, mixed_precision=False)
        return np.concatenate([probabilities for _, probabilities in outputs])

    def _probabilities(self, inputs: Tensor) -> np.ndarray:
        samples = self.model(inputs, mode='predict')
        return self.checked(torch.stack([sample.pred_score for sample in samples]))

    def checked(self, probabilities: Tensor) -> np.ndarray:
        """Refuse outputs that are not finite or do not fit the classes. Number unnamed classes."""
        check_finite(probabilities, self.path)
        outputs = probabilities.shape[1]
        self.classes = self.classes or [str(index) for index in range(outputs)]
        if len(self.classes) != outputs:
            raise FocusError(
                f'{self.path} has {outputs} outputs for {len(self.classes)} classes. Train it '
                f'again with model.head.num_classes={len(self.classes)}.'
            )
        return probabilities.float().cpu().numpy()

    def decision(self, probabilities: np.ndarray) -> str:
        """One image's class, or its findings in the form of a label table.

        Findings, and the positive one of two classes, are decided by their thresholds.
        """
        named = dict(zip(self.classes, probabilities, strict=True))
        if self.multi_label:
            found = [name for name, p in named.items() if p >= self.thresholds.get(name, 0.5)]
            return '|'.join(found) or NO_FINDING
        for positive, threshold in self.thresholds.items() if len(named) == 2 else ():
            return positive if named.pop(positive) >= threshold else next(iter(named))
        return self.classes[probabilities.argmax()]
