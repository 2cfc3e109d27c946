"""Reading tables as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TextIO

import numpy as np
import pandas as pd

from .errors import FocusError, format_list
from .files import PathLike
from .text_files import open_sheets

BLOCK_SIZE = 2**20
HEADER_WITHIN_LINES = 100
SEPARATORS = '\t;,|'
MISSING = ('', '.', 'nan', 'na', 'n/a', 'null', 'none')
GROUPED_DIGITS = r'[-+]?[1-9]\d{0,2}[.,]\d{3}'

IsHeader = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Header:
    """A table's header row: its cells as written, and its line (0 if it is not in the file)."""

    titles: list[str]
    separator: str
    line: int

    @cached_property
    def names(self) -> list[str]:
        return [column_name(title) for title in self.titles]


def column_name(text: str) -> str:
    """Spell a name one way: 'Duration (ms)' and 'DURATION_MS' both give 'duration_ms'."""
    words = re.findall(r'[^\W_]+', unicodedata.normalize('NFKC', text).lower())
    # EyeLink's reports have both TRIAL_INDEX and Trial_Index_.
    return '_'.join(words) + ('_' if text.rstrip().endswith('_') else '')


def first_lines(path: PathLike) -> list[str]:
    """The lines among which a header is looked for, from every sheet of a workbook."""
    with open_sheets(path, rows=HEADER_WITHIN_LINES) as sheets:
        return [line for text in sheets.values() for line in _first_lines(text)]


def _first_lines(text: TextIO) -> list[str]:
    return list(islice(io.StringIO(text.read(BLOCK_SIZE)), HEADER_WITHIN_LINES))


def find_header(lines: Sequence[str], is_header: IsHeader) -> Header | None:
    """Find the first line that `is_header` accepts, and the separator that makes it so."""
    # Spaces come last, because they also split a title into words that may look like names.
    for separators in (SEPARATORS, ' '):
        for number, line in enumerate(lines, 1):
            if separators == ' ' and any(mark in line for mark in SEPARATORS):
                continue
            splits = [Header(_split_titles(line, mark), mark, number) for mark in separators]
            if accepted := [split for split in splits if split.names and is_header(split.names)]:
                return max(accepted, key=lambda split: len(split.names))
    return None


def _split_titles(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def read_table(
    path: PathLike,
    is_header: IsHeader,
    keep: Callable[[str], bool] = bool,
    expected: str = 'the expected columns',
) -> pd.DataFrame:
    """Read a table as stripped text, with '' for an empty cell and without empty rows.

    Args:
        path: A text file with any usual separator and encoding, the same as `.gz`, or an `.xlsx`
            workbook in which one sheet has the header.
        is_header: Gets the cells of a candidate row, through `column_name`. Rows above the
            first that it accepts are skipped.
        keep: Gets a column's name and says whether to read that column.
        expected: Describes the header, for the message when there is none.

    Returns:
        Columns named by `column_name`, and the file's line numbers as the index.
        `attrs['titles']` gives each column's name as it was written.
    """
    with open_sheets(path) as sheets:
        headers = {
            sheet: header
            for sheet, text in sheets.items()
            if (header := find_header(_first_lines(text), is_header))
        }
        if not headers:
            raise FocusError(f'{path} has no header row with {expected}. Add one above the data.')
        if len(headers) > 1:
            raise FocusError(
                f'{path}: the table could be on the sheets {format_list(headers)}. '
                'Save the right sheet as a file of its own.'
            )
        ((sheet, header),) = headers.items()
        return read_rows(sheets[sheet], header, keep, path)


def read_rows(
    text: TextIO, header: Header, keep: Callable[[str], bool], path: PathLike
) -> pd.DataFrame:
    """Like `read_table`, for the open text of `path` and a header that is already known."""
    kept = {place: name for place, name in enumerate(header.names) if name and keep(name)}
    for name in kept.values():
        if header.names.count(name) > 1:
            raise FocusError(f'{path}, line {header.line}: two columns are named {name}. Keep one.')

    overflow = len(header.names)
    table = _read_cells(text, header, [*kept, overflow], path)
    table.index = _line_numbers(text, header, len(table), path)
    if (too_long := table.pop(overflow).astype(bool)).any():
        raise FocusError(
            f'{path}, line {too_long.idxmax()}: more cells than the header has. '
            f'Put quotes around a value that contains {header.separator!r}.'
        )
    table = table[table.astype(bool).any(axis=1)].rename(columns=kept)
    table.attrs['titles'] = {name: header.titles[place] for place, name in kept.items()}
    return table


def _rewind(text: TextIO, header: Header) -> None:
    """Go to the line below the header."""
    text.seek(0)
    for _ in range(header.line):
        text.readline()


class _WithFirstLine(io.TextIOBase):
    """A stream with one more line in front."""

    def __init__(self, line: str, rest: TextIO) -> None:
        self.line, self.rest = line, rest

    def read(self, size: int | None = -1) -> str:
        line, self.line = self.line, ''
        return line + self.rest.read(-1 if size is None else size)


def _read_cells(text: TextIO, header: Header, places: list[int], path: PathLike) -> pd.DataFrame:
    _rewind(text, header)
    # pandas ignores surplus cells when told which columns to read, so it gets a header with one
    # column more, in which they show.
    wider = header.separator.join(map(str, range(len(header.names) + 1))) + '\n'
    try:
        chunks = pd.read_csv(
            _WithFirstLine(wider, text),
            sep=header.separator,
            usecols=places,
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=100_000,
        )
        table = pd.concat(chunk.apply(_strip) for chunk in chunks)
    except pd.errors.ParserError as error:
        _row_starts(text, header, path)
        raise FocusError(
            f'{path} is not a well-formed table ({error}). Export it again.'
        ) from error
    return table.rename(columns=int)


def _strip(cells: pd.Series) -> pd.Series:
    # Several times as fast as `cells.str.strip()`, unless pyarrow happens to be installed.
    return pd.Series(list(map(str.strip, cells.to_numpy())), cells.index, object)


def _line_numbers(text: TextIO, header: Header, rows: int, path: PathLike) -> pd.Index:
    _rewind(text, header)
    lines, last = 0, '\n'
    while block := text.read(BLOCK_SIZE):
        if '\0' in block:
            line = header.line + lines + block.partition('\0')[0].count('\n') + 1
            raise FocusError(f'{path}, line {line}: a NUL character. Export the file again.')
        lines, last = lines + block.count('\n'), block[-1]
    if lines + (last != '\n') == rows:
        return pd.RangeIndex(header.line + 1, header.line + 1 + rows)
    starts = _row_starts(text, header, path)
    if len(starts) != rows:
        raise FocusError(f'{path} is not a well-formed table. Check its quotes.')
    return pd.Index(starts)


def _row_starts(text: TextIO, header: Header, path: PathLike) -> list[int]:
    """The line of each row where cells span lines. Refuses a stray quote that swallows rows."""
    _rewind(text, header)
    reader = csv.reader(text, delimiter=header.separator, skipinitialspace=True, strict=True)
    starts = [header.line + 1]
    try:
        for _ in reader:
            starts.append(header.line + 1 + reader.line_num)
    except csv.Error as error:
        raise FocusError(
            f'{path}, line {starts[-1]}: a quote is not closed. Close or remove it.'
        ) from error
    return starts[:-1]


def read_numbers(table: pd.DataFrame, columns: Sequence[str], path: PathLike) -> pd.DataFrame:
    """Turn text columns of `read_table` into floats, with NaN where a value is missing.

    A decimal comma is understood, unless it could as well separate thousands.
    """
    # Exports repeat their values, so each is looked at once, under the line where it first stands.
    codes, distinct = {}, {}
    for name in columns:
        codes[name], values = table[name].factorize()
        firsts = np.diff(np.maximum.accumulate(codes[name]), prepend=-1) > 0
        distinct[name] = pd.Series(values, table.index[firsts], name=name)
    _check_decimal_mark(distinct, path)
    numbers = {name: _to_floats(cells, path)[codes[name]] for name, cells in distinct.items()}
    return pd.DataFrame(numbers, index=table.index, copy=False)


def _check_decimal_mark(columns: Mapping[str, pd.Series], path: PathLike) -> None:
    def holding(name: str, mark: str) -> pd.Series:
        return columns[name][columns[name].str.contains(mark, regex=False)]

    def all_grouped(cells: pd.Series) -> bool:
        # The first few settle it for most columns.
        return all(part.str.fullmatch(GROUPED_DIGITS).all() for part in (cells.iloc[:99], cells))

    commas = [holding(name, ',') for name in columns]
    comma_is_decimal = not all(map(all_grouped, commas))
    suspects = [] if comma_is_decimal else commas
    for name in columns:
        points = holding(name, '.')
        if comma_is_decimal:
            suspects.append(points[points.str.fullmatch(GROUPED_DIGITS)])
        elif len(points) and all_grouped(points) and columns[name].str.fullmatch(r'\d{3}').any():
            # 1.301 among whole numbers such as 330.
            suspects.append(points[points.str.fullmatch(r'\d\.\d{3}')])
    for cells in filter(len, suspects):
        raise FocusError(
            f'{path}, line {cells.index[0]}: {cells.name} is {cells.iloc[0]!r}, which could be a '
            'decimal or thousands. Save the table with decimal points and no thousands separator.'
        )


def _to_floats(cells: pd.Series, path: PathLike) -> np.ndarray:
    text = cells.str.replace(',', '.', regex=False)
    values = pd.to_numeric(text, errors='coerce').to_numpy(float, na_value=np.nan, copy=True)
    for place in np.flatnonzero(~np.isfinite(values)):
        typed = unicodedata.normalize('NFKC', text.iloc[place]).replace('\N{MINUS SIGN}', '-')
        values[place] = pd.to_numeric(typed, errors='coerce')
        if not np.isfinite(values[place]) and typed.lower() not in MISSING:
            raise FocusError(
                f'{path}, line {cells.index[place]}: {cells.name} is '
                f'{cells.iloc[place][:40]!r}, not a number. Correct or remove that row.'
            )
    return values
