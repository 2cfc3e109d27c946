"""Running a study's runs as slurm jobs, through submitit."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import FocusError
from .runs import Run

DEFAULTS = dict(timeout_min=24 * 60, cpus_per_task=8, gpus_per_node=1, slurm_job_name='focus')
_SECONDS_TO_SAVE = 120
_SECONDS_BETWEEN_CHECKS = 1
_SECONDS_BETWEEN_QUERIES = 60


class _Job:
    def __init__(self) -> None:
        self.module_folders = list(sys.path)  # with those of the configs, for `custom_imports`

    def __call__(self, run: Run) -> None:
        from submitit import JobEnvironment

        sys.path += [folder for folder in self.module_folders if folder not in sys.path]
        # Training takes this signal and SIGTERM over, and saves before it exits in the same way.
        signal.signal(signal.SIGUSR1, lambda number, _: sys.exit(128 + number))
        try:
            run.perform()
        except SystemExit as stop:
            # Slurm does not requeue a pre-empted job that ends within its grace time.
            if stop.code == 128 + signal.SIGUSR1 or _is_preempted():
                signal.raise_signal(signal.Signals[f'SIG{JobEnvironment.USR_SIG}'])  # requeues
            raise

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
            # Submitit's own signal would end training without a save.
            warning = f'USR1@{options.get("slurm_signal_delay_s", _SECONDS_TO_SAVE)}'
            for run in runs:
                extra = {'signal': warning, 'requeue': True}
                extra |= options.get('slurm_additional_parameters', {})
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
            ended = [run for run in waiting if jobs[run.folder].paths.result_pickle.exists()]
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


def _queued() -> list[str] | None:
    """The user's jobs. Submitit needs slurm's accounting, and takes a suspended job for ended."""
    return _squeue('--me', '--all', '--format=%i')


def _is_preempted() -> bool:
    """Whether this job is in its grace time. Without one, slurm has requeued it already."""
    job = os.environ['SLURM_JOB_ID']
    times = _squeue(f'--jobs={job}', '--states=RUNNING', '--Format=PreemptTime')
    return any(character.isdigit() for character in ''.join(times or ()))


def _squeue(*options: str) -> list[str] | None:
    command = ['squeue', '--noheader', *options]
    # A user's own filters, such as SQUEUE_PARTITION, would hide jobs.
    env = {name: value for name, value in os.environ.items() if not name.startswith('SQUEUE_')}
    answer = subprocess.run(command, capture_output=True, text=True, check=False, env=env)
    return None if answer.returncode else answer.stdout.split()
