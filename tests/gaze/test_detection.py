import numpy as np
import pandas as pd
import pytest

from focus_plugin.gaze.trackers.detection import attention_level, detect_ivt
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


def read(tmp_path, table, method):
    write_png(tmp_path / 'images/a.png', np.zeros((800, 800), np.uint8))
    table.to_csv(tmp_path / 'gaze.csv', index=False)
    return read_recording(
        [tmp_path / 'gaze.csv'], tmp_path / 'images', ImportOptions(filter=method)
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


def test_ivt_finds_the_fixations_that_pymovements_finds():
    from pymovements.events import ivt

    rng = np.random.default_rng(0)
    positions = rng.random((60, 2)).repeat(rng.integers(1, 25, 60), axis=0)
    positions += rng.normal(0, 0.004, positions.shape)
    times = np.arange(len(positions)) * 10
    numbers = detect_ivt(positions, np.array([0]), times, step_ms=10, limit=1)
    ours = [tuple(times[numbers == n][[0, -1]]) for n in np.unique(numbers[numbers >= 0])]
    velocities = np.gradient(positions, 0.01, axis=0)
    theirs = ivt(velocities, timesteps=times, minimum_duration=50, velocity_threshold=1)
    assert ours == theirs.frame.select('onset', 'offset').rows()
    assert len(ours) > 20
