"""Recognising an export and reading it into the table of readings."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from ...errors import FocusError
from ...images.naming import fold
from ...tables import column_name, find_header, first_lines, read_numbers, read_table
from . import eyelink, miceye
from .formats import FORMATS, TEXT_ROLES, Format
from .options import ImportOptions
from .readings import Export, RowStatus, drop, new_rows

UNREAD_TIME = r't|time(stamp)?(_.*)?|(.*_)?duration(_.*)?'


def read_export(path: Path, options: ImportOptions) -> tuple[Export, set[str]]:
    """Read a file in any known format. Also say which roles of `options.columns` it had."""
    lines = first_lines(path)
    chosen = {role: column_name(name) for role, name in options.columns.items()}
    if options.format == 'eyelink-asc' or (not options.format and eyelink.is_asc(lines)):
        return eyelink.read_asc(path, chosen.get('image'))
    if options.format == 'miceye' or (not options.format and miceye.is_log(lines)):
        return miceye.read_log(path), set()

    formats = [layout for layout in FORMATS if options.format in (None, layout.name)]
    if not options.format and 'x' in chosen and find_header(lines, lambda n: chosen['x'] in n):
        # Naming the coordinates' columns makes a plain table of any file that has them.
        formats = [layout for layout in formats if layout.name == 'plain']

    def format_of(names: list[str]) -> Format | None:
        return next((layout for layout in formats if not layout.missing(names, chosen)), None)

    header = find_header(lines, lambda names: format_of(names) is not None)
    if header is None or (layout := format_of(header.names)) is None:
        raise _unrecognised(path, lines, formats, chosen)
    used = {role for role, name in chosen.items() if name in header.names}
    return _read_columns(path, header.names, layout, chosen, options), used


def _read_columns(
    path: Path, names: list[str], layout: Format, chosen: Mapping[str, str], options: ImportOptions
) -> Export:
    columns = layout.find_columns(names, chosen)
    coordinates = layout.coordinates
    if layout.name == 'plain':
        _refuse_unread_times(path, names, columns, options)
        coordinates = options.coordinates or coordinates

    table = read_table(path, lambda row: row == names, keep=lambda name: name in columns.values())
    measured = [name for role, name in columns.items() if role not in TEXT_ROLES]
    numbers = read_numbers(table, measured, path)
    rows = pd.DataFrame(index=table.index)
    for role, name in columns.items():
        if role in TEXT_ROLES:
            rows[role] = table[name].astype('category')
        elif not role.endswith('_s'):
            rows[role] = numbers[name]
        elif (in_ms := f'{role[:-2]}_ms') not in columns:
            rows[in_ms] = numbers[name] * 1000
    rows = new_rows(rows)
    if 'image' in rows:
        blank = [name for name in rows['image'].cat.categories if fold(name) in layout.no_image]
        drop(rows, rows['image'].isin(blank), RowStatus.NO_IMAGE)
    if layout.tidy:
        layout.tidy(rows)
    return Export(path, layout.name, coordinates, rows)


def _refuse_unread_times(
    path: Path, names: Sequence[str], columns: Mapping[str, str], options: ImportOptions
) -> None:
    """Passing over a column of times would count transits, or every fixation alike."""
    if options.filter != 'auto' or any(role.endswith(('_ms', '_s')) for role in columns):
        return
    for name in names:
        if re.fullmatch(UNREAD_TIME, name):
            raise FocusError(
                f'{path}: the meaning or unit of the column {name} is unknown. Rename it to '
                'duration_ms, duration_s, time_ms or time_s, or give --filter none to count '
                'every row alike.'
            )


def _unrecognised(
    path: Path, lines: list[str], formats: list[Format], chosen: Mapping[str, str]
) -> FocusError:
    def found(layout: Format, names: Sequence[str]) -> int:
        return len(layout.required) - len(layout.missing(names, chosen))

    header = find_header(lines, lambda names: any(found(f, names) >= 2 for f in formats))
    if header is None:
        return FocusError(
            f'{path} has no header of {"a known" if formats == list(FORMATS) else "the chosen"} '
            'format. For a plain table, name its columns image, x and y, or give '
            '--column x=NAME --column y=NAME.'
        )
    nearest = max(formats, key=lambda f: found(f, header.names) / len(f.required))
    missing = [nearest.required[role].split()[0] for role in nearest.missing(header.names, chosen)]
    names = ', '.join(re.sub(r'\(_.*\)\?|\?', '', pattern) for pattern in missing)
    return FocusError(
        f'{path}, line {header.line}: this looks like the {nearest.name} format, but it has no '
        f'column {names}. Export it again with that column.'
    )
