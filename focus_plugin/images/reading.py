"""One way in for every image format."""

import os

import cv2
import numpy as np
from xxhash import xxh3_128

from ..errors import FocusError
from ..files import PathLike, atomic_write
from . import cache
from .finding import VOLUME_SUFFIXES, is_dicom
from .intensities import volume_error
from .raster import picture_size, read_picture

# The shipped configs' `max_side`: a 224 px view at zoom 2. Digests share their cache.
WORKING_SIDE = 448


def _needs_pydicom(path: PathLike) -> bool:
    if os.fspath(path).lower().endswith(VOLUME_SUFFIXES):
        raise volume_error(path)
    try:
        return is_dicom(path)
    except OSError as error:
        raise FocusError(
            f'{path} cannot be read: {error.strerror}. Check its path and permissions.'
        ) from error


def image_size(path: PathLike) -> tuple[int, int]:
    """Height and width when upright, from the header."""
    if _needs_pydicom(path):
        from .dicom import dicom_size

        return dicom_size(path)
    return picture_size(path)


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize without aliasing, keeping a channel axis of one."""
    if pixels.shape[:2] == (height, width):
        return pixels
    shrinks = height <= pixels.shape[0] and width <= pixels.shape[1]
    method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
    resized = cv2.resize(pixels, (width, height), interpolation=method)
    return resized.reshape(height, width, *pixels.shape[2:])


def read_image(
    path: PathLike, channels: int = 3, to_float32: bool = False, max_side: int | None = None
) -> np.ndarray:
    """An upright H x W x `channels` image, BGR or grey, with levels 0-255.

    An original with a side longer than `max_side` is shrunk once, and cached.
    """
    dicom = _needs_pydicom(path)
    entry = cache.entry_for(path, (max_side, to_float32)) if max_side else None
    pixels = cache.load(entry) if entry else None
    if pixels is None:
        if dicom:
            from .dicom import read_dicom

            pixels = read_dicom(path)
        else:
            pixels = read_picture(path)
        height, width = pixels.shape[:2]
        factor = max_side / max(height, width) if max_side else 1
        if factor < 1:
            pixels = resize(pixels, max(1, round(height * factor)), max(1, round(width * factor)))
        if to_float32:
            pixels = pixels.astype(np.float32, copy=False)
        elif pixels.dtype != np.uint8:
            pixels = np.rint(pixels).astype(np.uint8)
        if entry and factor < 1:
            cache.store(entry, pixels)
    if pixels.ndim == 2:
        return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if channels == 3 else pixels[..., None]
    return pixels if channels == 3 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)[..., None]


def content_digest(path: PathLike) -> str:
    """The same for the same pixels, whatever the file's name, format or header."""
    pixels = read_image(path, channels=1, max_side=WORKING_SIDE)
    digest = xxh3_128(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def write_png(path: PathLike, pixels: np.ndarray) -> None:
    """Write grey or BGR pixels, uint8 or uint16."""
    with atomic_write(path) as temporary:
        temporary.write_bytes(cv2.imencode('.png', pixels)[1].tobytes())
