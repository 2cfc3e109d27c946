"""Telling fixations from transits in raw samples.

Positions are (samples, 2), in image heights. `starts` holds the first sample of each unbroken
stretch, and nothing reaches from one stretch into the next.
"""

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The authors' histogram of step lengths, on an image shown 800 px high.
SHOWN_HEIGHT_PX = 800
STEP_BINS = 99
LONGEST_STEP_PX = 200
# The window and the threshold are ours: 33 ms at 90 Hz, and about 64 degrees a second.
WINDOW_STEPS = 3
TRANSIT_STEP_PX = 20

# In image heights a second. In the paper's set-up, that is about 28 degrees a second.
SACCADE_SPEED = 1.0
# A speed is measured between the samples this long before and after. Noise needs the longer span.
SHORTEST_REACH_MS, LONGEST_REACH_MS = 10, 50
# Gaussian noise alone exceeds three times its median speed in one sample of 500.
NOISE_MARGIN = 3
# Noise, not a saccade, separates two fixations that are this close in time and in place.
MERGE_MS, MERGE_DISTANCE = 75, 0.018
# A fixation whose halves lie further apart than this holds a pursuit or a small saccade.
SPLIT_DISTANCE = 0.025
SHORTEST_IVT_MS = 60
SHORTEST_IDT_MS = 100


def attention_level(steps_px: np.ndarray) -> np.ndarray:
    """Fit a / s^2 to the density of each row's step lengths by least squares, and return a."""
    width = LONGEST_STEP_PX / STEP_BINS
    model = ((np.arange(STEP_BINS) + 0.5) * width) ** -2
    counted = steps_px <= LONGEST_STEP_PX
    bins = np.minimum(steps_px / width, STEP_BINS - 1).astype(np.intp)
    # The fit is <density, model> / <model, model>, so the histogram need not be built.
    overlap = (model[bins] * counted).sum(axis=-1) / np.maximum(counted.sum(axis=-1), 1) / width
    return overlap / (model @ model)


def _stretch_of(starts: np.ndarray, count: int) -> np.ndarray:
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=count))


def filter_steps(positions: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The authors' filter. True for the samples that lie in no window of low attention."""
    if len(positions) <= WINDOW_STEPS:
        return np.ones(len(positions), bool)
    steps = np.hypot(*np.diff(positions, axis=0).T) * SHOWN_HEIGHT_PX
    levels = attention_level(sliding_window_view(steps, WINDOW_STEPS))
    stretch = _stretch_of(starts, len(positions))
    is_low = levels < attention_level(np.array([TRANSIT_STEP_PX]))
    is_low &= stretch[WINDOW_STEPS:] == stretch[:-WINDOW_STEPS]
    return np.convolve(is_low, np.ones(WINDOW_STEPS + 1)) == 0


def _velocities(
    positions: np.ndarray, starts: np.ndarray, times_ms: np.ndarray, reach: int
) -> np.ndarray:
    """From the mean of `reach` samples before each sample to the mean of as many after it."""
    count = len(positions)
    stretch, place = _stretch_of(starts, count), np.arange(count)
    first = np.maximum(place - reach, starts[stretch])
    stop = np.minimum(place + reach + 1, np.append(starts[1:], count)[stretch])
    sums = np.zeros((3, count + 1))
    np.cumsum([*positions.T, (times_ms - times_ms[0]) / 1000], axis=1, out=sums[:, 1:])

    def mean(start: np.ndarray, end: np.ndarray) -> np.ndarray:
        return (sums.take(end, axis=1) - sums.take(start, axis=1)) / (end - start)

    # At either end of a stretch, the sample stands in for its missing neighbours.
    change = mean(np.minimum(place + 1, stop - 1), stop) - mean(first, np.maximum(place, first + 1))
    return change[:2] / np.maximum(change[2], 1e-4)


def _noise_speed(velocities: np.ndarray, reach: int) -> float:
    """The median speed that noise alone gives."""
    apart = 2 * reach + 1
    if velocities.shape[1] <= 2 * apart:
        return 0.0
    # A steady movement cancels out between two measurements that share no sample.
    changes = np.hypot(*(velocities[:, apart:] - velocities[:, :-apart])) / np.sqrt(2)
    return float(min(np.median(changes), np.median(np.hypot(*velocities))))


def position_noise(positions: np.ndarray) -> float:
    """The standard deviation of each coordinate that explains the median step between samples."""
    return float(np.median(np.hypot(*np.diff(positions, axis=0).T)) / np.sqrt(4 * np.log(2)))


def detect_ivt(
    positions: np.ndarray,
    starts: np.ndarray,
    times_ms: np.ndarray,
    step_ms: float,
    limit: float | None = None,
) -> np.ndarray:
    """Number each sample's fixation, or -1, by a speed `limit` in image heights a second.

    Speeds are averaged over as many samples as the noise needs. If the longest span is not
    enough and no `limit` is given, the limit is raised above the noise.
    """
    reach = max(1, round(SHORTEST_REACH_MS / step_ms))
    longest = max(reach, round(LONGEST_REACH_MS / step_ms))
    while True:
        velocities = _velocities(positions, starts, times_ms, reach)
        floor = NOISE_MARGIN * _noise_speed(velocities, reach)
        if floor <= (limit or SACCADE_SPEED) or reach == longest:
            break
        reach = min(longest, math.ceil(reach * 1.5))
    is_slow = np.hypot(*velocities) < (limit or max(SACCADE_SPEED, floor))
    first, last = _slow_runs(is_slow, positions, starts, times_ms)
    # Half a step of slack, because a clock jitters.
    is_long = times_ms[last] - times_ms[first] >= max(SHORTEST_IVT_MS - 1.5 * step_ms, step_ms / 2)
    shortest = max(2, round(SHORTEST_IVT_MS / step_ms))
    numbers = np.full(len(positions), -1)
    for start, stop in _split_drifting(first[is_long], last[is_long] + 1, positions, shortest):
        numbers[start:stop] = start
    return numbers


def _slow_runs(
    is_slow: np.ndarray, positions: np.ndarray, starts: np.ndarray, times_ms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The first and last sample of each run of slow samples, joined where only noise split it."""
    slow = np.flatnonzero(is_slow)
    if not len(slow):
        return slow, slow
    stretch = _stretch_of(starts, len(positions))
    begins = np.flatnonzero(np.diff(slow + stretch[slow], prepend=-2) > 1)
    sizes = np.diff(begins, append=len(slow))
    first, last = slow[begins], slow[begins + sizes - 1]
    centres = np.add.reduceat(positions[slow], begins) / sizes[:, None]
    is_same = (
        (stretch[first[1:]] == stretch[last[:-1]])
        & (times_ms[first[1:]] - times_ms[last[:-1]] <= MERGE_MS)
        & (np.hypot(*np.diff(centres, axis=0).T) <= MERGE_DISTANCE)
    )
    return first[np.append(True, ~is_same)], last[np.append(~is_same, True)]


def _split_drifting(
    starts: np.ndarray, stops: np.ndarray, positions: np.ndarray, shortest: int
) -> Iterator[tuple[int, int]]:
    """Cut each span until it stays in one place. A speed limit misses slow and small movements."""
    sums = np.vstack([[0, 0], np.cumsum(positions, axis=0)])
    noise = position_noise(positions)

    def distance(start: np.ndarray, cut: np.ndarray, stop: np.ndarray) -> np.ndarray:
        before = (sums[cut] - sums[start]).T / (cut - start)
        return np.hypot(*((sums[stop] - sums[cut]).T / (stop - cut) - before))

    def best_cut(start: int, stop: int) -> int:
        cuts = np.arange(start + shortest, stop - shortest + 1)
        apart = distance(np.full_like(cuts, start), cuts, np.full_like(cuts, stop))
        return cuts[np.argmax(apart**2 * (cuts - start) * (stop - cuts))]

    while len(starts):
        # Noise alone puts the halves 2 / sqrt(count) of its standard deviation apart.
        limits = np.maximum(SPLIT_DISTANCE, 4 * noise * 2 / np.sqrt(stops - starts))
        drifts = distance(starts, (starts + stops) // 2, stops) > limits
        drifts &= stops - starts >= 2 * shortest
        yield from zip(starts[~drifts].tolist(), stops[~drifts].tolist(), strict=True)
        cuts = np.array(list(map(best_cut, starts[drifts], stops[drifts])), int)
        starts, stops = np.append(starts[drifts], cuts), np.append(cuts, stops[drifts])


def detect_idt(
    positions: np.ndarray, starts: np.ndarray, step_ms: float, limit: float
) -> np.ndarray:
    """Number each sample's fixation, or -1, by a `limit` on its width plus its height."""
    shortest = max(2, round(SHORTEST_IDT_MS / step_ms))
    numbers = np.full(len(positions), -1)
    for start, stop in pairwise([*starts, len(positions)]):
        if stop - start < shortest:
            continue
        windows = sliding_window_view(positions[start:stop], shortest, axis=0)
        end = start
        for first in start + np.flatnonzero(np.ptp(windows, axis=2).sum(axis=1) < limit):
            if first >= end:
                end = first + _count_within(positions[first:stop], limit, 4 * shortest)
                numbers[first:end] = first
    return numbers


def _count_within(positions: np.ndarray, limit: float, guess: int) -> int:
    """How many of the first positions have a dispersion below `limit`."""
    head = positions[:guess]
    dispersions = (np.maximum.accumulate(head) - np.minimum.accumulate(head)).sum(axis=1)
    count = int(np.searchsorted(dispersions, limit))
    return count if count < guess else _count_within(positions, limit, 4 * guess)
