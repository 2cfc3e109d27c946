"""Scores as text for people, papers and spreadsheets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..datasets.fractions import percent
from .grading import METRIC_TITLES

SPLIT_TITLES = {'test': 'Test split', 'val': 'Validation split (used for choosing, so optimistic)'}


def score_cell(row: Mapping[str, Any], signed: bool = False) -> str:
    """A score and its interval, such as `59.3 [56.9, 61.7]`."""
    if not np.isfinite(row['mean']):
        return 'undefined'
    spec = ('+' if signed else '') + ('.3f' if row['metric'] == 'mae' else '.1f')
    return f'{row["mean"]:{spec}} [{row["low"]:{spec}}, {row["high"]:{spec}}]'


def markdown_table(table: pd.DataFrame) -> str:
    rows = [list(table.columns), *table.to_numpy().tolist()]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows.insert(1, ['-' * width for width in widths])
    return ''.join(f'| {" | ".join(map(str.ljust, row, widths))} |\n' for row in rows)


def interval_note(by_patient: bool) -> str:
    if by_patient:
        return 'Means over seeds, with 95% intervals from resampling patients and seeds.'
    return (
        'Means over seeds, with 95% intervals from resampling images and seeds. Patients are '
        'unknown, so they were not checked across splits, and the intervals are too narrow if a '
        'patient has several images. Give a patient pattern or a patient column.'
    )


def probe_tables(summary: Sequence[Mapping[str, Any]], by_patient: bool) -> str:
    """A Markdown table of label fractions by metric for each split."""
    parts = []
    for split, title in SPLIT_TITLES.items():
        rows: dict[float, dict[str, str]] = {}
        for row in summary:
            if row['split'] == split:
                cells = rows.setdefault(row['fraction'], {'Labels': percent(row['fraction'])})
                cells[METRIC_TITLES[row['metric']]] = score_cell(row)
        if rows:
            parts.append(f'{title}\n\n{markdown_table(pd.DataFrame(rows.values()))}')
    return '\n'.join([*parts, interval_note(by_patient)]) + '\n'


def as_spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(('=', '+', '-', '@')) else text
