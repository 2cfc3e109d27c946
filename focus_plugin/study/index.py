"""`study.json`: which runs make up the report. With their results, it needs no data or weights."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import FocusError
from ..evaluation.results import Results
from ..files import write_text
from ..reports.study import write_report
from ..reports.study_tables import PROTOCOL_TITLES, ArmResults
from .runs import Run

if TYPE_CHECKING:
    from .plan import Row
    from .spec import Study

FORMAT_VERSION = 1
INDEX_FILE = 'study.json'


def _read_index(out: Path) -> dict[str, Any]:
    path = out / INDEX_FILE
    if not path.is_file():
        raise FocusError(f'{out} has no {INDEX_FILE}. Give the --out folder of a study.')
    try:
        index = json.loads(path.read_bytes())
        version = index['format']
    except (ValueError, KeyError, TypeError) as error:
        raise FocusError(f'{path} is damaged. Delete it and run the study again.') from error
    if version != FORMAT_VERSION:
        raise FocusError(f'{path} is from another version of focus_plugin. Read it with that.')
    return index


def update_index(out: Path, study: 'Study', rows: Sequence['Row']) -> None:
    """Rows of this study that were not asked for this time stay as they were last run."""
    earlier = _read_index(out) if (out / INDEX_FILE).exists() else {}
    kept = earlier['rows'] if earlier.get('title') == study.name else []
    entries = {(row['arm'], row['protocol']): row for row in kept if row['arm'] in study.arms}
    for row in rows:
        runs = {run.title: run.folder.relative_to(out).as_posix() for run in row.runs}
        entries[row.arm, row.protocol] = {**vars(row), 'runs': runs}
    index = dict(
        format=FORMAT_VERSION,
        title=study.name,
        description=study.description,
        compare=study.compare,
        rows=sorted(entries.values(), key=lambda row: list(study.arms).index(row['arm'])),
    )
    write_text(out / INDEX_FILE, json.dumps(index, indent=1))


def report(out: Path) -> str:
    """Write the report of the runs that have finished, and return its accuracy tables."""
    index = _read_index(out)
    arms, missing, settings = [], [], {}
    for row in index['rows']:
        runs = [Run(title, out / folder) for title, folder in row['runs'].items()]
        parts = [Results.load(run.folder) for run in runs if run.is_finished()]
        if parts:
            arms.append(ArmResults(row['arm'], row['protocol'], Results.join(parts)))
        missing += [f'{r.title}. {r.error() or "Not run."}' for r in runs if not r.is_finished()]
        settings[f'{row["arm"]}, {PROTOCOL_TITLES[row["protocol"]].lower()}'] = row['settings']
    return write_report(
        out,
        arms,
        title=index['title'],
        description=index['description'],
        pairs=index['compare'],
        settings=settings,
        missing=missing,
    )
