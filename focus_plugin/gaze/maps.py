"""The map folder: one greyscale PNG for each image, at the image's relative path."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import FocusError
from ..files import PathLike
from ..images import display_size, image_size, strip_image_suffix, write_png
from ..images.raster import decode_raster
from ..parallel import thread_map
from .map_encodings import map_values

_KNEE = re.compile(r'knee|(?<![a-z])oai(?![a-z])', re.IGNORECASE)


def no_maps_fix(images: PathLike = '') -> str:
    """How to get maps for an image, or a folder of images, that has none."""
    fix = (
        'Make maps from gaze, boxes or outlines with `focus gaze import`, or from a classifier '
        'with `focus cam`. A folder of lesion masks works as it is.'
    )
    if _KNEE.search(os.fspath(images)):
        fix += ' For knees, run `focus gaze template knee --out FILE` and pass `--gaze-root FILE`.'
    return fix


def missing_map_fix(images_root: PathLike, gaze_root: PathLike) -> str:
    """How to go on when only some images have a map."""
    images, recorded = (shlex.quote(os.fspath(folder)) for folder in (images_root, gaze_root))
    both = f'--images {images} --recorded {recorded}'
    return (
        f'Predict the missing maps with `focus gaze fit {both} --out predictor.pth && focus gaze '
        f'predict predictor.pth {both} --out all_maps`, and pass `--gaze-root all_maps`. To leave '
        'those images unguided, add `--cfg-options LoadGazeMap.allow_missing=True`.'
    )


def map_name(image: str) -> str:
    return strip_image_suffix(image) + '.png'


def map_path(root: PathLike, image: str) -> Path:
    """The map of the image at the relative path `image`."""
    return Path(root, map_name(image))


def map_paths(root: PathLike, images: Iterable[str]) -> list[Path]:
    """The maps of many images, no two of which may share one."""
    owners: dict[Path, str] = {}
    paths = []
    for image in images:
        path = map_path(root, image)
        if owners.setdefault(path, image) != image:
            raise FocusError(
                f'{owners[path]} and {image} would share the map {path}. Rename one of them.'
            )
        paths.append(path)
    return paths


def which_exist(map_files: Iterable[Path]) -> list[bool]:
    return thread_map(Path.is_file, list(map_files), 'Finding maps')


def same_aspect(map_size: tuple[int, ...], image_size: tuple[int, ...]) -> bool:
    """Whether the map is the image's shape, but for rounding to whole pixels."""
    (map_height, map_width), (height, width) = map_size[:2], image_size[:2]
    rounding = 1 / min(map_height, map_width, height, width)
    return abs(np.log(map_height * width / (map_width * height))) <= 0.01 + rounding


def covers(map_size: tuple[int, ...], image: PathLike) -> bool:
    """Whether a map has the shape of the image's file, as stored or as shown with square pixels."""
    return any(same_aspect(map_size, size(image)) for size in (image_size, display_size))


def aspect_problem(map_file: object, map_size: tuple, image: object, size: tuple) -> str:
    return (
        f'The map {map_file} is {map_size[1]} x {map_size[0]}, which is not the aspect ratio of '
        f'{image} ({size[1]} x {size[0]}). A map must cover its whole image, and nothing else.'
    )


def _peak_at_one(heat: np.ndarray) -> np.ndarray:
    heat = heat.astype(np.float32) if heat.dtype.kind in 'ub' else np.maximum(heat, 0, dtype='f4')
    peak = heat.max()
    return np.divide(heat, peak, out=heat) if peak > 0 else heat


def read_map(
    path: PathLike, image: PathLike | None = None, loaded_size: tuple[int, ...] | None = None
) -> np.ndarray:
    """A map, a heat map in colour or a mask, as float32 with its peak at 1, or all zero.

    Args:
        path: The map's file.
        image: The file of the image whose shape the map must have.
        loaded_size: That image's size as it was loaded, if it is in memory.
    """
    heat = map_values(decode_raster(path), path)
    if image is not None and not same_aspect(heat.shape, size := loaded_size or image_size(image)):
        # They may still be the two shapes of an image whose pixels are not square.
        both_fit = os.path.isfile(image) and covers(size, image) and covers(heat.shape, image)
        if not both_fit:
            raise FocusError(aspect_problem(path, heat.shape, image, size))
    return _peak_at_one(heat)


def require_guidance(map_files: Iterable[PathLike]) -> None:
    """Refuse maps that are all empty, with which a guided run would be unguided unnoticed."""
    empty = []
    for file in filter(os.path.isfile, dict.fromkeys(map_files)):
        if read_map(file).any():
            return
        empty.append(os.path.abspath(file))
    if empty:
        raise FocusError(
            f'Every map at {os.path.commonpath(empty)} is empty, so nothing would be guided. '
            'A map is white where the lesion is. Make the maps again.'
        )


def write_map(path: PathLike, heat: np.ndarray) -> None:
    """Write an 8-bit map with its peak at white."""
    if not np.isfinite(heat).all():
        raise FocusError(f'The map for {path} holds NaN or infinite values, so it is not written.')
    write_png(path, np.rint(_peak_at_one(heat) * 255).astype(np.uint8))
