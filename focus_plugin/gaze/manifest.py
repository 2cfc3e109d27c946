"""What a map folder says about itself, beside its maps."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError
from ..files import PathLike, atomic_write, write_text
from ..images.finding import walk_files
from ..images.naming import fold
from .maps import map_name, map_path, map_paths, which_exist

# Format 2 has a `lineage` in place of `training_images`, and knows images by their bytes.
FORMAT = 2
MANIFEST = 'maps.json'
FIXATIONS = 'fixations.npz'
REPORT = 'report.html'
_GUIDANCE_WORDS = dict(
    gaze='recorded gaze', marks='mouse marks', boxes='boxes', polygons='polygons'
)


def manifest_text(source: str, recorded: list[str], **details: Any) -> str:
    """Say where the maps come from ('recorded', 'predicted' or 'cam'), and which are recorded."""
    return json.dumps(dict(format=FORMAT, source=source, **details, recorded=recorded), indent=1)


def write_manifest(folder: PathLike, source: str, recorded: list[str], **details: Any) -> None:
    write_text(Path(folder, MANIFEST), manifest_text(source, recorded, **details))


def read_manifest(folder: PathLike) -> dict[str, Any] | None:
    """The folder's manifest, or None for maps from another tool."""
    path = Path(folder, MANIFEST)
    if not path.is_file():
        return None
    try:
        manifest = json.loads(path.read_bytes())
        version, _, _ = manifest['format'], manifest['source'], list(manifest['recorded'])
    except (ValueError, KeyError, TypeError) as error:
        raise FocusError(f'{path} is damaged. Make the maps again in a new folder.') from error
    if version not in range(1, FORMAT + 1):
        raise FocusError(f'{path} has format {version}, not {FORMAT}. Update focus_plugin.')
    return manifest


def find_manifest(folder: PathLike) -> tuple[Path, dict[str, Any]]:
    """The map folder that `folder` is or lies in, and its manifest or an empty one."""
    path = Path(folder).expanduser().resolve()
    if manifest := read_manifest(path):
        return path, manifest
    for root in path.parents:
        with suppress(FocusError):  # another program's maps.json
            if manifest := read_manifest(root):
                return root, manifest
    return path, {}


def guidance_kinds(folder: PathLike) -> list[str] | None:
    """What the maps were made from: 'gaze', 'marks', 'boxes' or 'polygons'. None if unknown."""
    manifest = find_manifest(folder)[1]
    return manifest.get('guidance') or (['gaze'] if manifest.get('source') == 'recorded' else None)


def describe_guidance(gaze_root: PathLike) -> str:
    """The kind of guidance in words, such as 'recorded gaze' or 'maps predicted from boxes'."""
    source = find_manifest(gaze_root)[1].get('source')
    kinds = ' and '.join(_GUIDANCE_WORDS[kind] for kind in guidance_kinds(gaze_root) or ())
    if Path(gaze_root).expanduser().is_file():
        return 'one template for every image'
    if source == 'predicted':
        return f'maps predicted from {kinds}' if kinds else 'predicted maps'
    if source == 'cam':
        return 'class activation maps'
    return kinds or 'masks or maps from another tool'


def write_fixations(folder: PathLike, fixations: Mapping[str, np.ndarray]) -> None:
    """Store (x, y) fractions of the image, by the relative path of their map."""
    with atomic_write(Path(folder, FIXATIONS)) as temporary, open(temporary, 'wb') as file:
        np.savez(
            file,
            maps=np.array(list(fixations)),
            counts=[len(points) for points in fixations.values()],
            points=np.concatenate(list(fixations.values()), dtype=np.float32),
        )


def read_fixations(folder: PathLike) -> dict[str, np.ndarray]:
    """What `write_fixations` stored, or nothing for maps from another tool."""
    path = Path(folder, FIXATIONS)
    if not path.is_file():
        return {}
    try:
        with open(path, 'rb') as file, np.load(file) as stored:
            points = np.split(stored['points'], np.cumsum(stored['counts'])[:-1])
            return dict(zip(stored['maps'].tolist(), points, strict=True))
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise FocusError(f'{path} is damaged. Import the gaze again.') from error


def check_apart(out: PathLike, images: PathLike) -> None:
    """Refuse a map folder whose PNG files would pass for images, or overwrite them."""
    maps, root = Path(out).resolve(), Path(images).resolve()
    if maps.is_relative_to(root) or root.is_relative_to(maps):
        raise FocusError(
            f'{out} overlaps the image folder {images}, so maps would be taken for images. '
            'Choose an --out beside it.'
        )


def recorded_maps(folder: PathLike, images: Sequence[str], root: PathLike) -> dict[str, Path]:
    """The file of each image under `root` that has recorded gaze. Predicted maps do not count."""
    top, manifest = find_manifest(folder)
    is_mixed = manifest.get('source', 'recorded') != 'recorded'
    listed, inside = {top / name for name in manifest.get('recorded', ())}, Path(folder).resolve()
    # One listing spares asking for each image's map. The file system has the last word on case.
    present = set(map(fold, walk_files(inside))) if inside.is_dir() else set()
    likely = {i: map_path(inside, i) for i in images if fold(map_name(i)) in present}
    files = {image: file for image, file in likely.items() if file in listed or not is_mixed}
    found = list(compress(files, which_exist(files.values())))
    if not found:
        raise FocusError(
            f'{folder} has no recorded map for any image in {root}. Give the folder of images '
            'that `focus gaze import` was given, and the folder that it wrote.'
        )
    return dict(zip(found, map_paths(folder, found), strict=True))
