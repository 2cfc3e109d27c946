"""Running a study's runs as slurm jobs, through submitit."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import FocusError
from .runs import Run

DEFAULTS = dict(timeout_min=24 * 60, cpus_per_task=8, gpus_per_node=1, slurm_job_name='focus')
# submitit takes these states for ended ones.
_PAUSED = ('SUSPENDED', 'STOPPED', 'RESIZING', 'CONFIGURING', 'REQUEUE_HOLD', 'REQUEUE_FED')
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
            executor.update_parameters(**_parameters(options))
            for run in runs:
                extra = dict(options.get('slurm_additional_parameters', {}))
                if run.needs and run.needs.folder in jobs:
                    # With `afterok`, a job would wait for ever behind one that failed.
                    extra['dependency'] = f'afterany:{jobs[run.needs.folder].job_id}'
                executor.update_parameters(slurm_additional_parameters=extra)
                with _outside_this_allocation():
                    jobs[run.folder] = executor.submit(_Job(), run)
        except (RuntimeError, NameError, AssertionError) as error:
            raise FocusError(
                f'The jobs could not be submitted: {error}\nCheck the options of --slurm, or '
                'leave it out to run on this machine.'
            ) from error
        asked = time.monotonic()
        while waiting:
            ended = [run for run in waiting if _has_ended(jobs[run.folder])]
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


def _parameters(options: Mapping[str, Any]) -> dict[str, Any]:
    """From slurm 22.05 on, `srun` does not inherit the job's number of cores."""
    parameters = {**DEFAULTS, **options}
    if cores := parameters.get('slurm_cpus_per_task', parameters['cpus_per_task']):
        own = parameters.get('slurm_srun_args', [])
        own = [own] if isinstance(own, str) else own
        parameters['slurm_srun_args'] = [f'--cpus-per-task={cores}', *own]
    return parameters


@contextmanager
def _outside_this_allocation() -> Iterator[None]:
    """Hide the variables of the job that this command may run in, but not the user's settings."""
    from submitit.helpers import clean_env

    settings = {k: v for k, v in os.environ.items() if k.startswith(('SBATCH_', 'SLURM_CONF'))}
    with clean_env():
        os.environ.update(settings)
        yield


def _has_ended(job: Any) -> bool:
    return job.done() and (job.paths.result_pickle.exists() or job.state.upper() not in _PAUSED)


def _queued() -> list[str] | None:
    """The user's jobs. Without slurm's accounting, submitit never hears of a killed one."""
    command = ['squeue', '--me', '--all', '--noheader', '--format=%i']
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else answer.stdout.split()
