"""Replacing a folder of recorded maps as a whole, or not at all."""

import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import FocusError, format_list
from ..files import PathLike
from .manifest import FIXATIONS, MANIFEST, REPORT, read_manifest

FILE_MANAGERS_FILES = ('.DS_Store', 'Thumbs.db', 'desktop.ini')


def _set_aside(folder: Path) -> Path:
    return folder.with_name(f'.{folder.name}.replaced')


def earlier_maps(out: PathLike) -> list[str]:
    """The maps of an earlier import in `out`. Refuses a folder that holds anything else."""
    folder = Path(out).resolve()
    if _set_aside(folder).is_dir() and not folder.exists():
        # An import was killed between its two renames.
        _set_aside(folder).rename(folder)
    if folder.exists() and not folder.is_dir():
        raise FocusError(f'{out} is a file. Give a folder as --out.')
    manifest = read_manifest(folder)
    is_import = manifest is not None and manifest['source'] == 'recorded'
    maps = manifest['recorded'] if manifest and is_import else []
    ours = {*maps, MANIFEST, FIXATIONS, REPORT} if is_import else set()
    files = (path for path in folder.rglob('*') if path.is_symlink() or not path.is_dir())
    names = (p.relative_to(folder).as_posix() for p in files if p.name not in FILE_MANAGERS_FILES)
    if others := sorted(set(names) - ours):
        raise FocusError(
            f'{out} holds files that no import wrote ({format_list(others, 3)}). '
            'Move them, or choose another --out.'
        )
    return maps


def check_nothing_lost(out: PathLike, earlier: Collection[str], new: Collection[str]) -> None:
    if lost := sorted(set(earlier) - set(new)):
        raise FocusError(
            f'{out} has maps that these exports would not make again ({format_list(lost, 3)}). '
            'Name all the exports in one call, or give --replace to discard those maps.'
        )


@contextmanager
def replacing(out: PathLike) -> Iterator[Path]:
    """Yield an empty hidden folder, which takes the place of `out` if the block succeeds."""
    folder = Path(out).resolve()
    draft, old = folder.with_name(f'.{uuid.uuid4().hex}.part'), _set_aside(folder)
    try:
        draft.mkdir(parents=True)
        yield draft
        shutil.rmtree(old, ignore_errors=True)
        try:
            if folder.exists():
                shutil.copymode(folder, draft)
                folder.rename(old)
            draft.rename(folder)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        if str(error.filename).startswith(str(draft)):
            # The user knows the folder by its final name.
            raise OSError(error.errno, error.strerror, str(out)) from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
