"""Whether a gaze predictor knows more than the mean of its training maps."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from torch import Tensor

from ..images import resize
from .saliency import cc

# More images hardly change the score, and each costs a pass through the network.
MOST_SCORED = 200
_FEWEST_FOR_A_VERDICT = 3
_KEY = 'gaze_score'


@dataclass(frozen=True)
class PredictorScore:
    """The mean correlation (CC) with the recorded maps of images that the predictor never saw."""

    cc: float
    mean_map_cc: float
    images: int

    @classmethod
    def of(
        cls, predicted: Iterable[Tensor], recorded: Tensor, training: Tensor
    ) -> 'PredictorScore':
        """`recorded` and `training` are N x H x W maps. Predictions may have any size."""
        mean_map, scores = training.mean(dim=0).numpy(), []
        for heat, truth in zip(predicted, recorded.numpy(), strict=True):
            ours = resize(heat.float().cpu().numpy(), *truth.shape)
            scores.append([cc(ours, truth), cc(mean_map, truth)])
        own, baseline = np.mean(scores, axis=0).tolist()
        return cls(own, baseline, len(scores))

    @classmethod
    def stored_in(cls, checkpoint: Mapping[str, Any]) -> 'PredictorScore | None':
        score = checkpoint['meta'].get('focus', {}).get(_KEY)
        return cls(**score) if score else None

    def store_in(self, checkpoint: dict[str, Any]) -> None:
        checkpoint['meta'].setdefault('focus', {})[_KEY] = asdict(self)

    @property
    def is_poor(self) -> bool:
        return self.images >= _FEWEST_FOR_A_VERDICT and not self.cc > self.mean_map_cc

    def __str__(self) -> str:
        return (
            f'CC {self.cc:.3f} on {self.images} held-out images, where the mean training map has '
            f'{self.mean_map_cc:.3f}'
        )
