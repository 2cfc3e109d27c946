"""Scores of a classifier, and the thresholds at which it decides.

Labels are N class indices or, for multi-label data, N x K with 1 (present), 0 (absent) and -1
(unknown, left out). Each score takes a weight for each image, so that one matrix product scores
a thousand resamples.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import FocusError, format_list

# Every score but the mean absolute error is a percentage.
METRIC_TITLES = {
    'accuracy': 'Accuracy %',
    'balanced_accuracy': 'Balanced accuracy %',
    'mae': 'Mean absolute error',
    'kappa': 'Quadratic kappa %',
    'auc': 'AUC %',
    'sensitivity': 'Sensitivity %',
    'specificity': 'Specificity %',
}
# These are also given for each class, as 'auc/0' and so on.
CLASS_METRICS = ('auc', 'sensitivity', 'specificity')
# Where `DiagnosticMetric` keeps its thresholds in MMEngine's message hub, and so in checkpoints.
THRESHOLDS_KEY = 'validation_thresholds'
_WIDEST_SCALE = 100
_HEALTHY = re.compile(
    r'\b(normal|healthy|neg(ative)?|benign|controls?|absent|false|not?|notumou?r)\b|^non',
    re.IGNORECASE,
)


def grades_of(classes: Sequence[str], order: Sequence[str] | None = None) -> list[int] | None:
    """Place each class on a scale, or return None if the classes have no known order.

    The order is given, or read from names such as `3`, `KL3` or `0.5`. It is never the
    alphabet's, which would put `none` between `moderate` and `severe`. Of two classes,
    one with a name such as `normal` is the lower, and the higher one is the positive class.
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
        first, second = (bool(_HEALTHY.search(name.replace('_', ' '))) for name in classes)
        return [1, 0] if second and not first else [0, 1]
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


def by_class(labels: np.ndarray, classes: int) -> np.ndarray:
    """N x K, with 1 where the image has the class, 0 where not, and -1 where that is unknown."""
    return labels if labels.ndim == 2 else (labels[:, None] == np.arange(classes)).astype(int)


def positive_class(labels: np.ndarray, classes: int, grades: Sequence[int] | None) -> int | None:
    """Which of two exclusive classes is the positive one. None for any other task."""
    if labels.ndim == 2 or classes != 2:
        return None
    return int(np.argmax(grades or [0, 1]))


def roc_points(truth: np.ndarray, score: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The sensitivity and the specificity of one class, as fractions, at each threshold."""
    positives, negatives = np.sort(score[truth == 1]), np.sort(score[truth == 0])
    with np.errstate(invalid='ignore'):
        missed, cleared = (np.searchsorted(s, thresholds) / len(s) for s in (positives, negatives))
    return np.stack([1 - missed, cleared])


def choose_thresholds(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """For each class, the threshold with the highest sum of sensitivity and specificity.

    That is Youden's index. Of equally good thresholds, the one nearest to 0.5 is taken.
    """
    thresholds = []
    for index, truth in enumerate(by_class(labels, probabilities.shape[1]).T):
        score = probabilities[:, index].astype(float)
        values = np.unique(score)
        candidates = np.append((values[1:] + values[:-1]) / 2, 0.5)
        candidates = candidates[np.argsort(np.abs(candidates - 0.5), kind='stable')]
        youden = roc_points(truth, score, candidates).sum(axis=0)
        thresholds.append(candidates[np.nan_to_num(youden).round(9).argmax()])
    return np.array(thresholds)


def named_thresholds(
    labels: Any, probabilities: np.ndarray, classes: Sequence[str], grades: Sequence[int] | None
) -> dict[str, float]:
    """The thresholds that a saved classifier needs, from its output on validation images."""
    labels = np.asarray(labels)
    positive = positive_class(labels, len(classes), grades)
    thresholds = choose_thresholds(labels, probabilities)
    return {
        name: float(thresholds[index])
        for index, name in enumerate(classes)
        if labels.ndim == 2 or index == positive
    }


def stored_thresholds(checkpoint: Mapping[str, Any]) -> dict[str, float]:
    """A classifier's thresholds by class name, if they were chosen for these very weights."""
    meta = checkpoint.get('meta', {})
    if thresholds := meta.get('focus', {}).get('thresholds'):
        return dict(thresholds)
    logged = checkpoint.get('message_hub', {}).get('runtime_info', {}).get(THRESHOLDS_KEY)
    return dict(logged['by_name']) if logged and logged['iter'] == meta.get('iter') else {}


def decisions(
    labels: np.ndarray,
    probabilities: np.ndarray,
    grades: Sequence[int] | None,
    thresholds: np.ndarray | None,
) -> np.ndarray:
    """What the classifier says, in the form of `labels`.

    Findings and the positive one of two classes are decided by their thresholds. Of more
    classes, or without thresholds, the most probable one is chosen.
    """
    above = probabilities >= (0.5 if thresholds is None else thresholds)
    if labels.ndim == 2:
        return above.astype(int)
    positive = positive_class(labels, probabilities.shape[1], grades)
    if positive is None or thresholds is None:
        return probabilities.argmax(axis=1)
    return np.where(above[:, positive], positive, 1 - positive)


@np.errstate(invalid='ignore', divide='ignore')
def weighted_scores(
    labels: np.ndarray,
    probabilities: np.ndarray,
    grades: Sequence[int] | None,
    weights: np.ndarray,
    thresholds: np.ndarray | None = None,
    folds: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """Each score, for each column of the N x R `weights`. An undefined score is NaN.

    Means over classes leave out the classes that have no image.

    Args:
        labels: The true labels.
        probabilities: N x K.
        grades: Each class's place on a scale. Without it there is no `mae` or `kappa`.
        weights: How often each image counts.
        thresholds: K or N x K. Without them there is no `sensitivity` or `specificity`.
        folds: Each image's fold. Every fold has its own classifier, whose probabilities are on
            their own scale, so the AUC compares only images of one fold.
    """
    classes = probabilities.shape[1]
    truth = by_class(labels, classes)
    decided = decisions(labels, probabilities, grades, thresholds)
    folds = np.zeros(len(labels)) if folds is None else folds

    def rate(hit: np.ndarray, among: np.ndarray) -> np.ndarray:
        counts = [mask.T.astype(np.float32) @ weights for mask in (hit & among, among)]
        return 100 * counts[0].astype(float) / counts[1]

    if labels.ndim == 2:
        right = decided == truth
        scores = {
            'accuracy': _mean_of_defined(rate(right, truth >= 0)),
            'balanced_accuracy': _mean_of_defined(
                (rate(right, truth == 1) + rate(right, truth == 0)) / 2
            ),
        }
    else:
        scores = _confusion_scores(confusion_matrix(labels, decided, classes, weights), grades)
    areas = [_auc(truth[:, k], probabilities[:, k], weights, folds) for k in range(classes)]
    of_classes = {'auc': 100 * np.stack(areas)}
    positive = positive_class(labels, classes, grades)
    if thresholds is not None:
        above = probabilities >= thresholds if positive is None else by_class(decided, 2) == 1
        of_classes |= {
            'sensitivity': rate(above, truth == 1),
            'specificity': rate(~above, truth == 0),
        }
    for metric, values in of_classes.items():
        scores[metric] = _mean_of_defined(values) if positive is None else values[positive]
    return scores | {
        f'{m}/{k}': row for m, rows in of_classes.items() for k, row in enumerate(rows)
    }


def grading_scores(
    labels: np.ndarray,
    probabilities: np.ndarray,
    grades: Sequence[int] | None,
    thresholds: np.ndarray | None = None,
) -> dict[str, float]:
    """The scores of `METRIC_TITLES` that apply, with every image counted once."""
    weights = np.ones((len(labels), 1), np.float32)
    scores = weighted_scores(labels, probabilities, grades, weights, thresholds)
    return {name: float(scores[name][0]) for name in METRIC_TITLES if name in scores}


def selection_metric(labels: np.ndarray, classes: int) -> str:
    """The score to choose by. Always naming the commonest class does not raise either one."""
    return 'auc' if labels.ndim == 2 or classes == 2 else 'balanced_accuracy'


def selection_score(labels: Any, probabilities: np.ndarray) -> float:
    """What probes and checkpoints are chosen by on validation. Higher is better."""
    labels = np.asarray(labels)
    scores = grading_scores(labels, probabilities, None)
    score = scores[selection_metric(labels, probabilities.shape[1])]
    return score if np.isfinite(score) else scores['accuracy']  # the split has only one class


def majority_accuracy(labels: np.ndarray) -> float:
    """The accuracy of always giving the commonest answer, for each finding if there are several."""
    columns = [column[column >= 0] for column in labels.reshape(len(labels), -1).T]
    return float(100 * np.mean([np.bincount(c).max() / len(c) for c in columns if len(c)]))


def confusion_matrix(
    labels: np.ndarray, decided: np.ndarray, classes: int, weights: np.ndarray
) -> np.ndarray:
    """R x K x K counts of images, by true class (rows) and predicted class (columns)."""
    images = len(labels)
    in_cell = sparse.csr_array(
        (np.ones(images, np.float32), (labels * classes + decided, np.arange(images))),
        shape=(classes**2, images),
    )
    return (in_cell @ weights).T.reshape(-1, classes, classes).astype(float)


def _confusion_scores(counts: np.ndarray, grades: Sequence[int] | None) -> dict[str, np.ndarray]:
    total = counts.sum(axis=(1, 2))
    true, predicted = counts.sum(axis=2), counts.sum(axis=1)
    correct = counts.diagonal(axis1=1, axis2=2)
    scores = {
        'accuracy': 100 * correct.sum(axis=1) / total,
        'balanced_accuracy': 100 * _mean_of_defined((correct / true).T),
    }
    if grades is not None:
        distance = np.abs(np.subtract.outer(grades, grades))
        by_chance = np.einsum('ri,rj,ij->r', true, predicted, distance**2) / total
        scores['mae'] = (counts * distance).sum(axis=(1, 2)) / total
        scores['kappa'] = 100 * (1 - (counts * distance**2).sum(axis=(1, 2)) / by_chance)
    return scores


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)


def _auc(
    truth: np.ndarray, score: np.ndarray, weights: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The weighted fraction of (positive, negative) pairs in the right order; a tie counts half."""
    twice_in_order, pairs = np.zeros((2, weights.shape[1]))
    for fold in np.unique(folds) if np.isfinite(score).all() else ():
        positives, negatives = (np.flatnonzero((truth == v) & (folds == fold)) for v in (1, 0))
        negatives = negatives[np.argsort(score[negatives])]
        below = _running_sums(weights[negatives])
        first, last = (
            np.searchsorted(score[negatives], score[positives], side) for side in ('left', 'right')
        )
        of_positives = weights[positives]
        twice_in_order += ((below[first] + below[last]) * of_positives).sum(axis=0, dtype=float)
        pairs += of_positives.sum(axis=0, dtype=float) * below[-1]
    return twice_in_order / (2 * pairs)


def _running_sums(rows: np.ndarray) -> np.ndarray:
    """Row i is the sum of the first i rows."""
    sums = np.concatenate([np.zeros((1, rows.shape[1]), np.float32), rows])
    if rows.shape[1] == 1:
        return sums.cumsum(axis=0)
    # For wide rows, a loop is several times faster than `cumsum` down the columns.
    for index in range(len(rows)):
        sums[index + 1] += sums[index]
    return sums
