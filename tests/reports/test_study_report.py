import numpy as np
import pandas as pd
import pytest

from focus_plugin.evaluation.results import Fit, Results, ScoredImages
from focus_plugin.reports.study import write_report
from focus_plugin.reports.study_tables import ArmResults, score_frames

LABELS = np.arange(400) % 2


def arm(name, wrong, seeds=(0,), prefix=''):
    """A classifier that gets the first `wrong` images wrong."""
    predicted = np.where(np.arange(400) < wrong, 1 - LABELS, LABELS)
    images = ScoredImages([f'{prefix}{i}.png' for i in range(400)], LABELS.tolist(), None)
    fits = [Fit(1.0, seed, {}, {'test': np.eye(2)[predicted]}) for seed in seeds]
    return ArmResults(name, 'probe', Results(['<i>', 'b'], [0, 1], {'test': images}, fits))


def test_a_paired_interval_finds_a_gain_that_separate_intervals_hide():
    scores, differences = score_frames([arm('a', 200), arm('b', 184)])
    a, b = scores.query('metric == "accuracy"').itertuples()
    assert b.low < a.high
    (gain,) = differences.query('metric == "accuracy"').itertuples()
    half_width = 196 * np.sqrt(0.04 * 0.96 / 400)
    assert (gain.arm, gain.minus, gain.mean) == ('b', 'a', pytest.approx(4))
    assert (gain.low, gain.high) == pytest.approx((4 - half_width, 4 + half_width), abs=0.3)


def test_only_the_same_images_and_seeds_are_paired():
    arms = [arm('a', 9, (0, 1)), arm('b', 5, (1, 2)), arm('elsewhere', 5, prefix='x')]
    _, differences = score_frames(arms)
    assert set(differences[['arm', 'minus', 'seeds']].itertuples(False, None)) == {('b', 'a', 1)}


def test_every_format_holds_the_same_number_and_text_stays_text(tmp_path):
    arms = [arm('a_1', 200), arm('b', 184)]
    texts = dict(description='<script>', settings={'a_1': '<script>'}, missing=['<script>'])
    write_report(tmp_path, arms, title='t', pairs=None, **texts)
    assert pd.read_csv(tmp_path / 'scores.csv').query('metric == "accuracy"')['mean'].max() == 54
    page, markdown, latex = (
        (tmp_path / name).read_text() for name in ('report.html', 'tables.md', 'tables.tex')
    )
    assert all('54.0 [' in text and '+4.0 [' in text for text in (page, markdown, latex))
    assert '<script>' not in page and '<i>' not in page
    assert r'a\_1' in latex and r'100\% labels' in latex
