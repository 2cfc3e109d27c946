"""A study's report: one page, and its tables as CSV, Markdown and LaTeX."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, product
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from ..datasets.fractions import percent
from ..evaluation.grading import METRIC_TITLES
from ..evaluation.tables import SPLIT_TITLES, interval_note, markdown_table
from ..files import atomic_write, write_text
from .page import write_page
from .study_tables import PROTOCOL_TITLES, ArmResults, by_fraction, score_frames

REPORT_FILE = 'report.html'


@dataclass
class Section:
    """One protocol on one split: the scores and differences of each metric."""

    protocol: str
    split: str
    accuracy: pd.DataFrame
    tables: dict[str, list[pd.DataFrame]]

    @property
    def title(self) -> str:
        return f'{PROTOCOL_TITLES[self.protocol]}: {SPLIT_TITLES[self.split].lower()}'


def write_report(
    out: Path,
    arms: Sequence[ArmResults],
    *,
    title: str,
    description: str,
    pairs: Sequence[Sequence[str]] | None,
    settings: Mapping[str, str],
    missing: Sequence[str],
) -> str:
    """Write the report's files into `out`, and return the accuracy tables as Markdown."""
    scores, differences = score_frames(arms, pairs)
    sections = list(_sections(scores, differences))
    splits = [images for arm in arms for images in arm.results.splits.values()]
    note = interval_note(by_patient=all(images.patients is not None for images in splits))
    note += (
        ' Differences are paired; * marks an interval without zero, uncorrected for their number.'
    )

    for name, frame in (('scores', scores), ('differences', differences)):
        write_text(out / f'{name}.csv', frame.to_csv(index=False, float_format='%.6g'))
    markdown, latex, brief = [], ['% Needs \\usepackage{booktabs}\n'], []
    for section in sections:
        for metric, tables in section.tables.items():
            caption = f'{section.title}. {metric}'
            markdown.append('\n'.join([f'## {caption}\n', *map(markdown_table, tables)]))
            latex += [_latex_table(table, caption) for table in tables]
            if metric == METRIC_TITLES['accuracy']:
                brief.append(f'{caption}\n\n{markdown_table(tables[0])}')
    write_text(out / 'tables.md', '\n'.join([f'# {title}\n\n{description}\n\n{note}\n', *markdown]))
    write_text(out / 'tables.tex', '\n'.join(latex))

    names = list(dict.fromkeys(arm.arm for arm in arms))
    write_page(
        out / REPORT_FILE,
        'study.html',
        title,
        description=description,
        note=note,
        missing=missing,
        settings=settings,
        sections=[
            dict(
                title=section.title,
                tables=section.tables,
                plot=_save_plot(section, names, out),
                confusions=list(_confusions(section, arms)),
            )
            for section in sections
        ],
    )
    return '\n'.join(brief)


def _sections(scores: pd.DataFrame, differences: pd.DataFrame) -> Iterator[Section]:
    for split, protocol in product(SPLIT_TITLES, PROTOCOL_TITLES):
        frames = [
            frame[(frame['split'] == split) & (frame['protocol'] == protocol)]
            for frame in (scores, differences)
        ]
        tables = {}
        for metric, title in METRIC_TITLES.items():
            of_metric = [frame[frame['metric'] == metric] for frame in frames]
            if len(of_metric[0]):
                tables[title] = [by_fraction(rows) for rows in of_metric if len(rows)]
        if tables:
            yield Section(protocol, split, frames[0][frames[0]['metric'] == 'accuracy'], tables)


def _latex_table(table: pd.DataFrame, caption: str) -> str:
    columns = 'l' + 'r' * (table.shape[1] - 1)
    caption = caption.replace('%', r'\%')
    return table.to_latex(index=False, escape=True, column_format=columns, caption=caption)


def _confusions(section: Section, arms: Sequence[ArmResults]) -> Iterator[dict[str, Any]]:
    most_labels = section.accuracy.groupby('arm')['fraction'].max()
    for arm in arms:
        if arm.protocol == section.protocol and arm.arm in most_labels:
            fraction = most_labels[arm.arm]
            yield dict(
                caption=f'{arm.arm}, {percent(fraction)} labels',
                classes=arm.results.classes,
                counts=arm.results.confusion(section.split, fraction).tolist(),
            )


def _save_plot(section: Section, names: Sequence[str], out: Path) -> str:
    """Plot accuracy by label fraction. Writes an SVG file and returns it as a data URI."""
    figure = Figure(figsize=(8, 4), layout='constrained')
    axes = figure.subplots()
    fractions = sorted(set(section.accuracy['fraction']))
    for index, (name, marker) in enumerate(zip(names, cycle('osD^vPX'))):
        rows = section.accuracy[section.accuracy['arm'] == name].sort_values('fraction')
        if len(rows):
            # Side by side, so that no interval hides another.
            shift = 0.4 * ((index + 0.5) / len(names) - 0.5)
            places = [fractions.index(fraction) + shift for fraction in rows['fraction']]
            colour = f'C{index % 10}'
            axes.plot(places, rows['mean'], marker=marker, color=colour, label=name)
            axes.vlines(places, rows['low'], rows['high'], color=colour, alpha=0.5)
    axes.set_xticks(range(len(fractions)), [percent(fraction) for fraction in fractions])
    axes.set(xlabel='Share of the training labels', ylabel=METRIC_TITLES['accuracy'])
    axes.set_xlim(-0.4, len(fractions) - 0.6)
    axes.spines[['top', 'right']].set_visible(False)
    axes.grid(axis='y', alpha=0.3)
    figure.legend(loc='outside right upper', frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format='svg', metadata={'Date': None})
    with atomic_write(out / f'accuracy_{section.protocol}_{section.split}.svg') as temporary:
        temporary.write_bytes(picture.getvalue())
    return f'data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}'
