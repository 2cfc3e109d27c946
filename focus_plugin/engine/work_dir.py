"""Which checkpoints a work dir holds, and whether a run may write to it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..errors import FocusError
from ..files import PathLike

INTERRUPTED = 'interrupted.pth'
POINTER = 'last_checkpoint'
_RESUMABLE = re.compile(rf'(epoch|iter)_\d+\.pth|{INTERRUPTED}')


def _pointer(work_dir: PathLike) -> str:
    file = Path(work_dir, POINTER)
    return file.read_text().strip() if file.is_file() else ''


def _resumable(folder: PathLike) -> list[Path]:
    return [path for path in Path(folder).glob('*.pth') if _RESUMABLE.fullmatch(path.name)]


def latest_checkpoint(work_dir: PathLike) -> str | None:
    """The checkpoint to resume, also if the work dir has been moved or copied."""
    named = _pointer(work_dir)
    # `CheckpointHook(out_dir=...)` saves elsewhere, but not in another run's work dir.
    elsewhere = os.path.isfile(named) and not Path(named).with_name(POINTER).exists()
    if elsewhere or '://' in named:
        return named
    if (inside := Path(work_dir, os.path.basename(named))).is_file():
        return str(inside)
    # A kill can leave a checkpoint that the pointer does not name yet.
    newest = max(_resumable(work_dir), key=os.path.getmtime, default=None)
    return str(newest) if newest else named or None


def check_may_write(folders: Iterable[PathLike], resumed: str | None) -> None:
    """Raise if one of the folders that a run saves to holds another run's checkpoints."""
    places = [Path(folder).resolve() for folder in folders]
    own = resumed and Path(resumed).resolve().parent in places
    if own or (resumed and resumed == latest_checkpoint(places[0])):
        return
    for folder in places:
        if _resumable(folder) or any(folder.glob('best_*.pth')) or (folder / POINTER).exists():
            other = f'resuming {resumed} here' if resumed else 'a new run'
            raise FocusError(
                f'{folder} holds checkpoints of an earlier run, which {other} would overwrite. '
                'Continue that run with a plain --resume, or choose another --work-dir.'
            )
