"""The units of times, and the part of a fixation during which its image was shown."""

from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import FocusError
from .layout import MILLISECONDS
from .readings import is_kept

# What the median can be. Units are a thousand times apart, so a wrong one falls outside.
SAMPLE_STEP_MS = (0.2, 400)
FIXATION_MS = (5, 20_000)
# Rows that come faster than this are samples, and slower ones are whole fixations.
SLOWEST_SAMPLE_MS = 50


def _fitting_factor(median: float, limits: tuple[float, float]) -> float:
    """What turns values into milliseconds: 1 if they can be those, or if no unit fits."""
    factors = (1.0, *MILLISECONDS.values())
    return next((f for f in factors if limits[0] <= median * f <= limits[1]), 1.0)


def settle_durations(rows: pd.DataFrame, path: Path) -> None:
    """Give a bare `duration` its unit, and refuse a `duration_ms` that cannot be in its own."""
    if not (role := next((role for role in ('duration', 'duration_ms') if role in rows), None)):
        return
    durations = rows[role].to_numpy()
    if 'event' in rows:  # saccades and gaps have durations too
        durations = durations[(rows['event'].str.lower() == 'fixation').to_numpy(bool)]
    durations = durations[durations > 0]
    median = float(np.median(durations)) if len(durations) else FIXATION_MS[0]
    # Small whole numbers are the steps of a fast tracker, or weights.
    if median < FIXATION_MS[0] and not (durations % 1).any():
        median = FIXATION_MS[0]
    if role == 'duration':
        rows['duration_ms'] = rows.pop(role) * _fitting_factor(median, FIXATION_MS)
    elif not FIXATION_MS[0] <= median <= FIXATION_MS[1]:
        raise FocusError(
            f'{path}: a typical fixation would last {median:g} ms, so the unit of the durations '
            'is wrong. Give the right one as --column duration_s=NAME, duration_ms=NAME or '
            'duration_us=NAME.'
        )


def settle_times(rows: pd.DataFrame) -> None:
    """Give a bare `time` the unit that makes its steps those of an eye tracker."""
    if 'time' in rows:
        steps = np.diff(times := rows.pop('time').to_numpy())
        median = float(np.median(steps[steps > 0])) if (steps > 0).any() else 1
        rows['time_ms'] = times * _fitting_factor(median, SAMPLE_STEP_MS)


def check_sample_step(step_ms: float, path: Path) -> None:
    if not SAMPLE_STEP_MS[0] <= step_ms <= SAMPLE_STEP_MS[1]:
        raise FocusError(
            f'{path}: samples would be {step_ms:g} ms apart, so the unit of the times is wrong. '
            'Give the right one as --column time_s=NAME, time_ms=NAME, time_us=NAME or '
            'time_ns=NAME. If the rows are fixations, give --filter none.'
        )


def count_shown_part(rows: pd.DataFrame) -> None:
    """Shorten the fixations that began before their image appeared, or that outlasted it.

    A tracker repeats a fixation's whole duration on each of its samples. The rows on an image
    therefore say how much of the fixation lay there.
    """
    durations = rows['duration_ms'].to_numpy(copy=True)
    places = np.flatnonzero(is_kept(rows) & (durations > 0))
    if not len(places):
        return

    def changes(role: str) -> np.ndarray:
        codes = rows[role].factorize()[0][places] if role in rows else np.zeros(len(places))
        return np.diff(codes, prepend=-1) != 0

    # Gazepoint's duration grows from row to row, and falls only with a new fixation.
    new_reader, is_shorter = changes('reader'), np.diff(durations[places], prepend=0) < 0
    new_fixation = new_reader | changes('fixation') | is_shorter
    new_image = new_reader | changes('image') | changes('trial')
    # A part is what one fixation has on one image.
    firsts = np.flatnonzero(new_fixation | new_image)
    counts = np.diff(firsts, append=len(places))
    fixation = np.cumsum(new_fixation[firsts]) - 1
    fixation_counts = np.bincount(fixation, counts)[fixation]
    is_last = np.append(new_fixation[firsts][1:], True)
    per_row = durations[places[(firsts + counts - 1)[is_last]]][fixation] / fixation_counts
    # An export of chosen intervals lacks the rest of the rows, so the sampling rate has to tell.
    by_reader = pd.Series(per_row).groupby(np.cumsum(new_reader[firsts]))
    step = by_reader.transform('quantile', 0.5, interpolation='lower').to_numpy()
    at_edge = new_image[firsts] | np.append(new_image[firsts][1:], True)
    is_cut = at_edge & (step <= SLOWEST_SAMPLE_MS) & (per_row * counts > 1.25 * step * (counts + 1))
    shown = np.where(is_cut, step, per_row) * counts
    is_partial = np.repeat(is_cut | (counts < fixation_counts), counts)
    durations[places[is_partial]] = np.repeat(shown, counts)[is_partial]
    rows['duration_ms'] = durations
