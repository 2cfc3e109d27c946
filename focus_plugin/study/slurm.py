"""Running a study's runs as slurm jobs, through submitit."""

import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import FocusError
from .runs import Run

DEFAULTS = dict(timeout_min=24 * 60, cpus_per_task=8, gpus_per_node=1, slurm_job_name='focus')
_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_BETWEEN_QUERIES = 60


class _Job:
    def __call__(self, run: Run) -> None:
        run.perform()

    def checkpoint(self, run: Run) -> Any:
        """At the time limit or on pre-emption, queue again: training resumes by itself."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, run)


def run_on_slurm(
    runs: Sequence[Run], folder: Path, options: Mapping[str, Any], cluster: str = 'slurm'
) -> Iterator[Run]:
    """Submit every run at once, and yield each as it ends.

    Slurm keeps the order, so the jobs go on if this process is killed. Ctrl-C cancels them.
    """
    import submitit

    jobs: dict[Path, Any] = {}
    waiting = list(runs)
    try:
        try:
            executor = submitit.AutoExecutor(folder, cluster=cluster)
            executor.update_parameters(**{**DEFAULTS, **options})
            for run in runs:
                extra = dict(options.get('slurm_additional_parameters', {}))
                if run.needs and run.needs.folder in jobs:
                    # With `afterok`, a job would wait for ever behind one that failed.
                    extra['dependency'] = f'afterany:{jobs[run.needs.folder].job_id}'
                executor.update_parameters(slurm_additional_parameters=extra)
                jobs[run.folder] = executor.submit(_Job(), run)
        except (RuntimeError, NameError, AssertionError) as error:
            raise FocusError(
                f'The jobs could not be submitted: {error}\nCheck the options of --slurm, or '
                'leave it out to run on this machine.'
            ) from error
        asked = time.monotonic()
        while waiting:
            ended = [run for run in waiting if jobs[run.folder].done()]
            if cluster == 'slurm' and time.monotonic() - asked > _SECONDS_BETWEEN_QUERIES:
                asked, queued = time.monotonic(), _queued()
                if queued is not None:
                    ended = [
                        r for r in waiting if r in ended or jobs[r.folder].job_id not in queued
                    ]
            for run in ended:
                waiting.remove(run)
                if not run.is_finished() and not run.error():
                    run.record_error(f'Its job stopped: see {jobs[run.folder].paths.stderr}.')
                yield run
            time.sleep(0 if ended else _SECONDS_BETWEEN_CHECKS)
    except BaseException:
        for run in waiting:
            if run.folder in jobs:
                jobs[run.folder].cancel(check=False)
        raise


def _queued() -> list[str] | None:
    """The user's jobs. Without slurm's accounting, submitit never hears of a killed one."""
    command = ['squeue', '--me', '--all', '--noheader', '--format=%i']
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else answer.stdout.split()
