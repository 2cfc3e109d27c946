"""Showing the progress of runs that work in other processes, or on other machines.

A run's progress bars go to a small file in its folder, which the study reads.
"""

import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

_SECONDS_BETWEEN_UPDATES = 1.0
_SECONDS_BETWEEN_LINES = 30.0  # where the console is a file
_CURSOR_UP = '\x1b[A'


class _BarCatcher:
    """Stands for a terminal, so that tqdm shows its bars. All other text is passed on."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self._stream, self._path, self._written, self._in_bar = stream, path, 0.0, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def isatty(self) -> bool:
        return True

    def write(self, text: str) -> int:
        visible = text.replace(_CURSOR_UP, '').strip()
        if text.startswith('\r'):
            self._in_bar = True
            if visible and time.monotonic() - self._written > _SECONDS_BETWEEN_UPDATES:
                self._written = time.monotonic()
                self._path.write_text(re.sub(r'\|.*\|', '', visible), encoding='utf-8')
        elif visible or not self._in_bar:
            self._in_bar = False
            self._stream.write(text)
        return len(text)


@contextmanager
def bars_written_to(path: Path) -> Iterator[None]:
    """Keep the latest progress bar of the block in `path`."""
    try:
        with redirect_stderr(_BarCatcher(sys.stderr, path)):  # type: ignore[type-var]
            yield
    finally:
        path.unlink(missing_ok=True)


@contextmanager
def showing(files: Mapping[str, Path]) -> Iterator[None]:
    """Show the bar in each of the files, under its title, while the block runs."""
    line = tqdm(bar_format='{desc}', leave=False, disable=None, file=sys.stdout, dynamic_ncols=True)
    ended = threading.Event()

    def show() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LINES if line.disable else _SECONDS_BETWEEN_UPDATES):
            bars = []
            for title, path in files.items():
                with suppress(OSError, UnicodeError):  # the run has not started, or has ended
                    bars.append(f'{title}  {path.read_text(encoding="utf-8")}')
            if not line.disable:
                line.set_description_str(' | '.join(bars))
            elif bars:
                print(*(f'running   {bar}' for bar in bars), sep='\n', flush=True)

    thread = threading.Thread(target=show, daemon=True)
    with closing(line):
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
