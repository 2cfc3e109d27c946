"""Choosing a linear classifier on validation: first its features, then its weight decay."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from .grading import selection_score
from .logistic import class_probabilities, fit_logistic

Choice = TypeVar('Choice', bound=Hashable)

# Strongest first. Weak decays are slow to fit, so a later group is tried only while they win.
_DECAY_GROUPS = ((100.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01), (3e-3, 1e-3), (1e-4,))
_DECAY_FOR_COMPARING = 0.1


@dataclass(frozen=True)
class LinearProbe(Generic[Choice]):
    """`weight` and `bias` take the chosen features as they are, without standardising."""

    choice: Choice
    decay: float
    weight: Tensor
    bias: Tensor
    probabilities: dict[str, np.ndarray]


class ProbeFitter(Generic[Choice]):
    """Fits probes to subsets of the training labels.

    Args:
        features: N x D for each split.
        labels: Those of 'train' and 'val'.
        classes: The number of classes or findings.
        choices: The columns that each kind of probe uses. Of equally good ones, the first wins.
    """

    def __init__(
        self,
        features: Mapping[str, Tensor],
        labels: Mapping[str, np.ndarray],
        classes: int,
        choices: Mapping[Choice, Tensor],
    ) -> None:
        # On a GPU, float32 products may be rounded to TF32, in which the solver never settles.
        parts = {n: part.double() if part.is_cuda else part.cpu() for n, part in features.items()}
        # All training images take part, as this needs none of their labels.
        deviation, self._mean = torch.std_mean(parts['train'], dim=0)
        # A channel that is almost constant in training must not be amplified in the other splits.
        self._deviation = deviation.clamp(min=0.01 * deviation.mean().item() + 1e-12)
        self._parts = {name: (part - self._mean) / self._deviation for name, part in parts.items()}
        self._labels, self._classes, self._choices = labels, classes, choices

    def fit(self, subset: np.ndarray) -> LinearProbe[Choice]:
        """The best probe on validation. Of equally good decays, the strongest wins."""
        choice, *others = self._choices
        if others:
            choice = max(
                self._choices, key=lambda c: self._scored(subset, c, [_DECAY_FOR_COMPARING])[0][0]
            )
        tried: list[tuple[float, float, Tensor, Tensor]] = []
        for decays in _DECAY_GROUPS:
            tried += self._scored(subset, choice, decays)
            _, decay, weight, bias = max(tried, key=lambda entry: entry[0])
            if decay != decays[-1]:
                break
        columns = self._choices[choice]
        probabilities = {
            name: self._probabilities(part[:, columns], weight, bias)
            for name, part in self._parts.items()
            if name != 'train'
        }
        weight = weight / self._deviation[columns]
        return LinearProbe(
            choice, decay, weight, bias - weight @ self._mean[columns], probabilities
        )

    def _scored(
        self, subset: np.ndarray, choice: Choice, decays: Sequence[float]
    ) -> list[tuple[float, float, Tensor, Tensor]]:
        """The validation score, the decay, the weight and the bias, for each decay."""
        columns = self._choices[choice]
        train, val = self._parts['train'][subset][:, columns], self._parts['val'][:, columns]
        labels = torch.as_tensor(self._labels['train'][subset], device=train.device)
        weights, biases = fit_logistic(train, labels, self._classes, decays)
        return [
            (selection_score(self._labels['val'], self._probabilities(val, w, b)), decay, w, b)
            for decay, w, b in zip(decays, weights, biases, strict=True)
        ]

    def _probabilities(self, features: Tensor, weight: Tensor, bias: Tensor) -> np.ndarray:
        multi_label = self._labels['train'].ndim == 2
        return class_probabilities(features @ weight.T + bias, multi_label).float().cpu().numpy()
