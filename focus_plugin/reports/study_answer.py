"""The sentences that open a study's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..datasets.fractions import percent
from ..errors import format_list

_METRICS = {'auc': 'AUC', 'balanced_accuracy': 'balanced accuracy'}
_SPLITS = {'test': 'on held-out images', 'val': 'on validation images, which is optimistic'}


def _deciding_row(rows: pd.DataFrame, metric: str) -> dict[str, Any] | None:
    """The test split if it was scored, with the most labels."""
    rows = rows[(rows['metric'] == metric) & np.isfinite(rows['mean'].astype(float))]
    rows = rows.sort_values(['split', 'fraction'], ascending=[True, False], kind='stable')
    return rows.iloc[0].to_dict() if len(rows) else None


def _where(row: Mapping[str, Any]) -> str:
    labels = 'all' if row['fraction'] == 1 else f'{percent(row["fraction"])} of'
    return f'with {labels} the training labels, {_SPLITS[row["split"]]}'


def answer(
    differences: pd.DataFrame,
    question: Sequence[str],
    metric: str,
    titles: Mapping[str, str],
    controls: Sequence[str],
) -> list[str]:
    """The outcome of the one comparison that was fixed beforehand, and then of its controls."""
    arm, baseline = question

    def against(other: str) -> dict[str, Any] | None:
        pair = (differences['arm'] == arm) & (differences['minus'] == other)
        return _deciding_row(differences[pair], metric)

    if not (row := against(baseline)):
        return []
    ours, theirs, name = titles[arm], titles[baseline], _METRICS[metric]
    numbers = f'{row["mean"]:+.1f} points (95% interval {row["low"]:+.1f} to {row["high"]:+.1f})'
    verdict = f'There is no clear difference in {name} between {ours} and {theirs}'
    if row['low'] > 0 or row['high'] < 0:
        direction = 'higher' if row['low'] > 0 else 'lower'
        verdict = f'The {name} was {direction} with {ours} than with {theirs}'
    sentences = [f'{verdict}: {numbers}, {_where(row)}.']
    rows = {control: row for control in controls if (row := against(control))}
    if unbeaten := [titles[control] for control, row in rows.items() if not row['low'] > 0]:
        sentences.append(
            f'It is not clear that {ours} beats {" or ".join(unbeaten)}, so these data do not '
            "show that each image's own map matters."
        )
    elif rows:
        beaten = format_list(titles[control] for control in rows)
        sentences.append(f'Each control scored clearly lower ({beaten}).')
    return sentences


def lone_score(scores: pd.DataFrame, arm: str, metric: str, title: str) -> list[str]:
    """What can be said where there is nothing to compare."""
    if not (row := _deciding_row(scores[scores['arm'] == arm], metric)):
        return []
    return [
        f'The {_METRICS[metric]} of {title} was {row["mean"]:.1f}% (95% interval '
        f'{row["low"]:.1f} to {row["high"]:.1f}), {_where(row)}.'
    ]
