"""A table that gives images their labels, patient, split or fold, as people write it."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..errors import FocusError, format_list
from ..images.naming import SPLITS, fold, split_name
from ..tables import Header, column_name, find_header, first_lines, read_table
from ..text_files import open_text

# For each role, the column names that can fill it, best first.
COLUMNS = {
    'image': 'image image_path img_path path file filename file_name filepath file_path img '
    'image_name image_id image_index imageid name',
    'label': 'label class grade kl_grade kl target category diagnosis gt_label finding_labels '
    'labels findings finding',
    'patient': 'patient patient_id patientid subject subject_id',
    'split': 'split set subset',
    'fold': 'fold kfold cv_fold',
}
UNCERTAIN = ('absent', 'present', 'unlabelled')

Columns = Mapping[str, str | Sequence[str]]

_NUMBER = re.compile(r'[-+]?\d{1,25}([.,]\d+)?([eE][-+]\d\d?)?')
_EMPTY = ('', '.', '-', '--', '?', 'nan', 'na', 'n/a', '#n/a', '#na', '#nv', '<na>', 'null')
_FORMULA_ERROR = re.compile(r'#[A-Z/0]+[!?]')
_FINDING_VALUES = ('1', '0', '-1', '')
_YES_AND_NO = dict(yes='1', true='1', no='0', false='0')
_MOST_SPELLINGS = 20
_NO_FINDING = ('no_finding', 'no_findings')
# Columns of 0 and 1 that describe the patient or the file.
_NOT_FINDINGS = re.compile(
    r'(is_)?(sex|gender|male|female|train|test|val|valid|index|id|unnamed_0)'
)


class Row(NamedTuple):
    line: int
    image: str
    labels: tuple[str, ...] | None  # one class, or the findings; None for an unlabelled image
    patient: str = ''
    split: str = ''
    fold: int | None = None


@dataclass
class LabelTable:
    path: Path
    rows: list[Row]
    has_labels: bool = True
    multi_label: bool = False
    findings: list[str] = field(default_factory=list)  # the classes, if each has a column
    unused_columns: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def clean(text: str) -> str:
    """A cell without its accidents: 2.0 and 2,00 give '2', and #N/A gives ''."""
    if text.isascii() and text.isdigit() and text[0] != '0' and len(text) < 25:  # as most ids are
        return text
    visible = (
        text
        if text.isascii()
        else ''.join(char for char in text if unicodedata.category(char) != 'Cf')
    )
    text = ' '.join(unicodedata.normalize('NFC', visible).split())
    number = unicodedata.normalize('NFKC', text).replace('\N{MINUS SIGN}', '-')
    if _NUMBER.fullmatch(number):
        return format(Decimal(number.replace(',', '.')).normalize(), 'f')
    return '' if text.lower() in _EMPTY else text


def _cleaned(cells: pd.Series) -> list[str]:
    known = {text: clean(text) for text in cells.unique()}
    return list(map(known.__getitem__, cells.tolist()))


def _column(names: Sequence[str], role: str) -> str | None:
    return next((name for name in COLUMNS[role].split() if name in names), None)


def _chosen(columns: Columns) -> dict[str, list[str]]:
    if unknown := sorted(set(columns) - set(COLUMNS)):
        raise FocusError(f'`columns` has the role {unknown[0]!r}. Use {", ".join(COLUMNS)}.')
    return {
        role: [column_name(name) for name in ([names] if isinstance(names, str) else names) if name]
        for role, names in columns.items()
    }


def _is_header(image_columns: Sequence[str], fits: Callable, names: list[str]) -> bool:
    return not set(image_columns).isdisjoint(names) and bool(fits(names))


def _find_header(path: Path, image_columns: Sequence[str]) -> Header | None:
    """A title above the table can hold the word 'image', so fuller headers are tried first."""
    lines = first_lines(path)
    known = ' '.join(list(COLUMNS.values())[1:]).split()
    for fits in (set(known).intersection, lambda names: sum(map(bool, names)) > 1, bool):
        if header := find_header(lines, partial(_is_header, image_columns, fits)):
            return header
    return None


def has_splits(path: Path) -> bool:
    """Whether the file is a table that puts images into splits or folds."""
    try:
        header = _find_header(path, COLUMNS['image'].split())
    except FocusError:  # not a table at all
        return False
    return header is not None and not {'split', 'fold'}.isdisjoint(header.names)


def read_label_table(
    path: Path, columns: Columns | None = None, uncertain: str = 'absent'
) -> LabelTable:
    """Read a table with a header, or an MMPretrain annotation file."""
    if not path.is_file():
        raise FocusError(f'There is no label table at {path}. Check `--ann-file`.')
    chosen = _chosen(columns or {})
    header = _find_header(path, chosen.get('image') or COLUMNS['image'].split())
    if header is None and 'image' in chosen:
        raise FocusError(f'{path} has no column {chosen["image"][0]}. Check `--columns`.')
    if header is None:
        return LabelTable(path, _annotation_rows(path))
    roles = _roles(path, header, chosen)
    used = {name for names in roles.values() for name in names}
    others = [n for n in header.names if n and n not in used and header.names.count(n) == 1]
    may_hold_findings = 'label' not in chosen and not roles['label']
    wanted = used.union(others) if may_hold_findings else used
    cells = read_table(path, header.names.__eq__, keep=wanted.__contains__)

    table = LabelTable(path, [], unused_columns=others if may_hold_findings else [])
    label_columns = _finding_columns(cells, others) if may_hold_findings else roles['label']
    labels: Sequence[tuple[str, ...] | None] = [None] * len(cells)
    if len(label_columns) > 1:
        labels = _labels_in_columns(table, cells[label_columns], cells.attrs['titles'], uncertain)
    elif label_columns:
        labels = _labels_in_one_column(table, cells[label_columns[0]])
    table.has_labels = bool(label_columns)

    patients, splits, folds = (
        _cleaned(cells[roles[role][0]]) if roles[role] else [''] * len(cells)
        for role in ('patient', 'split', 'fold')
    )
    if not any(splits) and any(split_name(text) in SPLITS for text in set(folds)):
        splits, folds = folds, splits
    numbers = [_fold(text, path, line) for text, line in zip(folds, cells.index, strict=True)]
    images = cells[roles['image'][0]].tolist()
    table.rows = list(map(Row, cells.index, images, labels, patients, splits, numbers))
    return table


def _roles(path: Path, header: Header, chosen: dict[str, list[str]]) -> dict[str, list[str]]:
    taken = [name for names in chosen.values() for name in names]
    if absent := [name for name in taken if name not in header.names]:
        raise FocusError(
            f'{path} has no column {absent[0]}, only {format_list(header.titles, 20)}. '
            'Check `--columns`.'
        )
    free = [name for name in header.names if name not in taken]
    labels = [name for name in COLUMNS['label'].split() if name in free]
    if len(labels) > 1 and 'label' not in labels and 'label' not in chosen:
        raise FocusError(
            f'{path}: the labels could be in {" or ".join(labels)}. Choose with '
            f'`--columns label={labels[0]}`, or name one column `label`.'
        )
    roles = {role: [name] if (name := _column(free, role)) else [] for role in COLUMNS} | chosen
    if not roles['image']:
        raise FocusError(f'{path} needs a column of images. Name it with `--columns image=NAME`.')
    return roles


def _fold(text: str, path: Path, line: int) -> int | None:
    if text in ('', '-1'):
        return None
    if not (match := re.fullmatch(r'(?:fold)?[ _-]?(\d+)', text.lower())):
        raise FocusError(f'{path}, line {line}: the fold is {text!r}. Write a whole number.')
    return int(match[1])


def _annotation_rows(path: Path) -> list[Row]:
    """MMPretrain's annotation file: no header, a path and a class number on each line."""
    rows = []
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.strip(' \t\r\n,;'):
                continue
            match = re.fullmatch(r'"?(.+?)"?[\s,;]+(\d+|-1)', line.strip())
            if match is None:
                raise FocusError(
                    f'{path}, line {number} is not a path and a class number, and no column is '
                    'named `image`. Add a header row with the columns `image` and `label`, or '
                    'name yours with `--columns image=NAME label=NAME`.'
                )
            rows.append(Row(number, match[1], None if match[2] == '-1' else (clean(match[2]),)))
    return rows


def _labels_in_one_column(table: LabelTable, cells: pd.Series) -> list[tuple[str, ...] | None]:
    """A class in each cell, or findings as in NIH ChestX-ray14: `A|B`, and `No Finding`."""
    texts = _cleaned(cells)
    distinct = set(texts) - {''}
    numbers = set(filter(_NUMBER.fullmatch, distinct))
    # Among -2, -1 and 0, or beside 1 alone, it is a class like the others.
    if '-1' in distinct and distinct != {'-1', '1'} and '-2' not in distinct:
        distinct, numbers = distinct - {'-1'}, numbers - {'-1'}
    if blanked := [
        cell for cell, text in zip(cells, texts, strict=True) if cell and text not in distinct
    ]:
        table.notes.append(
            f'{len(blanked)} images have the label {" or ".join(sorted(set(blanked)))} in '
            f'{table.path.name}, and count as unlabelled.'
        )
    separator = _separator(distinct - numbers, distinct)
    table.multi_label = bool(separator) or cells.name == 'finding_labels'
    mixed = numbers and not table.multi_label
    if wrong := {text for text in distinct - numbers if mixed or _FORMULA_ERROR.fullmatch(text)}:
        line, text = next(pair for pair in zip(cells.index, texts, strict=True) if pair[1] in wrong)
        cause = ', but others are numbers' if mixed else ", a spreadsheet's error"
        raise FocusError(
            f'{table.path}, line {line}: the label is {text!r}{cause}. Correct or empty that cell.'
        )
    labels = {text: (text,) for text in distinct}
    if table.multi_label:
        parts = {text: map(clean, text.split(separator or '|')) for text in distinct}
        return list(map({t: _findings(names) for t, names in parts.items()}.get, texts))
    return list(map(labels.get, texts))


def _separator(words: set[str], labels: set[str]) -> str | None:
    """'A; B' is two findings only if A and B also stand alone: 'Pneumonia, viral' is a class."""
    if any('|' in text for text in words):
        return '|'
    alone = set(map(fold, labels))
    for mark in ';,':
        if any(
            mark in text and alone.issuperset(fold(clean(part)) for part in text.split(mark))
            for text in words
        ):
            return mark
    return None


def _findings(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name for name in names if name and column_name(name) not in _NO_FINDING}))


def _finding_value(text: str) -> str:
    return _YES_AND_NO.get(text.lower()) or clean(text)


def _holds_a_finding(cells: pd.Series) -> bool:
    """Mostly 1, 0 and -1. A stray value is then reported, and does not drop the finding."""
    counts = cells[cells != ''].value_counts()
    values = [_finding_value(text) for text in counts.index[:_MOST_SPELLINGS]]
    fitting = sum(n for n, value in zip(counts, values, strict=False) if value in _FINDING_VALUES)
    may_count_things = all(map(_NUMBER.fullmatch, values))
    return any(values) and fitting >= (0.98 if may_count_things else 0.5) * counts.sum()


def _finding_columns(cells: pd.DataFrame, candidates: list[str]) -> list[str]:
    """As in CheXpert: two or more columns of 1, 0, -1 and blanks."""
    found = [n for n in candidates if not _NOT_FINDINGS.fullmatch(n) and _holds_a_finding(cells[n])]
    return found if len(found) > 1 else []


def _labels_in_columns(
    table: LabelTable, cells: pd.DataFrame, titles: Mapping[str, str], uncertain: str
) -> list[tuple[str, ...] | None]:
    values = cells.apply(lambda column: column.map({t: _finding_value(t) for t in column.unique()}))
    for name in values:
        if (wrong := ~values[name].isin(_FINDING_VALUES)).any():
            raise FocusError(
                f'{table.path}, line {wrong.idxmax()}: {titles[name]} is '
                f"{cells[name][wrong.idxmax()]!r}. A finding's column holds 1, 0, -1 or nothing."
            )
    blank = values == ''
    # Where no other cell is blank, a blank row has not been read yet.
    unlabelled = blank.all(axis=1) & (blank.any(axis=1) == blank.all(axis=1)).all()
    values = values[[name for name in values if name not in _NO_FINDING]]
    doubts = values == '-1'
    present = (values == '1') | (doubts & (uncertain == 'present'))
    unlabelled |= doubts.any(axis=1) & (uncertain == 'unlabelled')

    table.findings = [clean(titles[name]) for name in values]
    # One finding in every row, as in ISIC's tables, is a choice among classes.
    table.multi_label = bool(doubts.any(axis=None) or (present.sum(axis=1) != 1)[~unlabelled].any())
    note = f'The labels are the columns {format_list(table.findings, 20)} of {table.path.name}.'
    if blank[~unlabelled].any(axis=None):
        note += ' A blank cell counts as absent.'
    if doubts.any(axis=None):
        note += f' -1 (uncertain) counts as {uncertain}; see `--uncertain`.'
    table.notes.append(note)
    return [
        None if skip else tuple(name for name, has in zip(table.findings, row, strict=True) if has)
        for skip, row in zip(unlabelled, present.to_numpy().tolist(), strict=True)
    ]
