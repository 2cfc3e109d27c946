"""How well a predicted map matches recorded gaze, as in the MIT saliency benchmark.

Maps are non-negative and of one shape. Fixations are (x, y) fractions of the image.
"""

import numpy as np

# The benchmark's regulariser, on which KL depends where a prediction is zero.
EPSILON = 2.2204e-16


def _density(heat: np.ndarray) -> np.ndarray:
    total = heat.sum(dtype=float)
    return heat.astype(float) / total if total > 0 else np.full(heat.shape, 1 / heat.size)


def _standardised(heat: np.ndarray) -> np.ndarray:
    if heat.min() == heat.max():
        return np.zeros(heat.shape)
    centred = heat.astype(float) - heat.mean(dtype=float)
    return centred / centred.std()


def _pixels(fixations: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    size = np.array([shape[1], shape[0]])
    columns, rows = np.minimum((fixations * size).astype(np.intp), size - 1).T
    return rows, columns


def cc(predicted: np.ndarray, recorded: np.ndarray) -> float:
    """Pearson's correlation, and 0 for a flat map."""
    return float((_standardised(predicted) * _standardised(recorded)).mean())


def kl(predicted: np.ndarray, recorded: np.ndarray) -> float:
    """The divergence of the prediction from the recorded density, in nats. Lower is better."""
    truth = _density(recorded)
    return float((truth * np.log(EPSILON + truth / (_density(predicted) + EPSILON))).sum())


def sim(predicted: np.ndarray, recorded: np.ndarray) -> float:
    """The mass that the two densities have in common."""
    return float(np.minimum(_density(predicted), _density(recorded)).sum())


def nss(predicted: np.ndarray, fixations: np.ndarray) -> float:
    """The standardised prediction's mean at the fixations."""
    return float(_standardised(predicted)[_pixels(fixations, predicted.shape)].mean())


def auc_judd(predicted: np.ndarray, fixations: np.ndarray) -> float:
    """Fixations against the pixels that have none, with a threshold at each fixation's value."""
    fixated = _pixels(fixations, predicted.shape)
    is_unseen = np.ones(predicted.shape, bool)
    is_unseen[fixated] = False
    thresholds = np.unique(predicted[fixated])[::-1]

    def fraction_above(values: np.ndarray) -> np.ndarray:
        below = np.searchsorted(np.sort(values), thresholds) / max(len(values), 1)
        return np.concatenate([[0], 1 - below, [1]])

    hits, false_alarms = fraction_above(predicted[fixated]), fraction_above(predicted[is_unseen])
    return float(np.diff(false_alarms) @ (hits[1:] + hits[:-1]) / 2)


def shuffled_auc(predicted: np.ndarray, fixations: np.ndarray, elsewhere: np.ndarray) -> float:
    """Fixations against those on other images, so that a bias common to all images earns 0.5."""
    own = predicted[_pixels(fixations, predicted.shape)]
    others = np.sort(predicted[_pixels(elsewhere, predicted.shape)])
    ranks = np.searchsorted(others, own, 'left') + np.searchsorted(others, own, 'right')
    return float(ranks.mean() / 2 / len(others))


def score_map(
    predicted: np.ndarray,
    recorded: np.ndarray,
    fixations: np.ndarray | None = None,
    elsewhere: np.ndarray | None = None,
) -> dict[str, float]:
    """Every metric that the arguments allow."""
    scores = {
        'CC': cc(predicted, recorded),
        'KL': kl(predicted, recorded),
        'SIM': sim(predicted, recorded),
    }
    if fixations is not None:
        scores |= {'NSS': nss(predicted, fixations), 'AUC-Judd': auc_judd(predicted, fixations)}
        if elsewhere is not None and len(elsewhere):
            scores['sAUC'] = shuffled_auc(predicted, fixations, elsewhere)
    return scores
