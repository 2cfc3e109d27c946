"""Running a study's runs on this machine, several at once.

A worker process takes one run after another, so that Python, MMPretrain and CUDA start once.
After a failure it is replaced, since a failed run may leave the device in any state.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from ..parallel import stop_with_parent, usable_cores
from .runs import Run

_SECONDS_TO_SAVE = 60
_SECONDS_BETWEEN_CHECKS = 1


class _Worker:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.run: Run | None = None
        self.process: multiprocessing.process.BaseProcess | None = None

    def start(self, run: Run) -> None:
        if self.process is None:
            context = multiprocessing.get_context('spawn')
            self.connection, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.environment))
            self.process.start()
            theirs.close()
        self.run = run
        # Sending waits until the worker reads, and other workers should start meanwhile.
        threading.Thread(target=self._send, args=(self.connection, run), daemon=True).start()

    @staticmethod
    def _send(connection: Connection, run: Run) -> None:
        with suppress(OSError):  # `collect` reports a worker that died
            connection.send(run)

    def collect(self) -> Run | None:
        """The run, once it has ended."""
        if self.run is None or self.process is None:
            return None
        if not self.connection.poll() and self.process.is_alive():
            return None
        with suppress(EOFError, OSError):
            if self.connection.poll():
                self.connection.recv()
        run, self.run = self.run, None
        if not run.is_finished():
            code = self.stop()
            if not run.error():
                run.record_error(f'Its process ended with code {code}; -9 is often lack of memory.')
        return run

    def stop(self) -> int | None:
        process, self.process = self.process, None
        if process is None:
            return None
        self.connection.close()
        process.join(_SECONDS_TO_SAVE)
        process.kill()
        process.join()
        return process.exitcode


def run_locally(runs: Sequence[Run], jobs: int = 1) -> Iterator[Run]:
    """Yield each run as it ends, well or not. A run starts after the one that it needs."""
    waiting, unended = list(runs), {run.folder for run in runs}
    workers = [_Worker(environment) for environment in _environments(min(jobs, len(runs)))]
    try:
        while unended:
            for worker in workers:
                ready = (r for r in waiting if not (r.needs and r.needs.folder in unended))
                if worker.run is None and (run := next(ready, None)):
                    waiting.remove(run)
                    worker.start(run)
            # A dead worker's loader processes can hold its pipe open, hence the timeout.
            wait([w.connection for w in workers if w.run], _SECONDS_BETWEEN_CHECKS)
            for worker in workers:
                if run := worker.collect():
                    unended.remove(run.folder)
                    yield run
    finally:
        for worker in workers:
            if worker.run and worker.process:
                worker.process.terminate()
        for worker in workers:
            worker.stop()


def _environments(workers: int) -> list[dict[str, str]]:
    """Divide the cores and GPUs among the workers."""
    import torch

    visible = os.environ.get('CUDA_VISIBLE_DEVICES')
    gpus = visible.split(',') if visible else [str(i) for i in range(torch.cuda.device_count())]
    environments = []
    for index in range(workers):
        threads = str(max(1, usable_cores() // workers))
        environment = {'OMP_NUM_THREADS': os.environ.get('OMP_NUM_THREADS', threads)}
        if len(gpus) > 1:
            environment['CUDA_VISIBLE_DEVICES'] = gpus[index % len(gpus)]
        environments.append(environment)
    return environments


def _serve(connection: Connection, environment: dict[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the study passes Ctrl-C on as SIGTERM
    os.environ.update(environment)
    # A spawned process would spawn its loader processes too, each importing torch again.
    multiprocessing.set_start_method(None, force=True)
    threading.Thread(target=stop_with_parent, daemon=True).start()
    while True:
        try:
            # This imports MMPretrain, whose warnings the study's own process has dealt with.
            with warnings.catch_warnings(action='ignore'):
                run = connection.recv()
        except (EOFError, OSError):
            os._exit(0)  # all is on disk, and unloading torch takes seconds
        if not gc.get_freeze_count():
            gc.freeze()  # the modules just imported, or every checkpoint's save would scan them
        run.folder.mkdir(parents=True, exist_ok=True)
        with run.log.open('a') as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        run.perform()
        sys.stdout.flush()
        with suppress(OSError):
            connection.send(None)
