"""The hidden file that says which command wrote an output, from what, and with which content.

It holds JSON lines: a header, then `[name, digest]` for each file. Long work appends to it.
"""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from xxhash import xxh3_64

from ..errors import FocusError
from ..files import write_text

FORMAT_VERSION = 1


def file_digest(path: Path) -> str:
    with path.open('rb') as file:
        return hashlib.file_digest(file, xxh3_64).hexdigest()  # type: ignore[arg-type]


def describe_source(source: Mapping[str, Any] | None) -> dict[str, Any]:
    """The source as it is stored. A model's file is known by its content, wherever it lies."""
    described = dict(source or {})
    if (models := described.get('model')) is not None:
        models = models if isinstance(models, list | tuple) else [models]
        described['model'] = [_model_identity(model) for model in models]
    return json.loads(json.dumps(described, default=str))


def _model_identity(model: Any) -> str:
    if not os.path.isfile(model):
        return str(model)
    with open(model, 'rb') as file:
        return hashlib.file_digest(file, 'sha256').hexdigest()


@dataclass
class Record:
    """`files` gives each name the digests that count as unedited."""

    command: str
    source: dict[str, Any]
    files: dict[str, set[str]] = field(default_factory=dict)
    # For format 1 files that do not name their model: do the old and the new file agree?
    same_model: Callable[[Path, Path], bool] | None = None

    def save(self, path: Path) -> None:
        header = dict(format=FORMAT_VERSION, command=self.command, source=self.source)
        rows = [[name, digest] for name, digests in self.files.items() for digest in digests]
        write_text(path, '\n'.join(map(json.dumps, [header, *rows])))

    @staticmethod
    def append(path: Path, name: str, digest: str) -> None:
        # The line break comes first, so a line that a kill cut short cannot spoil the next one.
        with path.open('a', encoding='utf-8') as file:
            file.write(f'\n{json.dumps([name, digest])}')

    @classmethod
    def load(cls, path: Path) -> 'Record | None':
        """None if the record is missing or damaged, so that the files count as the user's."""
        try:
            first, *lines = path.read_bytes().splitlines()
            header = json.loads(first)
            version, record = header['format'], cls(header['command'], header['source'])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if version > FORMAT_VERSION:
            raise FocusError(f'{path} is from a later version of focus_plugin. Update it.')
        for line in lines:
            with suppress(ValueError):
                name, digest = json.loads(line)
                record.files.setdefault(name, set()).add(digest)
        return record
