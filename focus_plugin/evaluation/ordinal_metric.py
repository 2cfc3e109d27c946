"""The grading scores as MMEngine metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import MessageHub
from mmpretrain.registry import METRICS

from . import grading


@METRICS.register_module()
class OrdinalMetric(BaseMetric):
    """Log `ordinal/accuracy`, `balanced_accuracy`, `mae`, `kappa` (quadratic) and `auc`.

    The prediction is the most probable class.

    Args:
        grades: The class names from the lowest grade to the highest. By default the order is
            read from numbers in the names. Where they have none, `mae` and `kappa` are left out.
        collect_device: Where the results of several processes are gathered, 'cpu' or 'gpu'.
        prefix: The start of the logged names, in place of 'ordinal'.

    Example:
        >>> val_evaluator = dict(type='OrdinalMetric', grades=['none', 'mild', 'severe'])
    """

    default_prefix = 'ordinal'

    def __init__(
        self,
        grades: Sequence[str] | None = None,
        collect_device: str = 'cpu',
        prefix: str | None = None,
    ) -> None:
        super().__init__(collect_device=collect_device, prefix=prefix)
        self.grades = None if grades is None else [str(name) for name in grades]

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            probabilities = sample['pred_score'].float().cpu().numpy()
            self.results.append((self._label(sample), probabilities))

    def _label(self, sample: dict) -> Any:
        return int(sample['gt_label'])

    def _classes(self, outputs: int) -> list[str]:
        classes = [str(name) for name in (self.dataset_meta or {}).get('classes') or ()]
        return classes if len(classes) == outputs else self.grades or list(map(str, range(outputs)))

    def compute_metrics(self, results: list[tuple[Any, np.ndarray]]) -> dict[str, float]:
        labels, probabilities = (np.array(column) for column in zip(*results, strict=True))
        grades = grading.grades_of(self._classes(probabilities.shape[1]), self.grades)
        return grading.grading_scores(labels, probabilities, grades)


@METRICS.register_module()
class DiagnosticMetric(OrdinalMetric):
    """Log scores that class imbalance cannot fool, for exclusive classes or multi-label data.

    `scores/selection` is the one to choose checkpoints by: balanced accuracy, or the AUC for two
    classes and for multi-label data. Beside it are `accuracy`, `majority_accuracy`,
    `balanced_accuracy`, `auc`, `sensitivity`, `specificity`, and `mae` and `kappa` for grades.

    Validation chooses the thresholds, and the best checkpoint keeps them for `focus predict`. A
    test loop never chooses any. It logs sensitivity and specificity only if the same runner has
    validated before.

    Args:
        grades: The class names from the lowest grade to the highest. Of two classes, the higher
            is the positive one. By default the order is read from the names.
        collect_device: Where the results of several processes are gathered, 'cpu' or 'gpu'.
        prefix: The start of the logged names, in place of 'scores'.

    Example:
        >>> val_evaluator = dict(type='DiagnosticMetric')
        >>> checkpoint = dict(type='CheckpointHook', save_best='scores/selection', rule='greater')
    """

    default_prefix = 'scores'

    def _label(self, sample: dict) -> Any:
        if 'gt_score' in sample:
            return sample['gt_score'].cpu().numpy().round().astype(int)
        if (self.dataset_meta or {}).get('multi_label'):
            return np.isin(range(len(sample['pred_score'])), sample['gt_label'].cpu()).astype(int)
        return super()._label(sample)

    def compute_metrics(self, results: list[tuple[Any, np.ndarray]]) -> dict[str, float]:
        labels, probabilities = (np.array(column) for column in zip(*results, strict=True))
        classes = self._classes(probabilities.shape[1])
        grades = grading.grades_of(classes, self.grades)
        hub = MessageHub.get_current_instance()
        if hub.get_info('loop_stage') != 'test':
            chosen = dict(
                iter=hub.get_info('iter', -1) + 1,  # as a checkpoint counts
                values=grading.choose_thresholds(labels, probabilities).tolist(),
                by_name=grading.named_thresholds(labels, probabilities, classes, grades),
            )
            hub.update_info(grading.THRESHOLDS_KEY, chosen)
        stored = hub.get_info(grading.THRESHOLDS_KEY)
        thresholds = np.array(stored['values']) if stored else None
        return dict(
            selection=grading.selection_score(labels, probabilities),
            **grading.grading_scores(labels, probabilities, grades, thresholds),
            majority_accuracy=grading.majority_accuracy(labels),
        )
