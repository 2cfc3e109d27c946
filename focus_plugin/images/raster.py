"""PNG, JPEG, TIFF, BMP and the other formats that are not DICOM."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from ..errors import FocusError
from ..files import PathLike
from .intensities import LEGACY_SCALING, MAX_PIXELS, check_size, stretch, volume_error
from .quiet import without_warnings

if TYPE_CHECKING:
    from tifffile import TiffPage

_TIFF_STARTS = (b'II*\0', b'MM\0*', b'II+\0', b'MM\0+')
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)  # a TIFF's photometric interpretation
_TRANSPOSED = (5, 6, 7, 8)  # orientations


class Raster(NamedTuple):
    """A file's pixels as stored, but upright."""

    pixels: np.ndarray  # grey or BGR, at the file's bit depth
    alpha: np.ndarray | None = None
    palette_indices: np.ndarray | None = None
    white_is_zero: bool = False


def _main_page(file: BinaryIO, path: PathLike) -> 'TiffPage':
    """A TIFF's largest page, if every other one is a preview of it."""
    from tifffile import TiffFile

    tiff = TiffFile(file)
    main = max(tiff.pages, key=lambda page: page.shape and page.size).aspage()
    check_size(path, main.imagelength, main.imagewidth)
    for page in (frame.aspage() for frame in tiff.pages if frame.index != main.index):
        factor = page.imagewidth / main.imagewidth
        shrunk = factor < 1 and abs(page.imagelength - factor * main.imagelength) <= 2
        if not (page.is_reduced or page.is_mask or shrunk):
            raise volume_error(path)
    if main.imagedepth > 1 or main.samplesperpixel > 4:
        raise volume_error(path)
    return main


@contextmanager
def _open(path: PathLike) -> Iterator['Image.Image | TiffPage']:
    """Open the header, and turn a decoder's failure inside the block into a message."""
    with open(path, 'rb') as file, without_warnings():
        try:
            page = _main_page(file, path) if file.peek(4).startswith(_TIFF_STARTS) else None
            # Pillow knows more colour models, and tifffile more number formats.
            if page is not None and page.dtype not in (np.uint8, bool) and page.photometric <= _RGB:
                yield page
                return
            with Image.open(file) as image:
                if page is not None:
                    image.seek(page.index)
                # A camera's MPO is a JPEG with a preview attached.
                elif image.format != 'MPO' and getattr(image, 'n_frames', 1) > 1:
                    raise volume_error(path)
                check_size(path, image.height, image.width)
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


def raster_size(path: PathLike) -> tuple[int, int]:
    with _open(path) as image:
        if isinstance(image, Image.Image):
            # The base method reads the header only; PNG's own would decode the pixels.
            exif = Image.Image.getexif(image)
            height, width = image.height, image.width
            if image.format == 'TIFF':  # some Pillow versions have rotated this size already
                height, width = exif[ExifTags.Base.ImageLength], exif[ExifTags.Base.ImageWidth]
            orientation = exif.get(ExifTags.Base.Orientation)
        else:
            height, width = image.imagelength, image.imagewidth
            orientation = image.tags.valueof('Orientation')
    return (width, height) if orientation in _TRANSPOSED else (height, width)


def raster_is_grey(path: PathLike) -> bool:
    """Whether the header rules out colour."""
    with _open(path) as image:
        if isinstance(image, Image.Image):
            return Image.getmodebase(image.mode) == 'L'
        return image.samplesperpixel < 3


def _from_samples(samples: np.ndarray, white_is_zero: bool = False) -> Raster:
    """From H x W x C: grey or RGB, either of which may be followed by alpha."""
    count = samples.shape[2]
    pixels = np.ascontiguousarray(samples[..., 0] if count < 3 else samples[..., 2::-1])
    pixels = pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels
    return Raster(pixels, samples[..., -1] if count in (2, 4) else None, None, white_is_zero)


def _from_tiff(page: 'TiffPage') -> Raster:
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.concatenate(list(planes), axis=-1)
    orientation = page.tags.valueof('Orientation')
    if orientation in _TRANSPOSED:
        samples = samples.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    return _from_samples(samples, page.photometric == _WHITE_IS_ZERO)


def _high_bit_depth_colour(image: Image.Image, path: PathLike, legacy: bool) -> np.ndarray | None:
    """BGR pixels of a file that Pillow would cut down to 8 bits; None for any other file."""
    if image.mode not in ('RGB', 'RGBA'):
        return None
    decoding = str(getattr(image, 'tile', [])[:1])
    if ';16' not in decoding and (legacy or image.format not in ('JPEG2000', 'PPM')):
        return None
    encoded = np.fromfile(path, np.uint8)
    if image.format == 'JPEG2000':
        from imagecodecs import jpeg2k_decode

        pixels = jpeg2k_decode(encoded.tobytes())[..., 2::-1]
    else:
        pixels = cv2.imdecode(encoded, cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)[..., :3]
    return None if pixels.dtype == np.uint8 else np.ascontiguousarray(pixels)


def _from_pillow(image: Image.Image, path: PathLike, legacy: bool) -> Raster:
    pixels = _high_bit_depth_colour(image, path, legacy)
    if pixels is not None and not image.has_transparency_data:
        return Raster(pixels)
    ImageOps.exif_transpose(image, in_place=True)
    alpha = None
    if image.has_transparency_data:
        alpha = np.asarray(image.convert('RGBA').getchannel('A'))
    if pixels is not None:
        return Raster(pixels, alpha)
    if image.mode.startswith(('I', 'F')) or image.mode == 'L':
        return Raster(np.array(image), alpha)
    if image.mode in ('1', 'LA'):
        return Raster(np.array(image.convert('L')), alpha)
    rgb = image if image.mode == 'RGB' else image.convert('RGB')
    pixels = cv2.cvtColor(np.asarray(rgb), cv2.COLOR_RGB2BGR)
    return Raster(pixels, alpha, np.asarray(image) if image.mode == 'P' else None)


def decode_raster(path: PathLike, legacy: bool = False) -> Raster:
    with _open(path) as image:
        if isinstance(image, Image.Image):
            return _from_pillow(image, path, legacy)
        return _from_tiff(image)


def read_raster(path: PathLike, scaling: str) -> np.ndarray:
    """Grey or BGR: uint8 as stored, or float32 0-255 from a file of high bit depth."""
    legacy = scaling == LEGACY_SCALING
    raster = decode_raster(path, legacy)
    if raster.pixels.dtype == np.uint8 or (legacy and raster.pixels.dtype == np.int8):
        return raster.pixels.view(np.uint8)
    intensities = stretch(raster.pixels, path, scaling)
    return 255 - intensities if raster.white_is_zero else intensities
