import numpy as np
import pytest
import torch
from sklearn import metrics

from focus_plugin.errors import FocusError
from focus_plugin.evaluation.bootstrap import interval, patient_weights, weighted_scores
from focus_plugin.evaluation.grading import grades_of, grading_scores


@pytest.mark.parametrize(
    'classes, grades',
    [
        (['0', '1', '2', '4'], [0, 1, 2, 4]),
        (['KL0', 'KL1', 'KL2'], [0, 1, 2]),
        (['1', '2', '-1'], [1, 2, -1]),
        (['0.5', '0', '1'], [1, 0, 2]),
        (['NORMAL', 'PNEUMONIA'], [0, 1]),
        (['mild', 'none', 'severe'], None),
        (['0', '1', 'unknown'], None),
    ],
)
def test_grades_come_from_numbers_and_never_from_the_alphabet(classes, grades):
    assert grades_of(classes) == grades


def test_grades_can_be_named_in_order():
    assert grades_of(['mild', 'none', 'severe'], ['none', 'mild', 'severe']) == [1, 0, 2]
    with pytest.raises(FocusError, match='every class once'):
        grades_of(['mild', 'none', 'severe'], ['none', 'mild'])


def test_registered_metric_gives_the_scores_worked_out_by_hand():
    from mmpretrain.registry import METRICS

    metric = METRICS.build(dict(type='OrdinalMetric'))
    metric.dataset_meta = dict(classes=('0', '1', '2'))
    pairs = [(0, 0), (0, 2), (1, 1), (2, 2)]
    metric.process(
        None, [dict(gt_label=torch.tensor([t]), pred_score=torch.eye(3)[p]) for t, p in pairs]
    )
    assert metric.evaluate(4) == pytest.approx(
        {
            'ordinal/accuracy': 75,
            'ordinal/balanced_accuracy': 250 / 3,
            'ordinal/mae': 0.5,
            'ordinal/kappa': 100 * (1 - 1 / (26 / 16)),
            'ordinal/auc': 100 * (3 / 4 + 1 + 5 / 6) / 3,
        }
    )


@pytest.mark.parametrize('grades', [[0, 1], [0, 1, 2, 5], [2, 0, 1]])
def test_a_resample_scores_as_scikit_learn_scores_the_repeated_images(grades):
    rng = np.random.default_rng(0)
    labels = rng.integers(len(grades) - 1, size=40)
    labels[0] = len(grades) - 1  # so rare that some resamples lack it
    probabilities = rng.dirichlet(np.ones(len(grades)), size=40).round(1)  # with ties
    weights = patient_weights([i // 2 for i in range(40)])[:, :12]
    assert (weights[0] == 0).any() and (weights[0] > 0).any()
    fast = weighted_scores(labels, probabilities, grades, weights)
    for column in range(12):
        drawn = np.repeat(np.arange(40), weights[:, column].astype(int))
        expected = grading_scores(labels[drawn], probabilities[drawn], grades)
        got = {name: values[column] for name, values in fast.items()}
        assert got == pytest.approx(expected, nan_ok=True, abs=1e-6)


def test_auc_is_scikit_learns_one_against_the_rest():
    rng = np.random.default_rng(0)
    labels, probabilities = rng.integers(4, size=60), rng.dirichlet(np.ones(4), size=60)
    expected = 100 * metrics.roc_auc_score(labels, probabilities, multi_class='ovr')
    assert grading_scores(labels, probabilities, None)['auc'] == pytest.approx(expected)


@pytest.mark.parametrize('images_a_patient', [1, 4])
def test_interval_is_as_wide_as_the_number_of_patients_says(images_a_patient):
    patients = np.repeat(np.arange(400), images_a_patient)
    probabilities = np.eye(2)[patients % 2]
    weights = patient_weights(patients)
    draws = weighted_scores(np.zeros_like(patients), probabilities, None, weights)['accuracy']
    half_width = 196 * np.sqrt(0.25 / 400)
    assert interval(draws[None]) == pytest.approx((50 - half_width, 50 + half_width), abs=0.6)


def test_interval_covers_the_spread_between_seeds():
    assert interval(np.repeat([[40.0], [60.0]], 1000, axis=1)) == (40, 60)
