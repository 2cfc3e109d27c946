"""DICOM, as a viewer would show it.

pydicom's warnings and errors can quote the header, which names the patient, so
none of their text is passed on.
"""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pydicom
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi

from ..errors import FocusError
from ..files import PathLike
from .intensities import check_size, stretch, to_levels, volume_error


@contextmanager
def _open(path: PathLike) -> Iterator[pydicom.Dataset]:
    logger = logging.getLogger('pydicom')
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action='ignore'):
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
    finally:
        logger.setLevel(level)


def dicom_size(path: PathLike) -> tuple[int, int]:
    with _open(path) as dicom:
        return int(dicom.Rows), int(dicom.Columns)


def _first(value: Any) -> float:
    return float(value[0] if isinstance(value, MultiValue) else value)


def _frame_settings(dicom: pydicom.Dataset, sequence: str) -> pydicom.Dataset:
    """Enhanced files keep their rescale and window in functional groups."""
    for groups in ('PerFrameFunctionalGroupsSequence', 'SharedFunctionalGroupsSequence'):
        if dicom.get(groups) and dicom.get(groups)[0].get(sequence):
            return dicom.get(groups)[0].get(sequence)[0]
    return dicom


def _rescale(stored: np.ndarray, dicom: pydicom.Dataset) -> np.ndarray:
    if dicom.get('ModalityLUTSequence'):
        return apply_modality_lut(stored, dicom)
    settings = _frame_settings(dicom, 'PixelValueTransformationSequence')
    slope = _first(settings.get('RescaleSlope') or 1)
    intercept = _first(settings.get('RescaleIntercept') or 0)
    if (slope, intercept) == (1, 0):
        return stored
    return stored.astype(np.float32) * slope + intercept


def _window(values: np.ndarray, settings: pydicom.Dataset) -> np.ndarray | None:
    if settings.get('VOILUTSequence'):
        bits = settings.VOILUTSequence[0].LUTDescriptor[2]
        return to_levels(apply_voi(values.astype(np.int32), settings), 0, 2**bits - 1)
    if settings.get('WindowCenter') is None or settings.get('WindowWidth') is None:
        return None
    centre, width = _first(settings.WindowCenter), _first(settings.WindowWidth)
    if width <= 0:
        return None
    function = settings.get('VOILUTFunction')
    if function == 'SIGMOID':
        return (255 / (1 + np.exp(-4 * (values - centre) / width))).astype(np.float32)
    if function != 'LINEAR_EXACT':  # PS3.3 C.11.2.1.2.1
        centre, width = centre - 0.5, max(width - 1, 1e-3)
    return to_levels(values, centre - width / 2, centre + width / 2)


def _grey(stored: np.ndarray, dicom: pydicom.Dataset, path: PathLike) -> np.ndarray:
    values = _rescale(stored, dicom)
    levels = _window(values, _frame_settings(dicom, 'FrameVOILUTSequence'))
    if levels is None and values.dtype == np.uint8:
        levels = values
    elif levels is None:
        padding = dicom.get('PixelPaddingValue')
        shown = values[stored != padding] if isinstance(padding, int) else values[:0]
        levels = (
            to_levels(values, shown.min(), shown.max()) if shown.size else stretch(values, path)
        )
    # MONOCHROME1 and INVERSE state the same fact, so together they invert once.
    inverted = (
        dicom.PhotometricInterpretation == 'MONOCHROME1'
        or dicom.get('PresentationLUTShape') == 'INVERSE'
    )
    return 255 - levels if inverted else levels


def read_dicom(path: PathLike) -> np.ndarray:
    """Grey or BGR: uint8, or float32 0-255."""
    with _open(path) as dicom:
        if 'TransferSyntaxUID' not in dicom.file_meta:  # a file with no preamble
            implicit = dicom.original_encoding[0]
            dicom.file_meta.TransferSyntaxUID = (
                pydicom.uid.ImplicitVRLittleEndian
                if implicit
                else pydicom.uid.ExplicitVRLittleEndian
            )
        pixels = dicom.pixel_array
        if pixels.ndim != (2 if dicom.SamplesPerPixel == 1 else 3):
            raise volume_error(path)
        if dicom.PhotometricInterpretation == 'PALETTE COLOR':
            pixels = apply_color_lut(pixels, dicom)
        if pixels.ndim == 2:
            return _grey(pixels, dicom, path)
        pixels = np.ascontiguousarray(pixels[..., 2::-1])
        return pixels if pixels.dtype == np.uint8 else stretch(pixels, path)
