"""Telling fixations from transits in raw samples.

Positions are (samples, 2), in image heights. `starts` holds the first sample of each unbroken
stretch, and nothing reaches from one stretch into the next.
"""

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

VELOCITY_WINDOW_MS = 20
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


def detect_ivt(
    positions: np.ndarray, starts: np.ndarray, times_ms: np.ndarray, step_ms: float, limit: float
) -> np.ndarray:
    """Number each sample's fixation, or -1, by a velocity `limit` in image heights a second.

    pymovements finds the same fixations, but importing it takes longer than a million samples do.
    """
    count = len(positions)
    stretch, place = _stretch_of(starts, count), np.arange(count)
    reach = max(1, round(VELOCITY_WINDOW_MS / 2 / step_ms))
    before = np.maximum(place - reach, starts[stretch])
    after = np.minimum(place + reach, np.append(starts[1:], count)[stretch] - 1)
    seconds = np.maximum(times_ms[after] - times_ms[before], step_ms)[:, None] / 1000
    velocities = (positions[after] - positions[before]) / seconds
    is_slow = np.hypot(*velocities.T) < limit
    runs = np.cumsum((np.diff(is_slow, prepend=False)) | (np.diff(stretch, prepend=-1) > 0))
    is_long = np.bincount(runs)[runs] >= max(2, round(SHORTEST_IVT_MS / step_ms))
    return np.where(is_slow & is_long, runs, -1)


def detect_idt(
    positions: np.ndarray, starts: np.ndarray, step_ms: float, limit: float
) -> np.ndarray:
    """Number each sample's fixation, or -1, by a dispersion `limit` in image heights."""
    from pymovements.events import idt

    shortest = max(2, round(SHORTEST_IDT_MS / step_ms))
    numbers = np.full(len(positions), -1)
    for start, stop in pairwise([*starts, len(positions)]):
        if stop - start < shortest:
            continue
        # Samples are counted, not timed, because pymovements wants a perfectly even clock.
        events = idt(
            positions[start:stop],
            timesteps=np.arange(start, stop),
            minimum_duration=shortest,
            dispersion_threshold=limit,
        )
        for first, last in events.frame.select('onset', 'offset').iter_rows():
            numbers[int(first) : int(last) + 1] = first
    return numbers
