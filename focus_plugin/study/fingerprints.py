"""Digests of all that decides a run's result, the same wherever its files lie."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from xxhash import xxh3_64, xxh3_64_hexdigest

from ..errors import FocusError
from ..gaze.maps import no_maps_fix
from ..images.finding import files_under, find_images
from ..images.memory import remembered_for_files
from ..parallel import overlapped

# Where things are, which the data's own digest stands for, and how fast a run goes.
IGNORED = frozenset(
    {
        *('work_dir', 'data_root', 'img_root', 'ann_file', 'subset', 'resume', 'log_level'),
        *('num_workers', 'persistent_workers', 'pin_memory', 'prefetch_factor', 'logger'),
        *('test_dataloader', 'test_evaluator', 'test_cfg', 'allow_overlap'),
        *('patient_pattern', 'default_patient_pattern', 'columns', 'uncertain'),
    }
)
_FILES = frozenset({'gaze_root', 'checkpoint', 'load_from'})


def digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=repr)
    return xxh3_64_hexdigest(text.encode())[:10]


class Fingerprints:
    """The content of configs, weights and maps, for runs that train on `training_paths`."""

    def __init__(self, training_paths: Iterable[str], data_root: Path) -> None:
        folders = {path.partition('/')[0] for path in training_paths}
        # No run reads the maps of held-out images.
        self._held_out = tuple(f'{name}/' for name in ('val', 'test') if name not in folders)
        self._data_root = data_root
        self._files: dict[str, str] = {}

    def of_config(self, settings: Any, ignored: frozenset[str] = IGNORED) -> Any:
        """The settings, with the content of each file in place of its path."""
        if isinstance(settings, list | tuple):
            return [self.of_config(item, ignored) for item in settings]
        if not isinstance(settings, dict):
            return settings
        return {
            str(key): self.of_file(value, key)
            if key in _FILES and isinstance(value, str)
            else self.of_config(value, ignored)
            for key, value in settings.items()
            if key not in ignored
        }

    def of_file(self, name: str, key: str = 'checkpoint') -> str:
        """A file's or a map folder's content, also behind links. A hub name stands for itself."""
        if '://' in name or not name:
            return name
        if name not in self._files:
            root = Path(name).expanduser()
            if not root.exists():
                fix = no_maps_fix(self._data_root) if key == 'gaze_root' else 'Check the path.'
                raise FocusError(f'{name}, the {key} of an arm, does not exist. {fix}')
            found = ['.'] if root.is_file() else find_images(root)
            paths = [path for path in found if not path.startswith(self._held_out)]
            paths.sort(key=lambda path: path.split('/'))
            files = [str(root)] if root.is_file() else files_under(root, paths)
            kind = ('content', 1, digest(paths))
            content = remembered_for_files(kind, files, partial(_content, paths, files))
            self._files[name] = bytes(content).hex()
        return self._files[name]


def _content(paths: list[str], files: list[str]) -> bytes:
    content = xxh3_64()
    contents = overlapped(Path.read_bytes, list(map(Path, files)))
    for path, data in zip(paths, contents, strict=True):
        content.update(ascii(path).encode() + data)
    return content.digest()
