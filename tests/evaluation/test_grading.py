import numpy as np
import pytest
import torch
from sklearn import metrics

from focus_plugin.errors import FocusError
from focus_plugin.evaluation.bootstrap import interval, patient_weights
from focus_plugin.evaluation.grading import (
    choose_thresholds,
    grades_of,
    grading_scores,
    selection_score,
    stored_thresholds,
    weighted_scores,
)


@pytest.mark.parametrize(
    'classes, grades',
    [
        (['0', '1', '2', '4'], [0, 1, 2, 4]),
        (['KL0', 'KL1', 'KL2'], [0, 1, 2]),
        (['1', '2', '-1'], [1, 2, -1]),
        (['0.5', '0', '1'], [1, 0, 2]),
        (['NORMAL', 'PNEUMONIA'], [0, 1]),
        (['glaucoma', 'no_glaucoma'], [1, 0]),
        (['abnormal', 'Normal'], [1, 0]),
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


def by_scikit_learn(labels, probabilities, grades):
    predicted, present = probabilities.argmax(axis=1), np.unique(labels)
    true, guess = np.take(grades, labels), np.take(grades, predicted)
    scale = np.arange(max(grades) + 1)
    areas = [metrics.roc_auc_score(labels == k, probabilities[:, k]) for k in present]
    return dict(
        accuracy=100 * metrics.accuracy_score(labels, predicted),
        balanced_accuracy=100 * metrics.balanced_accuracy_score(labels, predicted),
        mae=metrics.mean_absolute_error(true, guess),
        kappa=100 * metrics.cohen_kappa_score(true, guess, labels=scale, weights='quadratic'),
        auc=100 * np.mean(areas),
    )


@pytest.mark.filterwarnings('ignore')  # about absent classes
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
        expected = by_scikit_learn(labels[drawn], probabilities[drawn], grades)
        got = {name: fast[name][column] for name in expected}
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


def test_findings_are_scored_at_youdens_threshold_without_the_unknown_labels():
    rng = np.random.default_rng(0)
    labels = rng.choice([1, 0, -1], size=(200, 3), p=[0.15, 0.75, 0.1])
    probabilities = 0.1 * (labels == 1) + 0.3 * rng.random((200, 3))
    expected = []
    for truth, score in zip(labels.T, probabilities.T, strict=True):
        false, true, _ = metrics.roc_curve(truth[truth >= 0], score[truth >= 0])
        best = np.argmax(true - false)
        expected.append([metrics.auc(false, true), true[best], 1 - false[best]])
    scores = grading_scores(labels, probabilities, None, choose_thresholds(labels, probabilities))
    got = [scores[name] for name in ('auc', 'sensitivity', 'specificity')]
    assert got == pytest.approx(100 * np.mean(expected, axis=0))


@pytest.mark.parametrize('classes', [2, 3])
def test_everyone_is_healthy_loses_to_a_less_accurate_classifier(classes):
    labels = np.array([0] * 80 + [1, classes - 1] * 10)
    lazy, useful = np.eye(classes)[0 * labels], np.eye(classes)[np.r_[[1] * 30, labels[30:]]]
    assert grading_scores(labels, lazy, None)['accuracy'] == 80
    assert grading_scores(labels, useful, None)['accuracy'] == 70
    assert selection_score(labels, useful) > selection_score(labels, lazy)


def test_a_run_keeps_validations_thresholds_for_its_best_checkpoint_and_its_test(tmp_path):
    from mmengine.model import BaseModel
    from mmengine.runner import Runner

    class Echo(BaseModel):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(1))

        def forward(self, score, label, mode):
            if mode == 'loss':
                return dict(loss=self.weight.sum())
            pairs = zip(score, label, strict=True)
            return [dict(pred_score=torch.stack([1 - p, p]), gt_label=y) for p, y in pairs]

    def loader(*scores):
        samples = [dict(score=score, label=index // 2) for index, score in enumerate(scores)]
        return torch.utils.data.DataLoader(samples, 2)

    val, metric = loader(0.0, 0.125, 0.375, 0.4), dict(type='DiagnosticMetric')
    runner = Runner(
        Echo(),
        str(tmp_path),
        *(val, val, loader(0.3, 0.35, 0.4, 0.45)),
        *(dict(by_epoch=True, max_epochs=1), {}, {}),
        optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1)),
        val_evaluator=metric,
        test_evaluator=metric,
        default_hooks=dict(
            checkpoint=dict(type='CheckpointHook', save_best='scores/selection', rule='greater')
        ),
        default_scope='mmpretrain',
        # Runners that start in the same second would otherwise share a MessageHub.
        experiment_name=tmp_path.name,
    )
    runner.train()
    best = torch.load(next(tmp_path.glob('best_*.pth')), weights_only=False)
    assert stored_thresholds(best) == {'1': 0.25}
    best['meta']['iter'] += 1
    assert stored_thresholds(best) == {}
    scores = runner.test()
    assert [scores[f'scores/{m}'] for m in ('auc', 'sensitivity', 'specificity')] == [100, 100, 0]
