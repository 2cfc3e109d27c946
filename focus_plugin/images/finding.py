"""Which files are images."""

import os
import re
from collections.abc import Iterable, Iterator

from ..errors import FocusError
from ..files import PathLike

DICOM_SUFFIXES = ('.dcm', '.dicom', '.dic', '.ima')
PICTURE_SUFFIXES = (
    *('.png', '.jpg', '.jpeg', '.jpe', '.jfif', '.tif', '.tiff', '.bmp'),
    *('.webp', '.gif', '.jp2', '.pgm', '.ppm'),
)
# Listed with the images, so that they are refused by name and not passed over.
VOLUME_SUFFIXES = ('.nii', '.nii.gz', '.mha', '.mhd', '.nrrd')
IMAGE_SUFFIXES = DICOM_SUFFIXES + PICTURE_SUFFIXES + VOLUME_SUFFIXES

_NOT_DATA = ('.', '__MACOSX', '__pycache__', '@eaDir', '$RECYCLE.BIN')


def strip_image_suffix(name: str) -> str:
    """Drop a known suffix only: the last number of a DICOM UID is not one."""
    return name.rpartition('.')[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def natural_key(name: str) -> tuple[list[int | str], str]:
    """Sort `10` after `2`, in any letter case."""
    parts = re.split(r'(\d+)', name.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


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


def is_image(entry: os.DirEntry[str]) -> bool:
    name = entry.name.lower()
    if name.endswith(IMAGE_SUFFIXES):
        return True
    return name != 'dicomdir' and entry.is_file() and is_dicom(entry.path)


def _walk(
    folder: str, prefix: str, real: tuple[str, ...]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """`real` holds the folder and those above it, with links resolved."""
    entries = [entry for entry in os.scandir(folder) if not is_hidden(entry.name)]
    if len(entries) > 1:
        entries.sort(key=lambda entry: natural_key(entry.name))
    for entry in entries:
        if not entry.is_dir():
            yield prefix + entry.name, entry
            continue
        target = os.path.realpath(entry) if entry.is_symlink() else real[-1] + os.sep + entry.name
        if target not in real:  # not a link back to a folder above
            yield from _walk(entry.path, f'{prefix}{entry.name}/', (*real, target))


def walk_files(root: PathLike) -> dict[str, os.DirEntry[str]]:
    """Every visible file at any depth, by its relative POSIX path, in natural order."""
    return dict(_walk(os.fspath(root), '', (os.path.realpath(root),)))


def find_images(root: PathLike) -> list[str]:
    """The images at any depth under `root`, as relative POSIX paths in natural order."""
    if not os.path.isdir(root):
        raise FocusError(f'{root} is not a folder. Give the folder that holds the images.')
    return [path for path, entry in walk_files(root).items() if is_image(entry)]
