"""From an export's rows to the weighted points that go into maps."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ...errors import FocusError
from . import detection
from .options import ImportOptions
from .readings import Export, RowStatus, drop, is_kept, reading_ids
from .times import check_sample_step

POINT_COLUMNS = ['image', 'reader', 'x', 'y', 'sigma']
# A longer gap in the samples is a blink or a pause, which no fixation spans.
LONGEST_GAP_MS = 75
# The weight of a row with no time, against timed rows of other files.
UNTIMED_MS = 250.0
# People fixate most of the time, so a filter that keeps less than this has failed.
LEAST_KEPT = 0.2
FEWEST_TO_JUDGE = 30


def clean(export: Export, aspects: np.ndarray, options: ImportOptions) -> pd.DataFrame:
    """Settle each row's status, and return `POINT_COLUMNS` and `duration_ms` for what is kept.

    Args:
        export: Rows of gaze, in fractions of the image.
        aspects: The width over the height of each row's image.
        options: Those of the import.
    """
    rows = export.rows
    if 'duration_ms' in rows:
        drop(rows, ~rows['duration_ms'].between(0, np.inf, inclusive='neither'), RowStatus.INVALID)
        _drop_repeats(rows)
        _drop_outside(rows)
        return rows.loc[is_kept(rows), [*POINT_COLUMNS, 'duration_ms']]

    is_timed = 'time_ms' in rows
    method = options.filter
    if method == 'auto':
        method = export.sample_filter if is_timed else 'none'
    if is_timed:
        drop(rows, rows['time_ms'].isna(), RowStatus.INVALID)
    elif method in ('ivt', 'idt'):
        raise FocusError(
            f'{export.path} has no time_ms column, which --filter {method} needs. '
            'Add it, or give --filter steps.'
        )
    _drop_outside(rows)
    return _filter_samples(export, aspects, method, options)


def _drop_outside(rows: pd.DataFrame) -> None:
    x, y = rows['x'], rows['y']
    drop(rows, (x < 0) | (x > 1) | (y < 0) | (y > 1), RowStatus.OFF_IMAGE)
    drop(rows, (x == 0) | (x == 1) | (y == 0) | (y == 1), RowStatus.ON_BORDER)


def _drop_repeats(rows: pd.DataFrame) -> None:
    """Keep one row of each fixation: the one with its full duration."""
    places = np.flatnonzero(is_kept(rows))
    kept = rows[['x', 'y', 'duration_ms']].assign(reading=reading_ids(rows))
    if 'fixation' in rows:
        kept['fixation'] = rows['fixation'].factorize()[0]
        order = places[np.argsort(rows['duration_ms'].to_numpy()[places], kind='stable')]
        repeats = order[kept[['reading', 'fixation']].iloc[order].duplicated(keep='last')]
    else:
        repeats = places[1:][(np.diff(kept.to_numpy()[places], axis=0) == 0).all(axis=1)]
    _drop_at(rows, repeats, RowStatus.REPEAT)


def _drop_at(rows: pd.DataFrame, places: np.ndarray, reason: RowStatus) -> None:
    where = np.zeros(len(rows), bool)
    where[places] = True
    drop(rows, where, reason)


def _filter_samples(
    export: Export, aspects: np.ndarray, method: str, options: ImportOptions
) -> pd.DataFrame:
    """Each reader is filtered alone, since noise and even the tracker differ between them."""
    rows = export.rows
    readings, readers = reading_ids(rows), rows['reader'].cat.codes.to_numpy()
    places = np.flatnonzero(is_kept(rows))
    places = places[np.lexsort((readings[places], readers[places]))]
    samples = rows[POINT_COLUMNS].iloc[places]
    positions = np.column_stack([samples['x'] * aspects[places], samples['y']])
    times = rows['time_ms'].to_numpy()[places] if 'time_ms' in rows else None
    # The samples of one point have the same number, and -1 is a sample in transit.
    numbers, steps = np.arange(len(places)), np.full(len(places), UNTIMED_MS)
    for first, stop in pairwise(np.flatnonzero(np.diff(readers[places], prepend=-1, append=-1))):
        own = slice(first, stop)
        is_break = np.diff(readings[places[own]], prepend=-1) != 0
        if is_break.all():
            continue
        track = _Track(positions[own], is_break, None if times is None else times[own])
        track.measure_step(export, is_used=method != 'none')
        steps[own] = track.step_ms
        if method != 'none':
            found = track.detect(method, options)
            numbers[own] = np.where(found < 0, -1, found + first)
            _check_kept(export, samples['reader'].iloc[first], track, found, method, options)
    _drop_at(rows, places[numbers < 0], RowStatus.MOVING)
    members, numbers = samples.assign(duration_ms=steps)[numbers >= 0], numbers[numbers >= 0]
    firsts = np.flatnonzero(np.diff(numbers, prepend=-1))
    if len(firsts) == len(members):
        return members
    # The median, because a detector takes in a sample of the saccade at either end.
    centres = members[['x', 'y']].groupby(numbers).median().to_numpy()
    durations = np.add.reduceat(members['duration_ms'].to_numpy(), firsts)
    return members.iloc[firsts].assign(x=centres[:, 0], y=centres[:, 1], duration_ms=durations)


@dataclass
class _Track:
    """One reader's samples. `is_break` marks the first sample of each unbroken stretch."""

    positions: np.ndarray
    is_break: np.ndarray
    times_ms: np.ndarray | None
    step_ms: float = UNTIMED_MS

    def measure_step(self, export: Export, is_used: bool) -> None:
        if self.times_ms is None:
            return
        intervals = np.diff(self.times_ms, prepend=self.times_ms[0])
        self.step_ms = float(np.median(intervals[~self.is_break]))
        if not self.step_ms > 0:
            raise FocusError(
                f'{export.path}: the time does not advance from row to row. '
                'Sort the rows by time, or export the times with more digits.'
            )
        if is_used:
            check_sample_step(self.step_ms, export.path)
        self.is_break |= np.abs(intervals) > max(LONGEST_GAP_MS, 3 * self.step_ms)

    def detect(self, method: str, options: ImportOptions) -> np.ndarray:
        positions, starts = self.positions, np.flatnonzero(self.is_break)
        if method == 'steps' or self.times_ms is None:
            return np.where(detection.filter_steps(positions, starts), range(len(positions)), -1)
        if method == 'idt':
            return detection.detect_idt(positions, starts, self.step_ms, options.dispersion)
        return detection.detect_ivt(
            positions, starts, self.times_ms, self.step_ms, options.velocity
        )


def _check_kept(
    export: Export,
    reader: str,
    track: _Track,
    numbers: np.ndarray,
    method: str,
    options: ImportOptions,
) -> None:
    """Stop, with the likely cause, where a map would be made of the few samples that are left."""
    count, kept = len(numbers), np.count_nonzero(numbers >= 0)
    if count < FEWEST_TO_JUDGE or kept >= LEAST_KEPT * count:
        return
    noise = detection.position_noise(track.positions)
    stretch_ms = count / np.count_nonzero(track.is_break) * track.step_ms
    if method != 'steps' and stretch_ms < detection.SHORTEST_IDT_MS:
        cause = f'The gaze stays tracked and on its image for only {stretch_ms:.0f} ms at a time.'
    elif method == 'ivt' and options.velocity:
        cause = f'--velocity {options.velocity:g} is too low for it. Leave that option out.'
    elif method == 'ivt':
        cause = 'The gaze hardly ever rests, as if the rows were fixations or out of order.'
    else:
        fix = 'give --filter ivt' if track.times_ms is not None else 'add times'
        cause = (
            f"Its noise, {noise:.1%} of the image's height, is too much. To fit a filter, {fix}."
        )
    raise FocusError(
        f'{export.path}: the {method} filter kept only {kept} of the {count} samples of {reader}. '
        f'{cause} To count every sample, give --filter none.'
    )
