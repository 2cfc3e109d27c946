"""`study.json`: which runs make up the report. With their results, it needs no data or weights."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import FocusError
from ..evaluation.results import Results
from ..outputs import Output, claim_folder
from ..reports.study import REPORT_FILES, StudyReport, render_report
from ..reports.study_tables import ArmResults
from .runs import Run

FORMAT_VERSION = 1
INDEX_FILE = 'study.json'
EXAMPLES_FILE = 'examples.json'
BEST_FILE = 'best.pth'


@contextmanager
def claim_study(out: Path, name: str, overwrite: bool) -> Iterator[Output]:
    """Held only while the index or the report is written, since runs have locks of their own."""
    writes = (INDEX_FILE, EXAMPLES_FILE, BEST_FILE, *REPORT_FILES)
    with claim_folder(
        out, 'study', writes=writes, source=dict(study=name), overwrite=overwrite, wait=True
    ) as output:
        yield output


def publish(output: Output, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        with output.write(name) as temporary:
            data = (
                content.encode(errors='backslashreplace') if isinstance(content, str) else content
            )
            temporary.write_bytes(data)


def read_index(out: Path) -> dict[str, Any]:
    path = out / INDEX_FILE
    if not path.is_file():
        raise FocusError(f'{out} has no {INDEX_FILE}. Give the --out folder of a study.')
    try:
        index = json.loads(path.read_bytes())
        version, _, _ = index['format'], index['title'], index['rows']
    except (ValueError, KeyError, TypeError) as error:
        raise FocusError(f'{path} is damaged. Delete it and run the study again.') from error
    if version > FORMAT_VERSION:
        raise FocusError(f'{path} is from a later version of focus_plugin. Update it.')
    return index


def runs_of(out: Path, row: Mapping[str, Any]) -> list[Run]:
    return [Run(title, out / folder) for title, folder in row['runs'].items()]


def results_of(out: Path, row: Mapping[str, Any]) -> Results | None:
    """A row's finished runs. With folds, only the fractions and seeds that every fold has."""
    by_fold: dict[int | None, list[Results]] = {}
    for run in runs_of(out, row):
        parts = by_fold.setdefault(row.get('folds', {}).get(run.title), [])
        parts += [Results.load(run.folder)] if run.is_finished() else []
    if not all(by_fold.values()):
        return None
    folds = [Results.join(parts) for parts in by_fold.values()]
    whole = set.intersection(*({(fit.fraction, fit.seed) for fit in f.fits} for f in folds))
    kept = [replace(f, fits=[t for t in f.fits if (t.fraction, t.seed) in whole]) for f in folds]
    if not whole:
        return None
    pooled = Results.pool(kept)
    if maps := row.get('pretraining_maps'):
        pooled.maps_used = max(maps, pooled.maps_used or 0)
    return pooled


def arm_results(out: Path, index: Mapping[str, Any]) -> list[ArmResults]:
    found = ((row, results_of(out, row)) for row in index['rows'])
    return [ArmResults(row['arm'], row['protocol'], results) for row, results in found if results]


def write_report(out: Path, output: Output, arms: list[ArmResults] | None = None) -> str:
    """Write the report of the runs that have finished, and return its summary."""
    index = read_index(out)
    runs = [run for row in index['rows'] for run in runs_of(out, row)]
    examples = out / EXAMPLES_FILE
    report = StudyReport(
        index['title'],
        index['description'],
        arm_results(out, index) if arms is None else arms,
        index['rows'],
        pairs=index['compare'],
        question=index.get('question'),
        not_tried=index.get('not_tried', []),
        missing=[f'{r.title}. {r.error() or "Not run."}' for r in runs if not r.is_finished()],
        best=index.get('best'),
        examples=json.loads(examples.read_bytes()) if examples.is_file() else [],
    )
    files, summary = render_report(report)
    publish(output, files)
    for name in output.earlier - {INDEX_FILE, EXAMPLES_FILE, BEST_FILE, *files}:
        output.remove(name)
    return summary


def rebuild_report(out: Path, overwrite: bool = False) -> str:
    source = dict(study=read_index(out)['title'])
    with claim_folder(
        out, 'study', writes=REPORT_FILES, source=source, overwrite=overwrite
    ) as output:
        return write_report(out, output)
