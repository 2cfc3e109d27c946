"""Matching a name, as a person or another program wrote it, to an image."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..files import PathLike
from .finding import strip_image_suffix

SPLITS = ('train', 'val', 'test')
_SPELLINGS = {'training': 'train', 'valid': 'val', 'validation': 'val', 'testing': 'test'}

Folders = tuple[str, ...]


def fold(text: str) -> str:
    """One spelling for all letter cases and Unicode forms."""
    return unicodedata.normalize('NFKC', text).casefold()


@lru_cache
def split_name(text: str) -> str:
    """The usual name of a split: 'Validation' gives 'val'. Other names are only folded."""
    return _SPELLINGS.get(fold(text), fold(text))


def name_parts(name: str) -> list[str]:
    parts = fold(name).replace('\\', '/').split('/')
    return [part for part in parts if part not in ('', '.')] or ['']


def _parts(name: str) -> tuple[Folders, str]:
    *folders, file = name_parts(name)
    return tuple(map(_SPELLINGS.get, folders, folders)), file


def _subfolders(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(entry) for entry in entries if entry.is_dir()]
    return []


def surroundings(root: PathLike) -> tuple[Folders, set[str]]:
    """If `root` is one split or one of its classes: those folders, and all splits and classes."""
    folder = Path(os.path.abspath(os.path.expanduser(root)))
    for chain in ([folder], [folder.parent, folder]):
        if split_name(chain[0].name) in SPLITS:
            splits = [p for p in _subfolders(chain[0].parent) if split_name(p.name) in SPLITS]
            # A data set that merely lies in a folder called `test` is no class of it.
            if len(chain) == 1 or len(splits) > 1:
                known = [*splits, *(path for split in splits for path in _subfolders(split))]
                above = tuple(split_name(path.name) for path in chain)
                return above, {split_name(path.name) for path in known}
    return (), set()


class ImageIndex:
    """Looks images up by names from other machines, in any case, with or without a suffix.

    Another machine's folders in a name are ignored. A name whose folders say another split,
    class or patient of this data set matches nothing.

    Args:
        images: Relative POSIX paths.
        root: The folder that holds them. If it is one split, the other splits are known too.
    """

    def __init__(self, images: Sequence[str], root: PathLike | None = None) -> None:
        above, self._known_folders = surroundings(root) if root is not None else ((), set())
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        self._folders: dict[str, Folders] = {}
        self._endings: dict[str, dict[Folders, list[str]]] = {}
        for image in images:
            folders, name = _parts(image)
            self._folders[image] = above + folders
            self._known_folders.update(folders)
            self._by_name[name].append(image)
            self._by_stem[strip_image_suffix(name)].append(image)

    def matches(self, name: str) -> list[str]:
        """The images that `name` can mean. More than one makes it ambiguous."""
        folders, file = _parts(name)
        found = self._candidates(folders, file)
        return [image for image in found if not self._wrong_folder(folders, image)]

    def conflict(self, name: str) -> str | None:
        """Why `name` matches nothing although an image has its file name, as a clause."""
        folders, file = _parts(name)
        found = self._candidates(folders, file)
        if not found or self.matches(name):
            return None
        wrong = self._wrong_folder(folders, found[0])
        return f'{name!r} says the folder {wrong}/, but the image of that name is {found[0]}'

    def _candidates(self, folders: Folders, file: str) -> list[str]:
        stem = strip_image_suffix(file)
        # A name without a suffix fits a.png and a.dcm alike, and the file `a` no better.
        found = (file != stem and self._by_name.get(file)) or self._by_stem.get(stem, [])
        if len(found) < 2:
            return found
        # Thousands of patients' folders can hold the same file name, so they are looked up too.
        if file not in self._endings:
            self._endings[file] = defaultdict(list)
            for image in found:
                own = self._folders[image]
                self._endings[file][('/', *own)].append(image)
                for start in range(len(own) + 1):
                    self._endings[file][own[start:]].append(image)
        # First the images whose folders end as the name's do, then those whose whole path it ends.
        keys = [folders, *(('/', *folders[start:]) for start in range(1, len(folders) + 1))]
        return next(filter(None, map(self._endings[file].get, keys)), found)

    def _wrong_folder(self, folders: Folders, image: str) -> str | None:
        """The folder of this data set that the name says and the image is not in."""
        own = self._folders[image]
        for position, folder in enumerate(reversed(folders)):
            if folder not in own:
                return folder if folder in self._known_folders else None
            if folder == own[0] and position >= len(own) - 1:  # the rest is outside the data set
                return None
        return None
