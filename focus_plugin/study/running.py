"""A study from start to end: plan it, run what is not finished, and report."""

import json
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import FocusError
from ..images.memory import unchanging_data
from ..reports.study import REPORT_FILE
from . import format1, words
from .best import choose_best
from .examples import classifier_galleries, guidance_gallery
from .index import (
    BEST_FILE,
    EXAMPLES_FILE,
    FORMAT_VERSION,
    INDEX_FILE,
    arm_results,
    claim_study,
    publish,
    read_index,
    write_report,
)
from .plan import Planner, Row
from .progress import showing
from .runs import Run, error_message, still_to_do, with_needs
from .spec import Study

# Does the runs, and yields each as it ends.
Executor = Callable[[Sequence[Run]], Iterable[Run]]


def run_study(
    study: Study,
    out: Path,
    execute: Executor,
    arms: Sequence[str] | None = None,
    with_test: bool = True,
    dry_run: bool = False,
    rehearse: bool = False,
    overwrite: bool = False,
) -> list[Run]:
    """Returns the runs that failed.

    With `dry_run` or `rehearse`, the start of each kind of run is tried first, which finds what
    would fail and estimates the time. A dry run then ends, and has written nothing.
    """
    out = out.absolute()
    with claim_study(out, study.name, overwrite):
        pass  # a refusal comes before the slow work
    with unchanging_data():
        planner = Planner(study, out, with_test)
        names = tqdm(study.select(arms), 'Planning', leave=False, disable=None)
        if not (rows := [row for name in names for row in planner.rows(name)]):
            raise FocusError(
                f'No arm of {study.name} is left to run. Check --arms and --protocols.'
            )
        first = rows[0].data
        folds = f'The first of {len(first)} folds:\n' if len(first) > 1 else ''
        print(f'{folds}{first[0].describe()}\n', flush=True)
        every = with_needs(run for row in rows for run in row.runs)
        runs = still_to_do(run for row in rows for run in row.runs)
        if dry_run:
            print(_plan_text(every, runs), flush=True)
        if dry_run or rehearse:
            _rehearse(runs)
    if dry_run:
        return []

    with claim_study(out, study.name, overwrite) as output:
        earlier = read_index(out)['rows'] if INDEX_FILE in output.earlier else []
        publish(output, {INDEX_FILE: json.dumps(_index(out, study, rows, earlier), indent=1)})
    for run in every:
        format1.mark(run)
    failed = _execute(runs, execute, out)
    summary = _finish(out, study, rows, overwrite)
    print(f'\n{summary}\nReport: {out / REPORT_FILE}')
    if study.keep_best and (out / BEST_FILE).exists():
        print(f'Classifier: {out / BEST_FILE}')
    return failed


def _execute(runs: Sequence[Run], execute: Executor, out: Path) -> list[Run]:
    for run in runs:
        run.reset()
    print(f'{len(runs)} runs to do. Each writes its log under {out / "runs"}.', flush=True)
    failed = []
    with showing({run.title: run.progress for run in runs}):
        for number, run in enumerate(execute(runs) if runs else [], 1):
            if run.is_finished():
                tqdm.write(f'finished  {run.title} ({run.seconds():g} s; {number} of {len(runs)})')
            else:
                failed.append(run)
                tqdm.write(f'FAILED    {run.title}. {run.error()}\n          See {run.folder}')
    return failed


def _index(out: Path, study: Study, rows: Sequence[Row], earlier: list[dict]) -> dict[str, Any]:
    """Rows of this study that were not asked for this time stay as they were last run."""
    entries = {(row['arm'], row['protocol']): row for row in earlier if row['arm'] in study.arms}

    def folder(run: Run) -> str:
        return run.folder.relative_to(out).as_posix()

    for row in rows:
        arm, train = study.arms[row.arm], row.data[0].splits['train']
        trained = {run.title: run.needs for run in row.runs if row.protocol == 'finetune'}
        entries[row.arm, row.protocol] = dict(
            arm=row.arm,
            protocol=row.protocol,
            title=arm.title,
            is_control=row.is_control,
            runs={run.title: folder(run) for run in row.runs},
            folds={run.title: fold for run, fold in row.runs.items()},
            trainings={title: folder(run) for title, run in trained.items() if run},
            adopted=[run.title for run in with_needs(row.runs) if run.adopted_as],
            settings=words.settings(arm, row.protocol),
            method=list(row.steps.values()),
            guidance=row.gaze_root and words.guidance(row.gaze_root, row.data[0]),
            pretraining_maps=words.count_maps(train, row.gaze_root) * ('pretrain' in row.steps),
            data=words.data_table(row.data),
            data_notes=list(dict.fromkeys(train.notes)),
        )
    return dict(
        format=FORMAT_VERSION,
        title=study.name,
        description=study.description,
        compare=study.compare,
        question=study.question,
        not_tried=study.not_tried,
        rows=sorted(entries.values(), key=lambda row: list(study.arms).index(row['arm'])),
    )


def _finish(out: Path, study: Study, rows: Sequence[Row], overwrite: bool) -> str:
    """Write the best classifier, the examples and the report. Returns the report's summary."""
    data = rows[0].data[0]
    with claim_study(out, study.name, overwrite) as output:
        index = read_index(out)
        arms = arm_results(out, index)
        galleries = [
            guidance_gallery(row.data[0].splits['train'], row.gaze_root)
            for row in rows
            if row.gaze_root
        ][:1]
        if best := choose_best(out, index['rows'], arms, data):
            try:
                galleries += classifier_galleries(best, data)
            except (FocusError, RuntimeError) as error:  # the scores matter more than the images
                print(f'The report shows no maps of {best.arm}: {error}')
        if best and study.keep_best:
            index['best'] = dict(arm=best.arm, protocol=best.protocol)
            with output.write(BEST_FILE) as temporary:
                best.save(temporary)
        else:
            output.remove(BEST_FILE)
        files = {INDEX_FILE: json.dumps(index, indent=1), EXAMPLES_FILE: json.dumps(galleries)}
        publish(output, files)
        return write_report(out, output, arms)


def _plan_text(runs: Sequence[Run], to_do: Sequence[Run]) -> str:
    pending = {run.folder for run in to_do}
    lines = []
    for run in runs:
        if run.folder not in pending:
            state = 'finished'
        elif run.folder.exists():
            state = 'failed' if run.error() else 'started'
        else:
            state = 'changed' if any(run.folder.parent.glob(f'{run.step}-*')) else 'new'
        lines.append(f'{state:9} {run.title}')
    return '\n'.join([*lines, f'{len(pending)} of {len(runs)} runs to do.'])


def _rehearse(runs: Sequence[Run]) -> None:
    """One run stands for the other seeds and folds of its arm and step."""
    alike: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        alike.setdefault((run.title.partition(',')[0], run.step), []).append(run)
    seconds = 0.0
    problems: dict[str, str] = {}
    for first, *rest in tqdm(alike.values(), 'Trying the runs', leave=False, disable=None):
        try:
            with warnings.catch_warnings(action='ignore'):
                seconds += first.rehearsal() * (1 + len(rest)) if first.rehearsal else 0
        except Exception as error:  # a config can fail in any way
            problems.setdefault(error_message(error, first.options_flag), first.title)
    if problems:
        lines = (f'{title}. {message}' for message, title in problems.items())
        raise FocusError('\n'.join(['These runs would fail:', *lines]))
    if seconds:
        time = (
            f'{seconds / 3600:.1f} hours'
            if seconds > 5400
            else f'{max(2, seconds / 60):.0f} minutes'
        )
        print(f'Training will take roughly {time} on this machine, one run at a time.', flush=True)
