"""Reading a table of a declared format into the rows of an export."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...images.naming import fold
from ...tables import read_numbers
from .layout import MILLISECONDS, TEXT_ROLES, Format, split_unit
from .options import ImportOptions
from .readings import Export, RowStatus, constant, drop, new_rows
from .times import count_shown_part, settle_durations, settle_times

# Gets a test of a column's name, and returns those columns as `tables.read_table` does.
ReadTable = Callable[[Callable[[str], bool]], pd.DataFrame]


def read_columns(
    path: Path,
    read: ReadTable,
    layout: Format,
    columns: Mapping[str, str],
    options: ImportOptions,
    preamble: Sequence[str] = (),
) -> Export:
    """Read a file whose format and columns are known.

    Args:
        path: The file.
        read: Reads its table.
        layout: Its format.
        columns: The name of each role's column.
        options: Those of the import.
        preamble: The lines above the header.
    """
    columns = {role: name for role, name in columns.items() if role != 'marker'}
    table = read(
        lambda name: name in columns.values() or bool(re.fullmatch(layout.also_reads, name))
    )
    if layout.prepare:
        table = layout.prepare(table, columns)
    rows = new_rows(_convert(table, columns, path))
    if 'end_ms' in rows:
        rows['duration_ms'] = rows.pop('end_ms') - rows.pop('start_ms')
    settle_durations(rows, path)
    settle_times(rows)
    _add_preamble(rows, layout, ''.join(preamble))
    _join_eyes(rows)
    if layout.tidy:
        layout.tidy(rows)
    if 'image' in rows:
        if 'fixation' in rows and 'duration_ms' in rows:
            count_shown_part(rows)
        _drop_without_image(rows, layout, options)
    return Export(path, layout.name, layout.coordinates, rows)


def _convert(table: pd.DataFrame, columns: Mapping[str, str], path: Path) -> pd.DataFrame:
    measured = [name for role, name in columns.items() if role not in TEXT_ROLES]
    numbers = read_numbers(table, measured, path)
    rows = {}
    for role, name in columns.items():
        quantity, unit = split_unit(role)
        if role in TEXT_ROLES:
            rows[role] = _as_categories(table[name])
        elif unit:
            rows[f'{quantity}_ms'] = numbers[name].to_numpy() * MILLISECONDS[unit]
        else:
            rows[role] = numbers[name].to_numpy()
    return pd.DataFrame(rows, index=table.index)


def _as_categories(cells: pd.Series) -> pd.Categorical:
    codes, labels = cells.factorize()
    return pd.Categorical.from_codes(codes, labels.astype(str))


def _add_preamble(rows: pd.DataFrame, layout: Format, preamble: str) -> None:
    if layout.screen and (screen := re.search(layout.screen, preamble)):
        rows['screen_width'], rows['screen_height'] = map(float, screen.groups())
    if layout.reader and 'reader' not in rows and (reader := re.search(layout.reader, preamble)):
        rows['reader'] = constant(reader[1].strip('" '), len(rows))


def _is_false(flags: pd.Series) -> pd.Series:
    # Spreadsheets translate TRUE, but never to a word that starts with F.
    return flags.str.fullmatch(r'(?i)f.*|invalid|0([.,]0*)?|')


def _join_eyes(rows: pd.DataFrame) -> None:
    """Put `x` and `y` midway between the eyes that were tracked, and drop rows with none."""
    is_lost = _is_false(rows['valid']).to_numpy(bool) if 'valid' in rows else False
    if {'x2', 'y2'} <= set(rows):
        second_is_lost = _is_false(rows['valid2']).to_numpy(bool) if 'valid2' in rows else False
        eyes = np.array([rows[['x', 'y']], rows[['x2', 'y2']]])
        # SMI writes a lost eye as 0, 0.
        tracked = np.isfinite(eyes).all(axis=2) & eyes.any(axis=2)
        tracked[0] &= np.logical_not(is_lost)
        tracked[1] &= np.logical_not(second_is_lost)
        count = tracked.sum(axis=0)
        total = np.where(tracked[..., None], eyes, 0).sum(axis=0)
        rows[['x', 'y']], is_lost = total / np.maximum(count, 1)[:, None], count == 0
    drop(rows, np.broadcast_to(is_lost, len(rows)), RowStatus.INVALID)


def _drop_without_image(rows: pd.DataFrame, layout: Format, options: ImportOptions) -> None:
    names = rows['image']
    blank = [name for name in names.cat.categories if fold(name) in layout.no_image]
    if len(blank) == len(names.cat.categories) and (options.image or options.image_table):
        # The file names no image, as after a screen recording, so the user's name holds.
        del rows['image']
        blank = [name for name in blank if 'calibration' in fold(name)]
    rows['status'] = np.where(names.isin(blank), np.int8(RowStatus.NO_IMAGE), rows['status'])
