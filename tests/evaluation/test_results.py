import json
from pathlib import Path

import numpy as np
import pytest

from focus_plugin.evaluation.results import Fit, Results, ScoredImages
from focus_plugin.evaluation.tables import score_tables


def fold(name, offset, **notes):
    """A perfect ranking of 'ill' over 'normal', on a scale of its own."""
    labels = [1, 1, 1, 0]
    ill = offset + np.array([0.0, 0.01, 0.02, 0.1])
    splits = {
        split: ScoredImages([f'{name}{split}{i}' for i in range(4)], labels, None)
        for split in ('val', 'test')
    }
    fit = Fit(1.0, 0, {}, dict.fromkeys(splits, np.stack([ill, 1 - ill], axis=1)))
    return Results(['ill', 'normal'], [1, 0], splits, [fit], **notes)


def test_pooled_folds_keep_their_own_thresholds_scales_and_notes(tmp_path):
    folds = [fold('a', 0.1, unchecked=['x.pth']), fold('b', 0.6, overlap=['2 images'], maps_used=7)]
    Results.pool(folds).save(tmp_path)
    results = Results.load(tmp_path)
    scores = {row['metric']: row['mean'] for row in results.summary() if row['split'] == 'test'}
    assert [scores[m] for m in ('accuracy', 'auc', 'sensitivity', 'specificity')] == [100] * 4
    assert results.confusion('test', 1.0).tolist() == [[2, 0], [0, 6]]
    assert results.roc_curve('test', 1.0, 0, np.array([0.01, 0.5])).tolist() == [1, 1]
    text = score_tables(results)
    for part in ('| 75.0 ', 'positive class is ill', '2 folds', 'x.pth', '2 images', 'labels: 7'):
        assert part in text


def test_findings_have_a_row_each_and_an_absent_one_is_noted():
    labels = [[1, 0, 0], [0, 1, 0], [1, 1, 0], [0, -1, 0]]
    splits = {'val': ScoredImages(list('abcd'), labels, [0, 0, 1, 2])}
    fit = Fit(1.0, 0, {}, {'val': 0.2 * np.array(labels).clip(0)})
    text = score_tables(Results(['a|b', 'c', 'rare'], None, splits, [fit]))
    assert r'| a\|b    | 2      | 100.0' in text and 'val split has no image of rare' in text


def test_format1_results_give_the_scores_that_they_were_published_with(format1):
    published = json.loads(Path('probe/results.json').read_text())['summary']
    results = Results.load('probe')
    assert results.summary() == [pytest.approx(row) for row in published]
    assert 'An earlier version' in score_tables(results)
