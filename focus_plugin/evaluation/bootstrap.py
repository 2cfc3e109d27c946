"""95% intervals from resampling patients and seeds.

A resample is a weight for each image, so a thousand of them are scored by one matrix product.
The scores are those of `grading_scores`, which is too slow to call that often.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

RESAMPLES = 1000


def patient_weights(patients: Sequence[int]) -> np.ndarray:
    """Draw patients with replacement: images x resamples, how often each image is drawn.

    The draws depend on the patients alone, so two runs on one split are paired.
    """
    names, patient_of_image = np.unique(np.asarray(patients), return_inverse=True)
    draws = np.random.default_rng(0).integers(len(names), size=(RESAMPLES, len(names)))
    counts = np.stack([np.bincount(draw, minlength=len(names)) for draw in draws], axis=1)
    return counts.astype(np.float32)[patient_of_image]


def weighted_scores(
    labels: np.ndarray,
    probabilities: np.ndarray,
    grades: Sequence[int] | None,
    weights: np.ndarray,
) -> dict[str, np.ndarray]:
    """Each score, for each column of `weights`."""
    images, classes = probabilities.shape
    cells = labels * classes + probabilities.argmax(axis=1)
    in_cell = sparse.csr_array(
        (np.ones(images, np.float32), (cells, np.arange(images))), shape=(classes**2, images)
    )
    confusion = (in_cell @ weights).T.reshape(-1, classes, classes).astype(float)
    confusion /= confusion.sum(axis=(1, 2), keepdims=True)
    true, predicted = confusion.sum(axis=2), confusion.sum(axis=1)
    correct = confusion.diagonal(axis1=1, axis2=2)
    with np.errstate(invalid='ignore', divide='ignore'):
        scores = {
            'accuracy': 100 * correct.sum(axis=1),
            'balanced_accuracy': 100 * _mean_of_defined(correct / true),
        }
        if grades is not None:
            distance = np.abs(np.subtract.outer(grades, grades))
            by_chance = np.einsum('ri,rj,ij->r', true, predicted, distance**2)
            scores['mae'] = (confusion * distance).sum(axis=(1, 2))
            scores['kappa'] = 100 * (1 - (confusion * distance**2).sum(axis=(1, 2)) / by_chance)
        areas = [_auc(labels == k, probabilities[:, k], weights) for k in range(classes)]
        scores['auc'] = 100 * _mean_of_defined(np.stack(areas, axis=1))
    return scores


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=1) / np.isfinite(values).sum(axis=1)


def _auc(positive: np.ndarray, score: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted share of (positive, negative) pairs in the right order; a tie counts half."""
    negatives = np.flatnonzero(~positive)
    negatives = negatives[np.argsort(score[negatives])]
    below = np.zeros((len(negatives) + 1, weights.shape[1]), np.float32)
    # Row by row is several times faster than `cumsum` down the columns.
    for rank, image in enumerate(negatives):
        np.add(below[rank], weights[image], out=below[rank + 1])
    first, last = (np.searchsorted(score[negatives], score[positive], s) for s in ('left', 'right'))
    of_positives = weights[positive]
    twice_in_order = ((below[first] + below[last]) * of_positives).sum(axis=0, dtype=float)
    return twice_in_order / (2 * of_positives.sum(axis=0, dtype=float) * below[-1])


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The interval of a mean over seeds, from seeds x resamples scores.

    Each resample draws the seeds anew too, so the interval covers both kinds of luck.
    """
    seeds, resamples = draws.shape
    drawn = np.random.default_rng(1).integers(seeds, size=(seeds, resamples))
    means = np.take_along_axis(draws, drawn, axis=0).mean(axis=0)
    means = means[np.isfinite(means)]
    if not len(means):
        return np.nan, np.nan
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)
