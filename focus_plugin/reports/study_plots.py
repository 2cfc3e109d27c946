"""A study's plots, as SVG."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..datasets.fractions import percent
from ..evaluation.grading import METRIC_TITLES
from .study_tables import ArmResults

_MARKERS = 'osD^vPX'
_MOST_CURVES = 16


def _style(arm: str, names: Sequence[str]) -> dict[str, Any]:
    """An arm looks the same in every plot."""
    index = names.index(arm)
    return dict(color=f'C{index % 10}', linestyle=('-', '--', ':')[index // 10 % 3], label=arm)


def _svg(figure: Figure) -> bytes:
    for axes in figure.axes:
        axes.spines[['top', 'right']].set_visible(False)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc='outside right upper', frameon=False
    )
    file = io.BytesIO()
    # Text stays text, so the reader's own fonts show names in any script.
    settings: Any = {'svg.fonttype': 'none', 'svg.hashsalt': 'focus'}
    with rc_context(settings), warnings.catch_warnings(action='ignore'):
        figure.savefig(file, format='svg', metadata={'Date': None})
    return file.getvalue()


def scores_plot(scores: pd.DataFrame, names: Sequence[str]) -> bytes:
    """One metric's rows, by label fraction."""
    figure = Figure(figsize=(8, 3.6), layout='constrained')
    axes = figure.subplots()
    fractions = sorted(set(scores['fraction']))
    for index, name in enumerate(names):
        rows = scores[scores['arm'] == name].sort_values('fraction')
        if len(rows):
            # Side by side, so that no interval hides another.
            shift = 0.4 * ((index + 0.5) / len(names) - 0.5)
            places = [fractions.index(fraction) + shift for fraction in rows['fraction']]
            style = _style(name, names)
            axes.plot(places, rows['mean'], marker=_MARKERS[index % len(_MARKERS)], **style)
            axes.vlines(places, rows['low'], rows['high'], color=style['color'], alpha=0.5)
    axes.set_xticks(range(len(fractions)), [percent(fraction) for fraction in fractions])
    axes.set_xlabel('Fraction of the training labels')
    axes.set_ylabel(METRIC_TITLES[scores['metric'].iloc[0]])
    axes.set_xlim(-0.4, len(fractions) - 0.6)
    axes.grid(axis='y', alpha=0.3)
    return _svg(figure)


def roc_plot(arms: Sequence[ArmResults], split: str, names: Sequence[str]) -> bytes:
    """A panel for the positive class, or for each of the first classes against the rest."""
    first = arms[0].results
    positive = first.positive_class
    classes = first.classes[:_MOST_CURVES] if positive is None else [first.classes[positive]]
    columns = min(len(classes), 4)
    rows = math.ceil(len(classes) / columns)
    figure = Figure(figsize=(2.7 * columns + 1.8, 2.9 * rows), layout='constrained')
    grid = np.linspace(0, 1, 201)
    for number, name in enumerate(classes, 1):
        axes = figure.add_subplot(rows, columns, number, aspect='equal')
        axes.plot([0, 100], [0, 100], color='0.8', linewidth=1)
        for arm in (arm for arm in arms if name in arm.results.classes):
            curve = arm.results.roc_curve(
                split, arm.fraction, arm.results.classes.index(name), grid
            )
            axes.plot(100 * np.r_[0, grid], 100 * np.r_[0, curve], **_style(arm.arm, names))
        axes.set_title(name, parse_math=False, fontsize=10)
        axes.set(xlabel='100 - specificity %', ylabel='Sensitivity %')
    return _svg(figure)
