"""A table that gives images their labels, and perhaps their patient and split."""

import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from ..errors import FocusError
from ..tables import MISSING, find_header, first_lines, open_text, read_table

# For each role, the column names that can fill it, best first.
COLUMNS = {
    'image': 'image image_path img_path path file filename file_name filepath file_path img '
    'image_name image_id name',
    'label': 'label class grade kl_grade kl target category diagnosis gt_label',
    'patient': 'patient patient_id patientid subject subject_id',
    'split': 'split set subset',
}
_NUMBER = re.compile(r'[-+]?\d{1,25}([.,]\d+)?([eE][-+]\d\d?)?')


class Row(NamedTuple):
    line: int
    image: str
    label: str
    patient: str = ''
    split: str = ''


def _column(names: list[str], role: str) -> str | None:
    return next((name for name in COLUMNS[role].split() if name in names), None)


def _is_header(names: list[str]) -> bool:
    return all(_column(names, role) for role in ('image', 'label'))


def _label(text: str) -> str:
    """Spreadsheets write 2 as 2.0, 2,00 or 2E+00."""
    if _NUMBER.fullmatch(text):
        return format(Decimal(text.replace(',', '.')).normalize(), 'f')
    return '' if text.lower() in MISSING and text.lower() != 'none' else text


def _annotation_rows(path: Path) -> list[Row]:
    """MMPretrain's annotation file: no header, a path and a class number on each line."""
    rows = []
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.strip(' \t\r\n,;'):
                continue
            match = re.fullmatch(r'"?(.+?)"?[\s,;]+(\d+)', line.strip())
            if match is None:
                raise FocusError(
                    f'{path}, line {number} is not a path and a class number, and the file has '
                    'no header. Add a header row with the columns `image` and `label`.'
                )
            rows.append(Row(number, match[1], _label(match[2])))
    return rows


def read_label_table(path: Path) -> list[Row]:
    if not path.is_file():
        raise FocusError(f'There is no label table at {path}. Check `ann_file`.')
    if find_header(first_lines(path), _is_header) is None:
        return _annotation_rows(path)
    known = ' '.join(COLUMNS.values()).split()
    table = read_table(path, _is_header, keep=known.__contains__)
    names = list(table.columns)
    labels = [name for name in COLUMNS['label'].split() if name in names]
    if len(labels) > 1 and 'label' not in labels:
        raise FocusError(
            f'{path}: the labels could be in {" or ".join(labels)}. Name one column `label`.'
        )
    image, label, patient, split = (
        table[name] if (name := _column(names, role)) else [''] * len(table) for role in COLUMNS
    )
    rows = list(map(Row, table.index, image, map(_label, label), map(_label, patient), split))
    words = [row for row in rows if row.label and not _NUMBER.fullmatch(row.label)]
    if words and any(_NUMBER.fullmatch(row.label) for row in rows):  # such as #REF! among grades
        raise FocusError(
            f'{path}, line {words[0].line}: the label is {words[0].label!r}, but others are '
            'numbers. Correct or empty that cell, or name every class in words.'
        )
    return rows
