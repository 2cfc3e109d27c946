"""Deciding whether an output may be written, and writing all of it or nothing."""

import glob
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import FocusError, format_list
from ..files import PathLike, atomic_write
from .format1 import recognise
from .locks import file_lock, locked
from .record import Record, describe_source, file_digest

_FILE_MANAGERS_FILES = ('Thumbs.db', 'desktop.ini')
_RECORD = '.focus-output'


class Output:
    """A locked output that a command may write. `claim_file` and `claim_folder` make one.

    Attributes:
        earlier: The names of this command's unedited files from the same source. `write` adds
            to them.
        edited: The names of those that have been edited since.
    """

    def __init__(
        self,
        path: PathLike,
        command: str,
        source: Mapping[str, Any] | None,
        overwrite: bool,
        writes: Sequence[str] | None,
        keep_edited: bool = False,
    ) -> None:
        self._shown, self._path = path, Path(path).resolve()
        self._command, self._source = command, describe_source(source)
        self._overwrite, self._keep_edited = overwrite, keep_edited
        self._is_file = writes is None
        self._folder = self._path.parent if self._is_file else self._path
        self._writes = writes or [glob.escape(self._path.name)]
        prefix = f'.{self._path.name}' if self._is_file else ''
        # A draft is renamed to `ready` when it is whole. From then on, publishing is never undone.
        self._record_file, self._draft, self._ready = (
            self._folder / f'{prefix}{end}' for end in (_RECORD, '.focus-draft', '.focus-ready')
        )
        self._recording = threading.Lock()
        self._has_begun = False
        self.earlier: set[str] = set()
        self.edited: set[str] = set()

    @contextmanager
    def claimed(self) -> Iterator['Output']:
        """Finish or clear what a killed command left, and refuse what is not ours."""
        self._publish()
        shutil.rmtree(self._draft, ignore_errors=True)
        self._check()
        try:
            yield self
        except OSError as error:
            if str(error.filename).startswith(str(self._draft)):
                # The user knows the output by its final name.
                raise OSError(error.errno, error.strerror, str(self._shown)) from error
            raise
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)
            self._publish()  # after Ctrl-C in the middle of publishing

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the earlier ones if the block succeeds."""
        self._draft.mkdir()
        yield self._draft
        self._check()  # again, since the work may have taken hours
        same_model = None if self._overwrite else self._old.same_model
        if same_model and not same_model(self._path, self._draft / self._path.name):
            self._refuse('holds the results of another model')
        files = {name: {file_digest(self._draft / name)} for name in _names_under(self._draft)}
        if blocked := [name for name in files if (self._folder / name).is_dir()]:
            raise FocusError(f'{self._folder / blocked[0]} is a folder. Move it, and run again.')
        Record(self._command, self._source, files).save(self._draft / _RECORD)
        # The record of the old files tells `_publish` what to remove, in this process or the next.
        stale = {name: self._old.files[name] | {''} for name in self._ours}
        Record(self._old.command, self._old.source, stale).save(self._record_file)
        self._draft.rename(self._ready)
        self._publish()

    @contextmanager
    def write(self, name: str) -> Iterator[Path]:
        """Yield a temporary file that becomes `name` at once, for work that outlasts a kill."""
        self._begin()
        with atomic_write(self._folder / name, self._draft) as temporary:
            yield temporary
            digest = file_digest(temporary)
            with self._recording:
                Record.append(self._record_file, name, digest)
                self.earlier.add(name)

    def remove(self, name: str) -> None:
        """Remove one of the `earlier` files."""
        self._begin()
        if name in self.earlier:
            self.earlier.remove(name)
            self._remove([name])

    def _begin(self) -> None:
        with self._recording:
            if not self._has_begun:
                self._remove(self._ours - self.earlier - self.edited)
                names = self.earlier | self.edited | self._elsewhere
                kept = {name: self._old.files[name] | {''} for name in names}
                Record(self._command, self._source, kept).save(self._record_file)
                self._draft.mkdir(exist_ok=True)
                self._has_begun = True

    def _present(self) -> set[str]:
        if self._is_file:
            return {self._path.name} if self._path.exists() else set()
        names = set()
        for path in (path for pattern in self._writes for path in self._folder.glob(pattern)):
            name = path.relative_to(self._folder).as_posix()
            if any(part.startswith('.') for part in name.split('/')):
                continue
            if path.is_dir() and not path.is_symlink():
                names |= {f'{name}/{inner}' for inner in _names_under(path)}
            elif path.name not in _FILE_MANAGERS_FILES:
                names.add(name)
        return names

    def _check(self) -> None:
        present = self._present()
        old = Record.load(self._record_file) or recognise(self._command, self._path)
        self._old = old = old or Record(self._command, {})
        self._ours = {
            name for name in present & old.files.keys() if (self._folder / name).is_file()
        }
        edited = {n for n in self._ours if file_digest(self._folder / n) not in old.files[n]}
        differing = [k for k, value in self._source.items() if old.source.get(k, value) != value]
        is_same = old.command == self._command and not differing
        self.earlier = self._ours - edited if is_same else set()
        self.edited = edited if is_same and not self._overwrite else set()
        self._elsewhere = old.files.keys() - present if is_same else set()  # outside `writes`
        if self._overwrite:
            return
        if self._ours and old.command != self._command:
            self._refuse(f'holds the output of `focus {old.command}`')
        if others := present - self._ours:
            what = 'is a file' if self._is_file else 'holds files'
            self._refuse(f'{what} that `focus {self._command}` did not write', others)
        if self._ours and differing:
            what = 'model' if 'model' in differing else f'run (different {format_list(differing)})'
            self._refuse(f'holds the results of another {what}')
        if edited and not self._keep_edited:
            self._refuse(f'has been edited since `focus {self._command}` wrote it', edited)

    def _refuse(self, cause: str, names: Iterable[str] = ()) -> None:
        listed = f' ({format_list(sorted(names), 3)})' if names and not self._is_file else ''
        raise FocusError(
            f'{self._shown} {cause}{listed}. Choose another place for the output, or add '
            '--overwrite to replace it.'
        )

    def _publish(self) -> None:
        """Old files go before new ones come, so that two outputs never mix. Safe to repeat."""
        if not self._ready.is_dir():
            return
        if (self._ready / _RECORD).exists():
            old = Record.load(self._record_file)
            self._remove(self._present() & old.files.keys() if old else ())
            (self._ready / _RECORD).replace(self._record_file)
        for name in _names_under(self._ready):
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self._ready / name, self._folder / name)
        shutil.rmtree(self._ready)

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)
            with suppress(OSError):  # a folder that is not empty yet
                for parent in Path(name).parents[:-1]:
                    (self._folder / parent).rmdir()


def _names_under(folder: Path) -> list[str]:
    """The visible files and links, without following links."""
    names = []
    for entry in list(os.scandir(folder)):
        if entry.name.startswith('.') or entry.name in _FILE_MANAGERS_FILES:
            continue
        if entry.is_dir(follow_symlinks=False):
            names += [f'{entry.name}/{name}' for name in _names_under(Path(entry))]
        else:
            names.append(entry.name)
    return names


@contextmanager
def claim_folder(
    path: PathLike,
    command: str,
    *,
    writes: Sequence[str] = ('*',),
    source: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    keep_edited: bool = False,
    wait: bool = False,
) -> Iterator[Output]:
    """Lock an output folder, or refuse it without changing anything.

    Args:
        path: The folder.
        command: The name of the command, without `focus`.
        writes: Glob patterns for what the command may write. Other files are left alone.
        source: What tells one model's results from another's, as JSON values. `model` is a
            path or a name, or a list of them.
        overwrite: Go on despite a user's files, edits or another source. Even then, a file that
            no command wrote is only ever replaced by a new one of the same name.
        keep_edited: Accept edited files, which the caller then leaves alone.
        wait: Wait for another command that holds the folder, instead of refusing.
    """
    output = Output(path, command, source, overwrite, writes, keep_edited)
    with locked(path, wait), output.claimed():
        yield output


@contextmanager
def claim_file(
    path: PathLike,
    command: str,
    *,
    source: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Iterator[Path]:
    """Yield a temporary file of the same name, which replaces `path` if the block succeeds.

    The arguments and the rule are those of `claim_folder`.
    """
    file = Path(path).resolve()
    if file.is_dir():
        raise FocusError(f'{path} is a folder. Name the file to write.')
    if file.name.startswith('.'):
        raise FocusError(f'{path} would be hidden. Choose a name that does not start with a dot.')
    with (
        file_lock(file.with_name(f'.{file.name}.focus-lock'), path),
        Output(path, command, source, overwrite, None).claimed() as output,
        output.replacing() as draft,
    ):
        yield draft / file.name
