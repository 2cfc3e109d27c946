"""Recognising an export and reading it into the table of readings."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import FocusError
from ...tables import Header, column_name, find_header, first_lines, read_table
from . import bids, coco, eyelink, miceye, smi
from .boxes import outline_boxes
from .columns import read_columns
from .formats import FORMATS, PLAIN
from .image_names import ImageFolder
from .layout import Format, split_unit
from .options import ImportOptions
from .readings import Export

UNREAD_TIME = r't|time(stamp)?(_.*)?|(.*_)?duration(_.*)?'
# These take any column as x, and `--coordinates` as its unit.
GENERAL_FORMATS = ('plain', 'boxes')


def read_export(path: Path, images: ImageFolder, options: ImportOptions) -> tuple[Export, set[str]]:
    """Read a file in any known format. Also say which roles of `options.columns` it had."""
    lines = first_lines(path)
    chosen = {role: column_name(name) for role, name in options.columns.items()}

    def is_format(name: str, looks_like_it: object) -> bool:
        return options.format == name if options.format else bool(looks_like_it)

    if is_format('eyelink-asc', eyelink.is_asc(lines)):
        return eyelink.read_asc(path, images, chosen.get('image'))
    if is_format('coco', coco.is_json(lines)):
        return coco.read_coco(path), set()
    if is_format('miceye', miceye.is_log(lines)):
        return miceye.read_log(path), set()
    if is_format('bids', bids.is_recording(path, lines)):
        return bids.read_physio(path, chosen, options)
    if is_format('smi', True) and (header := smi.find_event_header(lines)):
        export = smi.read_events(path, lines, header, images)
    else:
        header, layout = _recognise(path, lines, chosen, options)
        export = _read_table(path, lines, header, layout, chosen, options)
    used = {role for role, name in chosen.items() if name in header.names}
    if 'x' in used or export.format in GENERAL_FORMATS:
        export.coordinates = options.coordinates or _named_coordinates(export, options)
    if export.format == 'boxes':
        _settle_boxes(export, options)
    return export, used


def _recognise(
    path: Path, lines: list[str], chosen: Mapping[str, str], options: ImportOptions
) -> tuple[Header, Format]:
    formats = [layout for layout in FORMATS if options.format in (None, layout.name)]
    if not options.format and 'x' in chosen and find_header(lines, lambda n: chosen['x'] in n):
        # Naming the coordinates' columns makes a plain table of a file, unless its own format
        # reads those columns and so knows which rows count.
        formats = [f for f in formats if f.name in GENERAL_FORMATS or f.has_x(chosen['x'])]

    def format_of(names: list[str]) -> Format | None:
        return next((layout for layout in formats if not layout.missing(names, chosen)), None)

    header = find_header(lines, lambda names: format_of(names) is not None)
    if header is None or (layout := format_of(header.names)) is None:
        raise _unrecognised(path, lines, formats, chosen)
    if layout.refusal:
        raise FocusError(f'{path} cannot be placed on an image: {layout.refusal}.')
    return header, layout


def _read_table(
    path: Path,
    lines: list[str],
    header: Header,
    layout: Format,
    chosen: Mapping[str, str],
    options: ImportOptions,
) -> Export:
    if layout.name in GENERAL_FORMATS:
        _refuse_unread_times(path, header.names, layout, chosen, options)

    def read(keep: Callable[[str], bool]) -> pd.DataFrame:
        return read_table(path, lambda names: names == header.names, keep)

    columns = layout.find_columns(header.names, chosen)
    return read_columns(path, read, layout, columns, options, lines[: header.line - 1])


def _named_coordinates(export: Export, options: ImportOptions) -> str:
    """Columns that the user names are image pixels, unless something speaks of a screen."""
    has_display = options.screen or options.placement or {'screen_width', 'left'} & set(export.rows)
    is_bare = export.coordinates == 'screen-pixels' and not has_display
    return 'image-pixels' if is_bare else export.coordinates


def _settle_boxes(export: Export, options: ImportOptions) -> None:
    sizes = export.rows[['box_width', 'box_height']].to_numpy()
    if export.coordinates.startswith('screen'):
        raise FocusError(
            f'{export.path} has boxes, which must be in pixels or fractions of the image. '
            'Import it without --coordinates.'
        )
    if not options.coordinates and np.nanmax(np.abs(sizes), initial=0) <= 1 and (sizes % 1).any():
        export.coordinates = 'image-fractions'
    outline_boxes(export.rows, in_pixels=export.coordinates == 'image-pixels')


def _refuse_unread_times(
    path: Path,
    names: Sequence[str],
    layout: Format,
    chosen: Mapping[str, str],
    options: ImportOptions,
) -> None:
    """Passing over a column of times would count transits, or every fixation alike."""
    roles = PLAIN.find_columns(names, chosen)
    timed = [name for role, name in roles.items() if split_unit(role)[0] in ('time', 'duration')]
    if layout.name == 'boxes':
        if timed and not options.format:
            raise FocusError(
                f'{path} has the columns of boxes, but also {timed[0]}, as gaze has. Say which it '
                'holds with --format boxes or --format plain.'
            )
    elif options.filter == 'auto' and not timed:
        for name in (name for name in names if re.fullmatch(UNREAD_TIME, name)):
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

    readable = [layout for layout in formats if not layout.refusal]
    header = find_header(lines, lambda names: any(found(f, names) >= 2 for f in readable))
    if header is None:
        return FocusError(
            f'{path} has no header of {"a known" if formats == list(FORMATS) else "the chosen"} '
            'format. For a plain table, name its columns image, x and y, or give '
            '--column x=NAME --column y=NAME.'
        )
    nearest = max(readable, key=lambda f: found(f, header.names) / len(f.required))
    missing = [nearest.required[role].split()[0] for role in nearest.missing(header.names, chosen)]
    return FocusError(
        f'{path}, line {header.line}: this looks like the {nearest.name} format, but it has no '
        f'column {", ".join(map(_example_name, missing))}. Export it again with that column.'
    )


def _example_name(pattern: str) -> str:
    """A name that fits a pattern: without what is optional, and with the first of each choice."""
    pattern = re.sub(r'\((?:[^()]|\([^()]*\))*\)\?|\(\?!.*?\)|\?', '', pattern)
    return re.sub(r'\(([^|()]*)[^()]*\)', r'\1', pattern)
