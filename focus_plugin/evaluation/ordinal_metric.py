"""The grading scores as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmpretrain.registry import METRICS

from .grading import grades_of, grading_scores


@METRICS.register_module()
class OrdinalMetric(BaseMetric):
    """Log `ordinal/accuracy`, `balanced_accuracy`, `mae`, `kappa` (quadratic) and `auc`.

    Args:
        grades: The class names from the lowest grade to the highest. By default the order is
            read from numbers in the names. Where they have none, `mae` and `kappa` are left out.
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
            self.results.append((int(sample['gt_label']), probabilities))

    def compute_metrics(self, results: list[tuple[int, np.ndarray]]) -> dict[str, float]:
        labels, probabilities = (np.array(column) for column in zip(*results, strict=True))
        outputs = probabilities.shape[1]
        classes = [str(name) for name in (self.dataset_meta or {}).get('classes') or ()]
        if len(classes) != outputs:
            classes = self.grades or [str(index) for index in range(outputs)]
        return grading_scores(labels, probabilities, grades_of(classes, self.grades))
