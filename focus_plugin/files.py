"""Writing files so that a crash never leaves half of one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]
# The names of `atomic_write`'s temporary files, which no file of a user's has.
TEMPORARY_PATTERN = f'.{"[0-9a-f]" * 32}.part'


@contextmanager
def atomic_write(path: PathLike, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a hidden file, beside `path` or in `scratch`, that replaces it on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = (scratch or path.parent) / f'.{uuid.uuid4().hex}.part'
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            # The user knows the file by its final name.
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        with suppress(OSError):  # already renamed, or never made
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text, encoding='utf-8', errors='backslashreplace')
