"""PNG, JPEG, TIFF, BMP and their kin."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import FocusError
from ..files import PathLike
from .intensities import MAX_PIXELS, check_size, stretch, volume_error

_WHITE_IS_ZERO = 0


@contextmanager
def open_picture(path: PathLike) -> Iterator[Image.Image]:
    """Open the header, and turn a decoder's failure inside the block into a message."""
    with open(path, 'rb') as file, warnings.catch_warnings(action='ignore'):
        try:
            with Image.open(file) as image:
                check_size(path, image.height, image.width)
                # A camera's MPO is a JPEG with a preview attached.
                if image.format != 'MPO' and getattr(image, 'n_frames', 1) > 1:
                    raise volume_error(path)
                yield image
        except FocusError:
            raise
        except Image.DecompressionBombError as error:
            raise FocusError(
                f'{path} is past the limit of {MAX_PIXELS // 10**6} million pixels. '
                'Shrink it or cut it into tiles.'
            ) from error
        except Exception as error:  # decoders raise nearly every built-in error on a bad file
            raise FocusError(
                f'{path} is empty, cut short or not an image. Copy it again, or remove it.'
            ) from error


def picture_size(path: PathLike) -> tuple[int, int]:
    with open_picture(path) as image:
        # The base method reads the header only; PNG's own would decode the pixels.
        exif = Image.Image.getexif(image)
        height, width = image.height, image.width
        if image.format == 'TIFF':  # some Pillow versions have turned this size already
            height, width = exif[ExifTags.Base.ImageLength], exif[ExifTags.Base.ImageWidth]
        turned = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return (width, height) if turned else (height, width)


def picture_pixels(image: Image.Image, path: PathLike) -> np.ndarray:
    """Upright grey or BGR pixels, as deep as the file holds them, without alpha."""
    if image.mode in ('RGB', 'RGBA') and ';16' in str(getattr(image, 'tile', [])[:1]):
        # Pillow would cut 16-bit colour down to its high byte.
        flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR
        return np.ascontiguousarray(cv2.imdecode(np.fromfile(path, np.uint8), flags)[..., :3])
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(('I', 'F')) or image.mode == 'L':
        return np.array(image)
    if image.mode in ('1', 'LA'):
        return np.array(image.convert('L'))
    return cv2.cvtColor(np.asarray(image.convert('RGB')), cv2.COLOR_RGB2BGR)


def read_picture(path: PathLike) -> np.ndarray:
    """Grey or BGR: uint8 as stored, or float32 0-255 from a deeper file."""
    with open_picture(path) as image:
        shade = getattr(image, 'tag_v2', {}).get(ExifTags.Base.PhotometricInterpretation)
        pixels = picture_pixels(image, path)
    if pixels.dtype == np.uint8:
        return pixels
    levels = stretch(pixels, path)
    return 255 - levels if shade == _WHITE_IS_ZERO else levels  # Pillow inverts 8 bits only
