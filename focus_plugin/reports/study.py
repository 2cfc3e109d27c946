"""A study's report: one page, and its tables as CSV, Markdown and LaTeX."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

import pandas as pd

from ..datasets.fractions import percent
from ..errors import format_list
from ..evaluation.grading import METRIC_TITLES
from ..evaluation.tables import (
    MAJORITY_NOTE,
    SPLIT_TITLES,
    as_spreadsheet_text,
    caveats,
    class_table,
    markdown_table,
    method_notes,
)
from .page import render_page
from .study_answer import answer, lone_score
from .study_plots import roc_plot, scores_plot
from .study_tables import PROTOCOL_TITLES, ArmResults, by_fraction, overview, score_frames

REPORT_FILE = 'report.html'
REPORT_FILES = (
    *(REPORT_FILE, 'scores.csv', 'differences.csv', 'by_class.csv', 'tables.md', 'tables.tex'),
    *(f'*_{protocol}_{split}.svg' for protocol in PROTOCOL_TITLES for split in SPLIT_TITLES),
)
_PAIRED_NOTE = (
    'Differences are paired: both arms are scored on the same resamples. A * marks an interval '
    'without zero, which is not corrected for the number of comparisons.'
)
_BY_CLASS_COLUMNS = [
    'arm',
    'protocol',
    'split',
    'metric',
    'fraction',
    'class',
    'mean',
    'low',
    'high',
]


@dataclass
class StudyReport:
    """What a report is made of.

    Attributes:
        rows: The rows of `study.json`, which describe each arm and its data.
        pairs: The (arm, baseline) pairs to compare. By default, every pair.
        question: The pair that the opening sentence is about.
        not_tried: Sentences on what the study left out.
        missing: A line for each run that has no result.
        best: The arm and protocol of `best.pth`.
        examples: Galleries, each with a `title` and `figures`.
    """

    title: str
    description: str
    arms: Sequence[ArmResults]
    rows: Sequence[Mapping[str, Any]] = ()
    pairs: Sequence[Sequence[str]] | None = None
    question: Sequence[str] | None = None
    not_tried: Sequence[str] = ()
    missing: Sequence[str] = ()
    best: Mapping[str, str] | None = None
    examples: Sequence[Mapping[str, Any]] = ()

    @property
    def metric(self) -> str:
        return self.arms[0].results.main_metric if self.arms else 'accuracy'

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(arm.arm for arm in self.arms))

    def distinct(self, key: str) -> list[Any]:
        """What the rows say under `key`, without repeats."""
        values = [row[key] for row in self.rows if row.get(key)]
        return [value for index, value in enumerate(values) if value not in values[:index]]


@dataclass
class _Section:
    """One protocol on one split. `tables` has each metric's scores, and their differences."""

    title: str
    split: str
    arms: list[ArmResults]
    tables: dict[str, list[pd.DataFrame]]
    plots: dict[str, bytes] = field(default_factory=dict)


def render_report(report: StudyReport) -> tuple[dict[str, str | bytes], str]:
    """The content of the report's files by name, and a summary for the console."""
    pairs = report.pairs
    if pairs is None:
        pairs = [pair[::-1] for pair in combinations(report.names, 2)]
    pairs = list(dict.fromkeys(tuple(pair) for pair in [report.question, *pairs] if pair))
    scores, differences = score_frames(report.arms, pairs)
    sections = list(_sections(report, scores, differences))
    opening, warnings = _opening(report, scores, differences), _caveats(report)
    overviews = {
        title: overview(arms, split)
        for split, title in SPLIT_TITLES.items()
        if (arms := [arm for arm in report.arms if split in arm.results.splits])
    }
    notes = list(dict.fromkeys(note for arm in report.arms for note in method_notes(arm.results)))
    notes += [MAJORITY_NOTE, _PAIRED_NOTE]
    data = [pd.DataFrame(rows[1:], columns=rows[0]).astype(str) for rows in report.distinct('data')]

    captioned = {title: [table] for title, table in overviews.items()}
    captioned |= {
        f'{s.title}. {name}': tables for s in sections for name, tables in s.tables.items()
    }
    captioned |= {'Data': data} if data else {}
    markdown = [f'# {report.title}\n', *(f'{p}\n' for p in (report.description, *opening) if p)]
    for caption, tables in captioned.items():
        markdown += [f'## {caption}\n', *map(markdown_table, tables)]
    markdown += ['## Notes\n', *(f'- {note}' for note in (*warnings, *notes)), '']
    latex = ['% Needs \\usepackage{booktabs}', *(f'% {" ".join(n.split())}' for n in warnings)]
    latex += [_latex_table(t, caption) for caption, tables in captioned.items() for t in tables]
    page = render_page(
        'study.html',
        report.title,
        report=report,
        opening=opening,
        warnings=warnings,
        notes=notes,
        data=data,
        methods=list(_methods(report.rows)),
        overviews=overviews,
        protocols=PROTOCOL_TITLES,
        sections=[_for_page(section) for section in sections],
    )
    frames = dict(scores=scores, differences=differences, by_class=_by_class(report.arms))
    files: dict[str, str | bytes] = {
        **{f'{name}.csv': f.to_csv(index=False, float_format='%.6g') for name, f in frames.items()},
        **{name: svg for section in sections for name, svg in section.plots.items()},
        'tables.md': '\n'.join(markdown),
        'tables.tex': '\n'.join(latex),
        REPORT_FILE: page,
    }
    summary = [f'{title}\n\n{markdown_table(table)}' for title, table in overviews.items()][:1]
    return files, '\n'.join([*summary, *warnings, *[''] * bool(warnings), *opening, ''])


def _opening(report: StudyReport, scores: pd.DataFrame, differences: pd.DataFrame) -> list[str]:
    titles = {name: name for name in report.names}
    titles |= {row['arm']: row.get('title') or row['arm'] for row in report.rows}
    sentences = []
    if report.question:
        controls = list(dict.fromkeys(row['arm'] for row in report.rows if row.get('is_control')))
        controls = [name for name in controls if name not in report.question]
        sentences = answer(differences, report.question, report.metric, titles, controls)
        if _fell_back(report, report.question[0]):
            sentences.append('On validation, the plain mean did best, so the maps went unused.')
    if not sentences and report.best:
        arm = report.best['arm']
        sentences = lone_score(scores, arm, report.metric, titles[arm])
    elif not sentences:
        sentences = [
            'No comparison that was fixed beforehand has a result, so none is singled out.'
        ]
    sentences += report.not_tried
    if report.best:
        sentences.append(f'Validation chose {titles[report.best["arm"]]} as best.pth.')
    return sentences


def _fell_back(report: StudyReport, name: str) -> bool:
    """Whether this arm was offered maps, and none of its probes with most labels used them."""
    arms = [
        arm for arm in report.arms if arm.arm == name and arm.results.about.get('pool') == 'gaze'
    ]
    fits = [fit for arm in arms for fit in arm.results.fits if fit.fraction == arm.fraction]
    poolings = {one['pooling'] for fit in fits for one in fit.details.get('folds', [fit.details])}
    return poolings == {'mean'}


def _methods(rows: Sequence[Mapping[str, Any]]) -> Iterator[tuple[str, str]]:
    """Each arm's name and method. A first step that was described before is not repeated."""
    first_seen: dict[str, str] = {}
    for row in rows:
        first, *rest = row.get('method') or [row['settings']]
        earlier = first_seen.setdefault(first, row['arm'])
        start = (
            first if earlier == row['arm'] or not rest else f'The first step is that of {earlier}.'
        )
        kind = row.get('title') or PROTOCOL_TITLES[row['protocol']].lower()
        yield f'{row["arm"]} ({kind})', ' '.join([start, *rest])


def _caveats(report: StudyReport) -> list[str]:
    """A note that holds only for some of the arms names them."""
    arms_of: dict[str, dict[str, None]] = {}
    for arm in report.arms:
        for note in caveats(arm.results):
            arms_of.setdefault(note, {})[arm.arm] = None
    notes = [
        note if len(names) == len(report.names) else f'{format_list(names, 20)}: {note}'
        for note, names in arms_of.items()
    ]
    if adopted := dict.fromkeys(title for titles in report.distinct('adopted') for title in titles):
        notes.append(
            'An earlier version began these runs, which keep the settings that they were begun '
            f"with: {'; '.join(adopted)}. To run them with today's, give a new --out."
        )
    return notes


def _sections(
    report: StudyReport, scores: pd.DataFrame, differences: pd.DataFrame
) -> Iterator[_Section]:
    for split, protocol in product(SPLIT_TITLES, PROTOCOL_TITLES):
        arms = [a for a in report.arms if a.protocol == protocol and split in a.results.splits]
        if not arms:
            continue
        frames = [
            f[(f['split'] == split) & (f['protocol'] == protocol)] for f in (scores, differences)
        ]
        title = f'{PROTOCOL_TITLES[protocol]}: {SPLIT_TITLES[split].lower()}'
        section = _Section(title, split, arms, {})
        for metric in dict.fromkeys([report.metric, *METRIC_TITLES]):
            of_metric = [frame[frame['metric'] == metric] for frame in frames]
            if len(of_metric[0]):
                section.tables[METRIC_TITLES[metric]] = [
                    by_fraction(r) for r in of_metric if len(r)
                ]
        main = frames[0][frames[0]['metric'] == report.metric]
        section.plots[f'{report.metric}_{protocol}_{split}.svg'] = scores_plot(main, report.names)
        section.plots[f'roc_{protocol}_{split}.svg'] = roc_plot(arms, split, report.names)
        yield section


def _for_page(section: _Section) -> dict[str, Any]:
    plot, roc = (
        f'data:image/svg+xml;base64,{base64.b64encode(svg).decode()}'
        for svg in section.plots.values()
    )
    details = [
        dict(
            caption=f'{arm.arm}, {percent(arm.fraction)} of the labels',
            classes=arm.results.classes,
            by_class=class_table(arm.results, section.split, arm.fraction).fillna(''),
            confusion=None
            if arm.results.multi_label
            else arm.results.confusion(section.split, arm.fraction).tolist(),
        )
        for arm in section.arms
    ]
    return dict(vars(section), plot=plot, roc=roc, details=details)


def _by_class(arms: Sequence[ArmResults]) -> pd.DataFrame:
    rows = [
        row | {'arm': arm.arm, 'protocol': arm.protocol, 'class': as_spreadsheet_text(row['class'])}
        for arm in arms
        for row in arm.results.summary(by_class=True)
    ]
    return pd.DataFrame(rows, columns=_BY_CLASS_COLUMNS)


def _latex_table(table: pd.DataFrame, caption: str) -> str:
    columns = 'l' + 'r' * (table.shape[1] - 1)
    caption = caption.replace('%', r'\%')
    return table.to_latex(index=False, escape=True, column_format=columns, caption=caption)
