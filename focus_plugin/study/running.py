"""A study from start to end: plan it, run what is not finished, and report."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tqdm import tqdm

from ..reports.study import REPORT_FILE
from .index import report, update_index
from .plan import Planner, Row
from .runs import Run, still_to_do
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
) -> list[Run]:
    """Returns the runs that failed."""
    out = out.absolute()
    planner = Planner(study, out, with_test)
    names = tqdm(study.select(arms), 'Planning', leave=False, disable=None)
    rows = [row for name in names for row in planner.rows(name)]
    runs = still_to_do(run for row in rows for run in row.runs)
    if dry_run:
        print(_plan_text(rows, runs))
        return []
    update_index(out, study, rows)
    for run in runs:
        run.reset()
    failed = []
    print(f'{len(runs)} runs to do. Each writes its log under {out / "runs"}.', flush=True)
    for run in tqdm(execute(runs) if runs else [], 'Runs', len(runs), leave=False, disable=None):
        if run.is_finished():
            tqdm.write(f'finished  {run.title} ({run.seconds():g} s)')
        else:
            failed.append(run)
            tqdm.write(f'FAILED    {run.title}. {run.error()}\n          See {run.folder}')
    print(f'\n{report(out)}\nReport: {out / REPORT_FILE}')
    return failed


def _plan_text(rows: Sequence[Row], to_do: Sequence[Run]) -> str:
    def chain(run: Run | None) -> list[Run]:
        return [*chain(run.needs), run] if run else []

    runs = {step.folder: step for row in rows for run in row.runs for step in chain(run)}
    pending = {run.folder for run in to_do}
    lines = []
    for run in runs.values():
        step = run.folder.name.rpartition('-')[0]
        if run.folder not in pending:
            state = 'finished'
        elif run.folder.exists():
            state = 'failed' if run.error() else 'started'
        else:
            state = 'changed' if any(run.folder.parent.glob(f'{step}-*')) else 'new'
        lines.append(f'{state:9} {run.title}')
    return '\n'.join([*lines, f'{len(pending)} of {len(runs)} runs to do.'])
