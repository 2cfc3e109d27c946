"""The map folder: one greyscale PNG for each image, at the image's relative path."""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from ..errors import FocusError
from ..files import PathLike
from ..images import strip_image_suffix, write_png
from ..images.raster import open_picture, picture_pixels

NO_GAZE_FIX = (
    'Make maps with `focus gaze import`, `focus gaze predict` or `focus cam`. With no eye '
    'tracker, run `focus gaze template knee --out FILE` and pass `--gaze-root FILE`.'
)


def map_path(root: PathLike, image: str) -> Path:
    """The map of the image at the relative path `image`."""
    return Path(root, strip_image_suffix(image) + '.png')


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


def same_aspect(map_size: tuple[int, ...], image_size: tuple[int, ...]) -> bool:
    """Whether the map is the image's shape, but for rounding to whole pixels."""
    (map_height, map_width), (height, width) = map_size[:2], image_size[:2]
    rounding = 1 / min(map_height, map_width, height, width)
    return abs(np.log(map_height * width / (map_width * height))) <= 0.01 + rounding


def _peak_at_one(heat: np.ndarray) -> np.ndarray:
    heat = np.maximum(heat, 0, dtype=np.float32)
    peak = heat.max()
    return np.divide(heat, peak, out=heat) if peak > 0 else heat


def read_map(path: PathLike) -> np.ndarray:
    """Float32 with the peak at 1, or all zero. In a painted map, transparent is zero."""
    with open_picture(path) as image:
        heat = picture_pixels(image, path)
        if heat.ndim == 3:
            heat = cv2.cvtColor(heat, cv2.COLOR_BGR2GRAY)
        if image.has_transparency_data:
            alpha = np.asarray(ImageOps.exif_transpose(image).convert('RGBA'))[..., 3]
            heat = np.multiply(heat, alpha, dtype=np.float32)
            if not heat.any() and not alpha.all():  # black paint on a clear layer
                heat = alpha
    if heat.dtype.kind == 'f' and not np.isfinite(heat).all():
        raise FocusError(f'{path} holds NaN or infinite values. Make the map again.')
    return _peak_at_one(heat)


def write_map(path: PathLike, heat: np.ndarray) -> None:
    """Write an 8-bit map with its peak at white."""
    if not np.isfinite(heat).all():
        raise FocusError(f'The map for {path} holds NaN or infinite values, so it is not written.')
    write_png(path, np.rint(_peak_at_one(heat) * 255).astype(np.uint8))
