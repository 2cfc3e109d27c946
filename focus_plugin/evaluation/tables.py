"""Scores as text for people, papers and spreadsheets."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..datasets.fractions import percent
from ..errors import format_list
from .grading import METRIC_TITLES
from .results import Results

SPLIT_TITLES = {'test': 'Test split', 'val': 'Validation split (used for choosing, so optimistic)'}
MAJORITY_TITLE = 'Majority class %'
MAJORITY_NOTE = (
    "The majority-class score is the accuracy of always giving the split's commonest answer."
)


def score_cell(row: Mapping[str, Any], signed: bool = False) -> str:
    """A score and its interval, such as `59.3 [56.9, 61.7]`."""
    if not np.isfinite(row['mean']):
        return 'undefined'
    spec = ('+' if signed else '') + ('.3f' if row['metric'] == 'mae' else '.1f')
    return f'{row["mean"]:{spec}} [{row["low"]:{spec}}, {row["high"]:{spec}}]'


def markdown_table(table: pd.DataFrame) -> str:
    rows = [list(table.columns), *table.fillna('').to_numpy().tolist()]
    rows = [
        [re.sub(r'[|<\\]', r'\\\g<0>', cell).replace('\n', ' ') for cell in row] for row in rows
    ]
    widths = [max(len(cell) for cell in column) for column in zip(*rows, strict=True)]
    rows.insert(1, ['-' * width for width in widths])
    return ''.join(f'| {" | ".join(map(str.ljust, row, widths))} |\n' for row in rows)


def _interval_note(by_patient: bool) -> str:
    if by_patient:
        return 'Means over seeds, with 95% intervals from resampling patients and seeds.'
    return (
        'Means over seeds, with 95% intervals from resampling images and seeds. Patients are '
        'unknown, so the intervals are too narrow if a patient has several images.'
    )


def class_table(results: Results, split: str, fraction: float) -> pd.DataFrame:
    """AUC, sensitivity and specificity of each class or finding against the rest."""
    counts = zip(results.classes, results.class_counts(split), strict=True)
    title = 'Finding' if results.multi_label else 'Class'
    rows = {name: {title: name, 'Images': str(count)} for name, count in counts}
    for row in results.summary(by_class=True):
        if (row['split'], row['fraction']) == (split, fraction):
            rows[row['class']][METRIC_TITLES[row['metric']]] = score_cell(row)
    return pd.DataFrame(rows.values())


def method_notes(results: Results) -> list[str]:
    """How the scores were computed, in sentences."""
    notes = [_interval_note(results.by_patient)]
    if results.folds > 1:
        notes.append(
            f'The held-out predictions of {results.folds} folds are pooled. Each fold has its own '
            'classifier, so the AUC compares images within a fold.'
        )
    if not all(fit.has_thresholds for fit in results.fits):
        return notes
    chosen = "chosen on validation by Youden's index"
    if results.positive_class is not None:
        positive = results.classes[results.positive_class]
        notes.append(f'The positive class is {positive}, decided at a threshold {chosen}.')
    elif results.multi_label:
        notes.append(f'Scores are means over the findings, each decided at a threshold {chosen}.')
    else:
        notes.append(
            'The prediction is the most probable class. AUC, sensitivity and specificity are means '
            f'of each class against the rest, the last two at thresholds {chosen}.'
        )
    return notes


def caveats(results: Results) -> list[str]:
    """What a reader must know before trusting the scores, in sentences."""
    notes = [*results.overlap, *results.unchecked]
    if results.untrained:
        notes.append(f'The training split has no image of {format_list(results.untrained, 20)}.')
    for split in results.splits:
        counts = zip(results.classes, results.class_counts(split), strict=True)
        if absent := [name for name, count in counts if not count]:
            notes.append(
                f'The {split} split has no image of {format_list(absent, 20)}, so its scores say '
                'nothing about finding that class.'
            )
    return notes


def score_tables(results: Results) -> str:
    """Markdown: label fractions by metric for each split, the scores by class, and the notes."""
    parts, splits = [], [split for split in SPLIT_TITLES if split in results.splits]
    fractions = sorted({fit.fraction for fit in results.fits})
    for split in splits:
        rows = {fraction: {'Labels': percent(fraction)} for fraction in fractions}
        for row in results.summary():
            if row['split'] == split:
                rows[row['fraction']][METRIC_TITLES[row['metric']]] = score_cell(row)
        table = pd.DataFrame(rows.values())
        table[MAJORITY_TITLE] = f'{results.majority(split):.1f}'
        parts.append(f'{SPLIT_TITLES[split]}\n\n{markdown_table(table)}')
    if results.positive_class is None:
        table = class_table(results, splits[0], fractions[-1])
        title = f'Each against the rest: {splits[0]} split, {percent(fractions[-1])} of the labels'
        parts.append(f'{title}\n\n{markdown_table(table)}')
    notes = [*method_notes(results), MAJORITY_NOTE, *caveats(results)]
    if results.maps_used:
        notes.append(f'Maps used as supervision beside the labels: {results.maps_used}.')
    return '\n'.join([*parts, *notes]) + '\n'


def as_spreadsheet_text(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.lstrip().startswith(('=', '+', '-', '@')) else text
