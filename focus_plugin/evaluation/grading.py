"""Scores of a classifier whose classes may be ordered grades."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..errors import FocusError, format_list

# Every score but the mean absolute error is a percentage.
METRIC_TITLES = {
    'accuracy': 'Accuracy %',
    'balanced_accuracy': 'Balanced accuracy %',
    'mae': 'Mean absolute error',
    'kappa': 'Quadratic kappa %',
    'auc': 'AUC %',
}
_WIDEST_SCALE = 100


def grades_of(classes: Sequence[str], order: Sequence[str] | None = None) -> list[int] | None:
    """Place each class on a scale, or return None if the classes have no known order.

    The order is given, or read from names such as `3`, `KL3` or `0.5`. It is never the
    alphabet's, which would put `none` between `moderate` and `severe`.
    """
    if order is not None:
        if sorted(order) != sorted(classes):
            raise FocusError(
                f'The grades ({format_list(order, 10)}) are not the classes '
                f'({format_list(classes, 10)}). '
                'Name every class once, from the lowest grade to the highest.'
            )
        return [list(order).index(name) for name in classes]
    if len(classes) == 2:
        return [0, 1]
    numbers = _numbers_in(classes)
    if len(set(numbers)) != len(classes):
        return None
    if all(n.is_integer() for n in numbers) and np.ptp(numbers) <= _WIDEST_SCALE:
        return [int(number) for number in numbers]
    return [sorted(numbers).index(number) for number in numbers]


def _numbers_in(names: Sequence[str]) -> list[float]:
    with suppress(ValueError):
        return [float(name) for name in names]
    matches = (re.fullmatch(r'\D*(\d+)\D*', name) for name in names)
    return [float(match[1]) for match in matches if match]


def grading_scores(
    labels: np.ndarray, probabilities: np.ndarray, grades: Sequence[int] | None
) -> dict[str, float]:
    """Score N x K probabilities against N class indices.

    AUC is the mean of one class against the rest. It and balanced accuracy leave out classes
    that have no image. Without `grades` there is no `mae` or `kappa`. An undefined score is NaN.
    """
    # Every training run imports this module, and scikit-learn takes a second to load.
    from sklearn import metrics

    predicted = probabilities.argmax(axis=1)
    present = np.unique(labels)
    with warnings.catch_warnings():
        warnings.simplefilter('ignore')  # about absent classes
        scores = {
            'accuracy': 100 * metrics.accuracy_score(labels, predicted),
            'balanced_accuracy': 100 * metrics.balanced_accuracy_score(labels, predicted),
        }
        if grades is not None:
            true, guess = np.take(grades, labels), np.take(grades, predicted)
            scale = np.arange(min(grades), max(grades) + 1)
            kappa = metrics.cohen_kappa_score(true, guess, labels=scale, weights='quadratic')
            scores |= {'mae': metrics.mean_absolute_error(true, guess), 'kappa': 100 * kappa}
    scores['auc'] = np.nan
    if len(present) > 1 and np.isfinite(probabilities).all():
        one_hot = labels[:, None] == present
        scores['auc'] = 100 * metrics.roc_auc_score(one_hot, probabilities[:, present])
    return {name: float(score) for name, score in scores.items()}


def confusion_matrix(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Count images by true class (rows) and predicted class (columns)."""
    from sklearn import metrics

    classes = np.arange(probabilities.shape[1])
    return metrics.confusion_matrix(labels, probabilities.argmax(axis=1), labels=classes)
