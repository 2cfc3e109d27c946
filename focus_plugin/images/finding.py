"""Which files are images."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress

from ..errors import FocusError
from ..files import PathLike
from ..garbage import collector_paused
from ..parallel import thread_map
from .memory import Facts, file_states, remembered

DICOM_SUFFIXES = ('.dcm', '.dicom', '.dic', '.ima')
PICTURE_SUFFIXES = (
    *('.png', '.jpg', '.jpeg', '.jpe', '.jfif', '.tif', '.tiff', '.bmp'),
    *('.webp', '.gif', '.jp2', '.pgm', '.ppm'),
)
# Listed with the images, so that they are refused by name and not passed over.
VOLUME_SUFFIXES = ('.nii', '.nii.gz', '.mha', '.mhd', '.nrrd')
IMAGE_SUFFIXES = DICOM_SUFFIXES + PICTURE_SUFFIXES + VOLUME_SUFFIXES

_NOT_DATA = ('.', '__MACOSX', '__pycache__', '@eaDir', '$RECYCLE.BIN')
_LARGE_FOLDER = 5000  # its order is quicker to load than to find
_NUMBER = re.compile(r'(\d+)')


def strip_image_suffix(name: str) -> str:
    """Drop a known suffix only: the last number of a DICOM UID is not one."""
    return name.rpartition('.')[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Sort `10` after `2`, in any letter case."""
    parts: list = _NUMBER.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def is_dicom(path: PathLike) -> bool:
    with open(path, 'rb') as file:
        start = file.read(132)
    # Old exports have no preamble, and start with an element of group 0002 or 0008.
    return start[128:] == b'DICM' or (
        start[:2] in (b'\x02\x00', b'\x08\x00') and start[3:4] == b'\0'
    )


def common_folder(files: Iterable[PathLike]) -> str:
    return os.path.commonpath([os.path.abspath(f) for f in set(map(os.path.dirname, files))])


def is_hidden(name: str) -> bool:
    return name.startswith(_NOT_DATA)


def _is_image(file: str) -> bytes:
    name = os.path.basename(file).lower()
    return bytes([name != 'dicomdir' and os.path.isfile(file) and is_dicom(file)])


def which_are_images(root: PathLike, paths: Sequence[str]) -> list[bool]:
    """By the suffix, or else by the first bytes, as DICOM files often have none."""
    kinds = [path.lower().endswith(IMAGE_SUFFIXES) for path in paths]
    others = [index for index, is_image in enumerate(kinds) if not is_image]
    files = files_under(root, [paths[index] for index in others])
    look = partial(thread_map, _is_image, title='Finding DICOM files')
    found = Facts(('is an image', 1), files).of(file_states(files), look)
    for index, (is_image,) in zip(others, found, strict=True):
        kinds[index] = bool(is_image)
    return kinds


def files_under(root: PathLike, paths: Iterable[str]) -> list[str]:
    """`root / path` for each, as text, which is many times as fast."""
    prefix = os.path.join(root, '')
    return [prefix + path for path in paths]


def _list(folder: str) -> tuple[list[str], dict[str, bool]]:
    """The visible names in natural order, and for each subfolder whether it is a link."""
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(_NOT_DATA)]
    names = [entry.name for entry in entries]

    def order() -> list[int]:
        return sorted(range(len(names)), key=lambda index: natural_key(names[index]))

    if len(names) > 1:
        places = remembered(('order', 1), [names], order) if len(names) > _LARGE_FOLDER else order()
        names = [names[index] for index in places]
    return names, {entry.name: entry.is_symlink() for entry in entries if entry.is_dir()}


@collector_paused()
def walk_files(root: PathLike) -> list[str]:
    """Every visible file at any depth, by its relative POSIX path, in natural order."""
    listings: dict[str, tuple[list[str], dict[str, bool]]] = {}
    # A level's folders are listed together. Each comes with itself and those above it, resolved.
    level: dict[str, tuple[str, ...]] = {'': (os.path.realpath(root),)}
    while level:
        found = thread_map(_list, files_under(root, level), 'Listing folders')
        listings.update(zip(level, found, strict=True))
        above, level = level, {}
        for (prefix, real), (_, subfolders) in zip(above.items(), found, strict=True):
            for name, is_link in subfolders.items():
                target = real[-1] + os.sep + name
                target = os.path.realpath(target) if is_link else target
                if target not in real:  # not a link back to a folder above
                    level[f'{prefix}{name}/'] = (*real, target)
    paths: list[str] = []

    def collect(prefix: str) -> None:
        names, subfolders = listings.pop(prefix, ((), ()))
        for name in names:
            if name in subfolders:
                collect(f'{prefix}{name}/')
            else:
                paths.append(prefix + name)

    collect('')
    return paths


def find_images(root: PathLike) -> list[str]:
    """The images at any depth under `root`, as relative POSIX paths in natural order."""
    if not os.path.isdir(root):
        raise FocusError(f'{root} is not a folder. Give the folder that holds the images.')
    paths = walk_files(root)
    return list(compress(paths, which_are_images(root, paths)))
