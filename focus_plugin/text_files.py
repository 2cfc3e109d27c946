"""Opening a user's file as text, whether it is plain, compressed with gzip or a workbook."""

import csv
import gzip
import io
import json
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TextIO

from bs4 import UnicodeDammit

from .errors import FocusError, format_list
from .files import PathLike

MAX_BYTES = 4 * 2**30
# The encoding is taken from this much of a file, so that a large one need not fit in memory.
SAMPLE_BYTES = 2**24
# The encodings that are read, each with the codec that also removes its byte order mark.
CODECS = {'utf-8': 'utf-8-sig', 'utf-16le': 'utf-16', 'utf-16be': 'utf-16', 'cp1252': 'cp1252'}
GZIP, ZIP, XLS = b'\x1f\x8b', b'PK\x03\x04', b'\xd0\xcf\x11\xe0'


@contextmanager
def open_text(path: PathLike) -> Iterator[TextIO]:
    """Open a text file, or a workbook's only sheet, with every kind of line end."""
    with open_sheets(path) as sheets:
        if len(sheets) > 1:
            raise FocusError(
                f'{path} has the sheets {format_list(sheets)}. '
                'Save the right sheet as a file of its own.'
            )
        yield next(iter(sheets.values()))


def read_json(path: PathLike) -> dict[str, Any]:
    """Read a user's JSON file that holds one object."""
    with open_text(path) as text:
        try:
            content = json.load(text)
        except json.JSONDecodeError as error:
            raise FocusError(f'{path} is not valid JSON ({error}). Export it again.') from error
    if not isinstance(content, dict):
        raise FocusError(f'{path} does not hold a JSON object. Check that it is the right file.')
    return content


@contextmanager
def open_sheets(path: PathLike, rows: int | None = None) -> Iterator[dict[str, TextIO]]:
    """Open each visible sheet of a workbook as CSV, by its name. A text file is one sheet.

    Args:
        path: The file. Its kind is told by its content, because EyeLink names text files `.xls`.
        rows: How many rows of each sheet are needed, if not all.
    """
    if (size := Path(path).stat().st_size) > MAX_BYTES:
        raise FocusError(
            f'{path} is {size / 2**30:.1f} GiB, past the limit of {MAX_BYTES / 2**30:g} GiB '
            'for one file. Export fewer columns, or split it.'
        )
    with open(path, 'rb') as file:
        signature = file.read(4)
    if signature == XLS:
        raise FocusError(f'{path} is an old or a protected workbook. Save it as .xlsx or CSV.')
    if signature == ZIP:
        yield _read_workbook(path, rows)
        return
    opener: Any = gzip.open if signature.startswith(GZIP) else open
    try:
        with opener(path, 'rb') as file:
            codec = _find_codec(file.read(SAMPLE_BYTES), path)
        with opener(path, 'rt', encoding=codec) as text:
            yield {'': text}
    except UnicodeError as error:
        raise _unknown_encoding(path) from error
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise FocusError(f'{path} is a damaged gzip file ({error}). Copy it again.') from error


def _find_codec(sample: bytes, path: PathLike) -> str:
    if not sample:
        raise FocusError(f'{path} is empty. Export it again.')
    if len(sample) == SAMPLE_BYTES:
        # An even offset at a line end splits no character.
        sample = sample[: (sample.rfind(b'\n') + 1) // 2 * 2] or sample
    decoded = UnicodeDammit(sample, user_encodings=['utf-8', 'cp1252'])
    encoding, text = decoded.original_encoding, decoded.unicode_markup or ''
    # No Western word has four special letters in a row, but Chinese or Cyrillic bytes do.
    is_other_script = encoding == 'cp1252' and re.search(r'[^\x00-\x7f]{4}', text)
    if encoding not in CODECS or is_other_script or '\0' in text[:4]:
        raise _unknown_encoding(path)
    return CODECS[encoding]


def _unknown_encoding(path: PathLike) -> FocusError:
    return FocusError(
        f'{path} is not text in UTF-8, Windows-1252, or UTF-16 with a byte order mark. '
        'Save it as UTF-8.'
    )


def _read_workbook(path: PathLike, rows: int | None) -> dict[str, TextIO]:
    from openpyxl import load_workbook

    sheets: dict[str, TextIO] = {}
    try:
        # openpyxl warns of styles and drop-down lists that it leaves out.
        with (
            warnings.catch_warnings(action='ignore'),
            open(path, 'rb') as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in workbook.worksheets:
                # Some programs store a wrong size, which would cut the table short.
                sheet.reset_dimensions()
                text = _as_csv(sheet.iter_rows(max_row=rows, values_only=True))
                if sheet.sheet_state == 'visible' and text.strip('\n,"'):
                    sheets[sheet.title] = io.StringIO(text)
    except (zipfile.BadZipFile, zlib.error, KeyError, OSError, SyntaxError, ValueError) as error:
        raise FocusError(
            f'{path} is an archive or a damaged workbook. Unpack it, or save it as .xlsx or CSV.'
        ) from error
    if not sheets:
        raise FocusError(f'{path} is empty. Export it again.')
    return sheets


def _as_csv(rows: Iterable[Iterable[object]]) -> str:
    """One line for each row, so that messages give the row's number."""
    text = io.StringIO()
    csv.writer(text, lineterminator='\n').writerows(map(_cell_text, row) for row in rows)
    return text.getvalue()


def _cell_text(value: object) -> str:
    text = '' if value is None else ' '.join(str(value).splitlines())
    # A stored number is certain, whereas the text 1.301 could have a thousands separator.
    return text + '0' if isinstance(value, float) and re.search(r'\.\d{3}$', text) else text
