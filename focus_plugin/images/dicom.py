"""DICOM, as a viewer would show it.

pydicom's warnings and errors can quote the header, which names the patient, so
none of their text is passed on.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from ..errors import FocusError
from ..files import PathLike
from .dicom_grey import grey_intensities
from .dicom_header import square_pixel_size
from .dicom_jpeg import plugin_for
from .dicom_legacy import legacy_intensities
from .intensities import LEGACY_SCALING, check_size, stretch, volume_error
from .quiet import without_warnings


@contextmanager
def _silence() -> Iterator[None]:
    logger = logging.getLogger('pydicom')
    with without_warnings():
        level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            logger.setLevel(level)


@contextmanager
def _open(path: PathLike) -> Iterator[pydicom.Dataset]:
    try:
        with _silence():
            dicom = pydicom.dcmread(path, force=True, defer_size='64 KB')
            if not (dicom.get('Rows') and dicom.get('Columns')):
                raise FocusError(
                    f'{path} is a DICOM file with no image (a report, a plan, or a file that '
                    'is cut short). Move it out of the folder, or export it again.'
                )
            if int(dicom.get('NumberOfFrames') or 1) > 1:
                raise volume_error(path)
            check_size(path, dicom.Rows, dicom.Columns)
            yield dicom
    except FocusError:
        raise
    except Exception:
        raise FocusError(
            f'{path} is a DICOM file that cannot be decoded: it is cut short, damaged or in a '
            'rare compression. Export it again, uncompressed if need be, or remove it.'
        ) from None


def dicom_size(path: PathLike) -> tuple[int, int]:
    with _open(path) as dicom:
        return int(dicom.Rows), int(dicom.Columns)


def dicom_display_size(path: PathLike) -> tuple[int, int]:
    with _open(path) as dicom:
        return square_pixel_size(dicom)


def dicom_is_grey(path: PathLike) -> bool:
    """Whether the header rules out colour."""
    with _open(path) as dicom:
        return dicom.PhotometricInterpretation.startswith('MONOCHROME')


def _shifted_down(words: np.ndarray, dicom: pydicom.Dataset) -> np.ndarray:
    """Old files may keep their bits at the top of each word, and pydicom assumes the bottom."""
    unused = dicom.BitsAllocated - dicom.BitsStored
    if np.array_equal(words << unused >> unused, words):
        return words  # the header is wrong: the top bits are not in use
    return words << max(dicom.BitsAllocated - 1 - dicom.HighBit, 0) >> unused


def _stored_pixels(dicom: pydicom.Dataset, path: PathLike, legacy: bool = False) -> np.ndarray:
    if 'TransferSyntaxUID' not in dicom.file_meta:  # a file with no preamble
        implicit = dicom.original_encoding[0]
        dicom.file_meta.TransferSyntaxUID = (
            pydicom.uid.ImplicitVRLittleEndian if implicit else pydicom.uid.ExplicitVRLittleEndian
        )
    syntax = dicom.file_meta.TransferSyntaxUID
    plugin = plugin_for(syntax)
    if legacy:  # lossy JPEG decoders round differently, so pydicom's own choice comes first
        pixels = pixel_array(dicom)
    elif (dicom.get('HighBit') or 0) >= (dicom.get('BitsStored') or 1) and not syntax.is_compressed:
        pixels = _shifted_down(pixel_array(dicom, correct_unused_bits=False), dicom)
    else:
        pixels = pixel_array(dicom, decoding_plugin=plugin)
    if pixels.ndim != (2 if dicom.SamplesPerPixel == 1 else 3):
        raise volume_error(path)
    return pixels.astype(pixels.dtype.newbyteorder('='), copy=False)


def decode_dicom(path: PathLike) -> np.ndarray:
    """The pixels as stored."""
    with _open(path) as dicom:
        return _stored_pixels(dicom, path)


def read_dicom(path: PathLike, scaling: str) -> tuple[np.ndarray, tuple[int, int]]:
    """Grey or BGR pixels (uint8, or float32 0-255), and the size at which to show them."""
    legacy = scaling == LEGACY_SCALING
    with _open(path) as dicom:
        pixels = _stored_pixels(dicom, path, legacy)
        size = pixels.shape[:2] if legacy else square_pixel_size(dicom)
        check_size(path, *size)
        if dicom.PhotometricInterpretation == 'PALETTE COLOR':
            pixels = apply_color_lut(pixels, dicom)
        if pixels.ndim == 3:
            pixels = np.ascontiguousarray(pixels[..., 2::-1])
            return pixels if pixels.dtype == np.uint8 else stretch(pixels, path, scaling), size
        if legacy:
            with suppress(Exception):  # no model has seen a file that it cannot read
                return legacy_intensities(pixels, dicom, path), size
        return grey_intensities(pixels, dicom, path), size
