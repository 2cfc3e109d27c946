"""From an export's rows to the weighted points that go into maps."""

import numpy as np
import pandas as pd

from ...errors import FocusError
from . import detection
from .options import ImportOptions
from .readings import Export, RowStatus, drop, is_kept, reading_ids

POINT_COLUMNS = ['image', 'reader', 'x', 'y', 'sigma']
# A longer gap in the samples is a blink or a pause, which no fixation spans.
LONGEST_GAP_MS = 75
# The weight of a row with no time, against timed rows of other files.
UNTIMED_MS = 250.0


def clean(export: Export, aspects: np.ndarray, options: ImportOptions) -> pd.DataFrame:
    """Settle each row's fate, and return `POINT_COLUMNS` and `duration_ms` for what is kept.

    Args:
        aspects: The width over the height of each row's image.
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
    rows = export.rows
    readings = reading_ids(rows)
    places = np.flatnonzero(is_kept(rows))
    places = places[np.argsort(readings[places], kind='stable')]
    samples = rows[POINT_COLUMNS].iloc[places]
    is_break = np.diff(readings[places], prepend=-1) != 0
    step_ms = UNTIMED_MS
    if 'time_ms' in rows and not is_break.all():
        times = rows['time_ms'].to_numpy()[places]
        intervals = np.diff(times, prepend=times[0])
        step_ms = float(np.median(intervals[~is_break]))
        if not step_ms > 0:
            raise FocusError(
                f'{export.path}: the time does not advance from row to row. '
                'Sort the rows by time, or export the times with more digits.'
            )
        is_break |= np.abs(intervals) > max(LONGEST_GAP_MS, 3 * step_ms)
    if method == 'none' or is_break.all():
        return samples.assign(duration_ms=step_ms)

    starts = np.flatnonzero(is_break)
    positions = np.column_stack([samples['x'] * aspects[places], samples['y']])
    if method == 'steps':
        is_steady = detection.filter_steps(positions, starts)
        _drop_at(rows, places[~is_steady], RowStatus.MOVING)
        return samples[is_steady].assign(duration_ms=step_ms)
    if method == 'ivt':
        numbers = detection.detect_ivt(positions, starts, times, step_ms, options.velocity)
    else:
        numbers = detection.detect_idt(positions, starts, step_ms, options.dispersion)
    _drop_at(rows, places[numbers < 0], RowStatus.MOVING)
    members, numbers = samples[numbers >= 0], numbers[numbers >= 0]
    _, firsts, sizes = np.unique(numbers, return_index=True, return_counts=True)
    # The median, because a detector takes in a sample of the saccade at either end.
    centres = members[['x', 'y']].groupby(numbers).median().to_numpy()
    return members.iloc[firsts].assign(
        x=centres[:, 0], y=centres[:, 1], duration_ms=sizes * step_ms
    )
