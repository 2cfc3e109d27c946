import io

import numpy as np
import pandas as pd
import pytest

from focus_plugin.evaluation.results import Fit, Results, ScoredImages
from focus_plugin.reports.study import StudyReport, render_report
from focus_plugin.reports.study_tables import ArmResults, score_frames

LABELS = np.arange(400) % 2


def arm(name, wrong, seeds=(0,), prefix=''):
    """A classifier that gets the first `wrong` images wrong."""
    predicted = np.where(np.arange(400) < wrong, 1 - LABELS, LABELS)
    images = ScoredImages([f'{prefix}{i}.png' for i in range(400)], LABELS.tolist(), None)
    fits = [Fit(1.0, seed, {}, {'test': np.eye(2)[predicted]}) for seed in seeds]
    return ArmResults(name, 'probe', Results(['<i>', '=$b_$'], [0, 1], {'test': images}, fits))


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


def test_every_format_holds_the_same_number_and_text_stays_text():
    arms = [arm('a_1', 200), arm('b', 184)]
    rows = [dict(arm='a_1', protocol='probe', settings='<script>', title='<script>')]
    files, _ = render_report(StudyReport('t', '<script>', arms, rows, missing=['<script>']))
    scores = pd.read_csv(io.StringIO(files['scores.csv']))
    assert scores.query('metric == "accuracy"')['mean'].max() == 54
    assert "'=$b_$" in files['by_class.csv']
    page, markdown, latex = (files[name] for name in ('report.html', 'tables.md', 'tables.tex'))
    assert all('54.0 [' in text and '+4.0 [' in text for text in (page, markdown, latex))
    assert '<script>' not in page and '<i>' not in page
    assert r'a\_1' in latex and r'100\% labels' in latex


@pytest.mark.parametrize(
    ('wrong', 'first', 'second'),
    [
        (40, 'The AUC was higher with ours than with plain: +15.0 points', 'Each control'),
        (60, 'The AUC was higher', 'It is not clear that ours beats control'),
        (98, 'There is no clear difference in AUC', 'It is not clear'),
        (140, 'The AUC was lower', 'It is not clear'),
    ],
)
def test_the_report_opens_with_the_comparison_that_was_fixed(wrong, first, second):
    arms = [arm('plain', 100), arm('ours', wrong), arm('control', 60)]
    rows = [dict(arm='control', protocol='probe', settings='', is_control=True)]
    report = StudyReport('t', '', arms, rows, [('ours', 'control')], ('ours', 'plain'))
    page = render_report(report)[0]['report.html']
    assert f'<p class="answer">{first}' in page and f'<p>{second}' in page


def test_a_study_whose_runs_all_failed_still_has_a_report():
    report = StudyReport(
        't', '', [], question=('a', 'b'), missing=['a, seed 0: probe. No network.']
    )
    assert 'No network.' in render_report(report)[0]['report.html']
