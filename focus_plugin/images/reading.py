"""One way in for every image format."""

import os
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeVar

import cv2
import numpy as np

from ..errors import FocusError
from ..files import PathLike, atomic_write
from . import cache as disk_cache
from .finding import VOLUME_SUFFIXES, is_dicom
from .intensities import DEFAULT_SCALING, LEGACY_SCALING, volume_error
from .raster import decode_raster, raster_is_grey, raster_size, read_raster

Seen = TypeVar('Seen')

# The shipped configs' `max_side`: a 224 px view at zoom 2. Digests are made at this size too.
WORKING_SIDE = 448
_DECODING_VERSION = 1  # raise it when a file's pixels come out differently, to renew the cache
_COLOUR_NOISE = 3  # lossy compression can part the channels of a grey image by this much
_FEWEST_COLOURED = 1e-4  # a fraction of the pixels


def _first_look(look: Callable[[PathLike], Seen], path: PathLike) -> Seen:
    if os.fspath(path).lower().endswith(VOLUME_SUFFIXES):
        raise volume_error(path)
    try:
        return look(path)
    except OSError as error:
        raise FocusError(
            f'{path} cannot be read: {error.strerror}. Check its path and permissions.'
        ) from error


def _needs_pydicom(path: PathLike) -> bool:
    return _first_look(is_dicom, path)


def _dicom() -> ModuleType:
    from . import dicom  # pydicom is slow to import

    return dicom


def image_size(path: PathLike) -> tuple[int, int]:
    """Height and width of the stored pixels when upright, from the header."""
    return _dicom().dicom_size(path) if _needs_pydicom(path) else raster_size(path)


def display_size(path: PathLike) -> tuple[int, int]:
    """Height and width as a viewer shows the image and `read_image` gives it: square pixels."""
    return _dicom().dicom_display_size(path) if _needs_pydicom(path) else raster_size(path)


def stored_pixels(path: PathLike) -> np.ndarray:
    """The file's values before any scaling, with alpha as a last channel if there is one."""
    if _needs_pydicom(path):
        return _dicom().decode_dicom(path)
    raster = decode_raster(path)
    return raster.pixels if raster.alpha is None else np.dstack([raster.pixels, raster.alpha])


def is_blank(pixels: np.ndarray) -> bool:
    """Whether every pixel has the same colour."""
    return bool((pixels[0] == pixels[0, 0]).all() and (pixels == pixels[0]).all())


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize without aliasing, keeping a channel axis of one."""
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = height <= pixels.shape[0] and width <= pixels.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    resized = cv2.resize(pixels, (width, height), interpolation=method)
    return resized.reshape(height, width, *pixels.shape[2:])


def _decode(
    path: PathLike, to_float32: bool, max_side: int | None, scaling: str
) -> tuple[np.ndarray, bool]:
    """Grey or BGR pixels, and whether `max_side` shrank them."""
    if _needs_pydicom(path):
        pixels, size = _dicom().read_dicom(path, scaling)
    else:
        pixels = read_raster(path, scaling)
        size = pixels.shape[:2]
    factor = min(max_side / max(size), 1) if max_side else 1
    height, width = (max(1, round(side * factor)) for side in size)
    # If one side grows, the other must still shrink without aliasing.
    pixels = resize(pixels, min(height, pixels.shape[0]), min(width, pixels.shape[1]))
    pixels = resize(pixels, height, width)
    if to_float32:
        pixels = pixels.astype(np.float32, copy=False)
    elif pixels.dtype != np.uint8:
        pixels = np.rint(pixels).astype(np.uint8)
    return pixels, factor < 1


def _with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    if pixels.ndim == 2:
        return pixels[..., None] if channels == 1 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)[..., None] if channels == 1 else pixels


def read_image(
    path: PathLike,
    channels: int = 3,
    to_float32: bool = False,
    max_side: int | None = None,
    scaling: str = DEFAULT_SCALING,
    cache: bool = True,
    often: bool = False,
) -> np.ndarray:
    """An upright H x W x `channels` image, BGR or grey, with intensities from 0 to 255.

    An original with a side longer than `max_side` is shrunk, and then cached unless `cache` is
    False. One that is read `often` is cached at any size. The other arguments are those of
    `LoadMedicalImage`.
    """
    settings = to_float32, max_side, scaling
    if not (max_side and cache):
        return _with_channels(_decode(path, *settings)[0], channels)
    key = ('image', _DECODING_VERSION, _first_look(disk_cache.file_key, path), settings)
    if (pixels := disk_cache.load(key)) is None:
        pixels, shrunk = _decode(path, *settings)
        if shrunk:
            disk_cache.store(key, pixels)
        elif often:
            disk_cache.store_if_possible(key, pixels)
    return _with_channels(pixels, channels)


def reference_pixels(path: PathLike) -> np.ndarray:
    """The grey or BGR uint8 pixels that identify an image.

    Stored checkpoints hold digests of them, so they stay the same when the default scaling changes.
    """
    pixels, _ = _decode(path, False, WORKING_SIDE, LEGACY_SCALING)
    # All images that come out blank would count as copies of one another.
    return _decode(path, False, WORKING_SIDE, DEFAULT_SCALING)[0] if is_blank(pixels) else pixels


def has_colour(path: PathLike) -> bool:
    """Whether the image has colour. A grey image that was saved as RGB has none."""
    if _dicom().dicom_is_grey(path) if _needs_pydicom(path) else raster_is_grey(path):
        return False
    blue, green, red = cv2.split(read_image(path))
    spread = cv2.max(cv2.absdiff(blue, green), cv2.absdiff(red, green))
    return np.count_nonzero(spread > _COLOUR_NOISE) > _FEWEST_COLOURED * spread.size


def any_colour(paths: Sequence[PathLike], most: int = 200) -> bool:
    """Whether there is colour in any of up to `most` images, spread evenly over `paths`."""
    return any(map(has_colour, paths[:: (len(paths) - 1) // most + 1 or 1]))


def write_png(path: PathLike, pixels: np.ndarray) -> None:
    """Write grey or BGR pixels, uint8 or uint16."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(cv2.imencode('.png', pixels)[1].tobytes())
