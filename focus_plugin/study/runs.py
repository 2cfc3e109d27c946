"""One piece of a study's work, and its state, which lives in its folder."""

import json
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.utils import import_modules_from_strings

from ..errors import FocusError
from ..files import write_text
from ..outputs import file_lock
from .progress import bars_written_to

DONE_FILE = 'done.json'
ERROR_FILE = 'error.txt'


@dataclass(eq=False)
class Run:
    """The folder's name ends in a digest of all that decides the result.

    So a changed run gets a new folder, and no result is ever overwritten.
    """

    title: str
    folder: Path
    # Takes the folder and the checkpoint of `needs`. A training task returns its own checkpoint.
    task: Callable[[Path, Path | None], Path | None] | None = None
    needs: 'Run | None' = None
    # The flag of `focus study` that reaches this run's config.
    options_flag: str = '--cfg-options'
    # Raises what the task would soon raise. Returns the seconds that its training will take.
    rehearsal: Callable[[], float] | None = None
    # The name of the folder that this run would have, if it goes on in that of an earlier version.
    adopted_as: str | None = None
    # The `custom_imports` of the study and of the config, which another process has not read.
    imports: list[dict[str, Any] | None] = field(default_factory=list)

    @property
    def step(self) -> str:
        """Such as 'pretrain' or 'finetune-0.1'."""
        return self.folder.name.rpartition('-')[0]

    @property
    def log(self) -> Path:
        return self.folder / 'output.log'

    @property
    def progress(self) -> Path:
        """While the run works, this file holds its latest progress bar."""
        return self.folder / 'progress.txt'

    def is_finished(self) -> bool:
        return (self.folder / DONE_FILE).is_file()

    def checkpoint(self) -> Path | None:
        """What a finished training run left, if that is still there."""
        if not self.is_finished():
            return None
        name = self._record()['checkpoint']
        return self.folder / name if name and (self.folder / name).is_file() else None

    def seconds(self) -> float:
        return self._record()['seconds']

    def _record(self) -> dict[str, Any]:
        return json.loads((self.folder / DONE_FILE).read_text())

    def error(self) -> str:
        path = self.folder / ERROR_FILE
        return path.read_text(encoding='utf-8') if path.is_file() else ''

    def record_error(self, message: str) -> None:
        write_text(self.folder / ERROR_FILE, message)

    def reset(self) -> None:
        for name in (DONE_FILE, ERROR_FILE, self.progress.name):
            (self.folder / name).unlink(missing_ok=True)

    def perform(self) -> None:
        """Do the work. A failure is recorded, not raised."""
        assert self.task is not None
        self.folder.mkdir(parents=True, exist_ok=True)
        # A job of an earlier start of the study may still be running.
        with file_lock(self.folder / '.lock', self.folder, wait=True):
            if self.is_finished():
                return
            started = time.monotonic()
            try:
                source = self.needs.checkpoint() if self.needs else None
                if self.needs and not source:
                    raise FocusError(f'It needs "{self.needs.title}", which did not finish.')
                for imports in (each for run in with_needs([self]) for each in run.imports if each):
                    import_modules_from_strings(**imports)
                with bars_written_to(self.progress):
                    checkpoint = self.task(self.folder, source)
            except Exception as error:
                traceback.print_exc()
                self.record_error(error_message(error, self.options_flag))
                return
            seconds = round(time.monotonic() - started, 1)
            done = dict(checkpoint=checkpoint and checkpoint.name, seconds=seconds)
            write_text(self.folder / DONE_FILE, json.dumps(done))
            # The others served to resume, and hundreds of runs would fill a disk with them.
            for spare in set(self.folder.glob('*.pth')) - {checkpoint}:
                spare.unlink()


def error_message(error: Exception, options_flag: str) -> str:
    """The error in words, suggesting the flag that works in `focus study`."""
    kind = '' if isinstance(error, FocusError) else f'{type(error).__name__}: '
    text = str(error).rpartition('FocusError: ')[2].strip()
    return kind + text.replace('--cfg-options', options_flag)


def with_needs(runs: Iterable[Run]) -> list[Run]:
    """Each run once, after those that it needs."""
    chains = ([*with_needs([run.needs] if run.needs else []), run] for run in runs)
    return list({run.folder: run for chain in chains for run in chain}.values())


def still_to_do(wanted: Iterable[Run]) -> list[Run]:
    """The unfinished runs, each after the training that it lacks."""
    runs: dict[Path, Run] = {}

    def add(run: Run) -> None:
        if run.needs and not run.needs.checkpoint():
            add(run.needs)
        runs.setdefault(run.folder, run)

    for run in wanted:
        if not run.is_finished():
            add(run)
    return list(runs.values())
