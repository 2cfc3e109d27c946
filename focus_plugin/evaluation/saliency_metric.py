"""Validating a gaze predictor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmpretrain.registry import METRICS

from .saliency import score_map


@METRICS.register_module()
class SaliencyMetric(BaseMetric):
    """The mean CC, KL and SIM of `pred_map` against `gaze_map`.

    Args:
        collect_device: Where the processes of a distributed run gather their scores.
        prefix: The start of the logged names, by default 'gaze'.

    Example:
        >>> val_evaluator = dict(type='SaliencyMetric')  # logs gaze/CC, gaze/KL and gaze/SIM
    """

    default_prefix = 'gaze'

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            maps = (sample[key].float().cpu().numpy() for key in ('pred_map', 'gaze_map'))
            self.results.append(score_map(*maps))

    def compute_metrics(self, results: list[dict[str, float]]) -> dict[str, float]:
        return {name: float(np.mean([scores[name] for scores in results])) for name in results[0]}
