"""`splits.csv`: the split, fold and group of each image, and the options that made them."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import FocusError
from ..tables import read_table
from .label_table import LabelTable, read_label_table

_COLUMNS = ('image', 'split', 'fold', 'group', 'options')
_OPTION_TYPES = dict(
    ann_file=str, patient_pattern=str, default_patient_pattern=str, columns=dict, uncertain=str
)


def write_splits(
    path: Path, rows: Iterable[tuple[str, str, int | None, int | None]], options: Mapping[str, Any]
) -> None:
    """Write rows of image, split, fold and patient number. The first row holds the options."""
    table = pd.DataFrame(list(rows), columns=_COLUMNS[:-1], dtype=object)
    # A spreadsheet would run a name such as =1.png as a formula.
    table['image'] = [name if name[0].isalnum() else f'./{name}' for name in table['image']]
    table.loc[0, 'options'] = json.dumps(options, ensure_ascii=False) if options else ''
    table.to_csv(path, index=False, encoding='utf-8', lineterminator='\n')


def read_splits(path: Path) -> tuple[LabelTable, dict[int, str], dict[str, Any]]:
    """The table, the group on each of its lines, and the stored options."""
    cells = read_table(
        path,
        lambda names: not {'split', 'fold'}.isdisjoint(names),
        keep=_COLUMNS.__contains__,
        expected='the columns `image` and `split`',
    )
    options: dict[str, Any] = {}
    for line, text in (
        cells['options'][cells['options'] != ''].items() if 'options' in cells else ()
    ):
        try:
            options = json.loads(text)
            is_valid = all(isinstance(value, _OPTION_TYPES[k]) for k, value in options.items())
        except (ValueError, KeyError, AttributeError):
            is_valid = False
        if not is_valid:
            raise FocusError(
                f'{path}, line {line}: the options are damaged. Empty that cell, and give the '
                'options on the command line.'
            )
    groups = cells['group'].to_dict() if 'group' in cells else {}
    return read_label_table(path, {'label': []}), groups, options
