import numpy as np
import pandas as pd
import pytest

from focus_plugin.errors import FocusError
from focus_plugin.gaze.trackers.detection import attention_level, detect_idt
from focus_plugin.gaze.trackers.options import ImportOptions
from focus_plugin.gaze.trackers.readings import RowStatus
from focus_plugin.gaze.trackers.recording import read_recording
from focus_plugin.images import write_png

FIRST, SECOND = np.array([200, 300]), np.array([600, 500])


def test_attention_level_is_the_least_squares_fit_of_the_histogram():
    windows = np.random.default_rng(0).exponential(40, (50, 12))
    for steps, level in zip(windows, attention_level(windows), strict=True):
        density, edges = np.histogram(steps, 99, (0, 200), density=True)
        model = ((edges[1:] + edges[:-1]) / 2)[:, None] ** -2
        assert level == pytest.approx(np.linalg.lstsq(model, density, rcond=None)[0][0])


def scan(rate, reader='anna'):
    """600 ms at one place, a saccade of 60 ms, and 300 ms at another, with a jittery clock."""
    rng = np.random.default_rng(0)
    times = np.arange(0, 960, 1000 / rate)
    path = FIRST + np.clip((times[:, None] - 600) / 60, 0, 1) * (SECOND - FIRST)
    x, y = (path + rng.normal(0, 1.5, path.shape)).T
    times += rng.uniform(0, 100 / rate, len(times))
    return pd.DataFrame(dict(image='a', reader=reader, x=x, y=y, time_ms=times))


def read(tmp_path, table, method='auto', **options):
    write_png(tmp_path / 'images/a.png', np.zeros((800, 800), np.uint8))
    table.to_csv(tmp_path / 'gaze.csv', index=False)
    return read_recording(
        [tmp_path / 'gaze.csv'], tmp_path / 'images', ImportOptions(filter=method, **options)
    )


@pytest.mark.parametrize('rate', [60, 90, 1000])
@pytest.mark.parametrize('method', ['auto', 'idt'])
def test_detectors_find_two_fixations(tmp_path, method, rate):
    points = read(tmp_path, scan(rate), method).points
    np.testing.assert_allclose(points[['x', 'y']] * 800, [FIRST, SECOND], atol=1.5)
    np.testing.assert_allclose(points['duration_ms'], [600, 300], atol=40)


def test_the_step_filter_drops_the_transit_only(tmp_path):
    recording = read(tmp_path, scan(90), 'steps')
    points = recording.points[['x', 'y']].to_numpy() * 800
    nearest = np.minimum(*(np.hypot(*(points - place).T) for place in (FIRST, SECOND)))
    assert nearest.max() < 8
    assert 5 <= recording.count(RowStatus.MOVING) <= 9
    assert read(tmp_path, scan(90), 'none').count(RowStatus.MOVING) == 0


@pytest.mark.parametrize('method', ['ivt', 'idt'])
def test_no_fixation_spans_two_readers_or_a_pause(tmp_path, method):
    still = scan(90)[:30]
    later = still.assign(time_ms=still['time_ms'] + 5000)
    table = pd.concat([still, later, still.assign(reader='ben')]).sort_values('time_ms')
    points = read(tmp_path, table, method).points
    assert sorted(points['reader']) == ['anna', 'anna', 'ben']
    np.testing.assert_allclose(points['duration_ms'], 333, atol=10)


TARGETS = np.array([[150, 200], [400, 180], [650, 300], [600, 600], [350, 550], [200, 650]])


def noisy(rate, noise_px, lost=0.0, reader='anna'):
    """400 ms at each target."""
    rng = np.random.default_rng(0)
    times = np.arange(0, 2400, 1000 / rate)
    path = TARGETS[(times // 400).astype(int)] + rng.normal(0, noise_px, (len(times), 2))
    path[rng.random(len(times)) < lost] = np.nan
    return pd.DataFrame(dict(image='a', reader=reader, x=path[:, 0], y=path[:, 1], time_ms=times))


@pytest.mark.parametrize(
    ('rate', 'noise_px', 'lost'), [(60, 20, 0), (300, 8, 0), (300, 25, 0.2), (1000, 15, 0)]
)
def test_the_default_filter_fits_the_noise_and_the_rate(tmp_path, rate, noise_px, lost):
    table = pd.concat([noisy(rate, noise_px, lost), noisy(120, 1, reader='ben')])
    points = read(tmp_path, table).points
    for _, own in points.groupby('reader'):
        np.testing.assert_allclose(own[['x', 'y']] * 800, TARGETS, atol=0.7 * noise_px)
        assert own['duration_ms'].between(250 * (1 - lost), 410).all()


def test_a_slow_drift_is_not_one_fixation_in_its_middle(tmp_path):
    table = noisy(60, 5).assign(x=lambda t: 200 + t['time_ms'] / 6, y=400)
    points = read(tmp_path, table).points
    assert np.diff([200, *np.sort(points['x'] * 800), 600]).max() < 45


@pytest.mark.parametrize(
    ('change', 'options', 'cause'),
    [
        (lambda table: table, dict(velocity=0.02), '--velocity 0.02 is too low'),
        (lambda table: table, dict(method='idt'), 'noise, 2.[3-7]% .* --filter ivt'),
        (lambda table: table[table['time_ms'] % 120 < 30], {}, 'only 3. ms at a time'),
    ],
)
def test_a_filter_that_drops_nearly_everything_says_why(tmp_path, change, options, cause):
    with pytest.raises(FocusError, match=f'gaze.csv: .* kept only .* of anna. .*{cause}'):
        read(tmp_path, change(noisy(300, 20)), **options)


def test_idt_follows_its_definition():
    rng = np.random.default_rng(0)
    positions = rng.random((40, 2)).repeat(rng.integers(1, 60, 40), axis=0)
    positions += rng.normal(0, 0.004, positions.shape)
    expected, first = np.full(len(positions), -1), 0
    while first < len(positions):
        stop = first + 1
        while stop < len(positions) and np.ptp(positions[first : stop + 1], axis=0).sum() < 0.035:
            stop += 1
        if stop - first >= 10:
            expected[first:stop], first = first, stop
        else:
            first += 1
    np.testing.assert_equal(detect_idt(positions, np.array([0]), 10, 0.035), expected)
    assert len(set(expected)) > 20
