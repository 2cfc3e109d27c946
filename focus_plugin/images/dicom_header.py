"""Values from a DICOM header, in the forms that scanners really write."""

import math
from typing import Any

from pydicom import Dataset
from pydicom.multival import MultiValue

_SPACINGS = ('PixelSpacing', 'ImagerPixelSpacing', 'NominalScannedPixelSpacing', 'PixelAspectRatio')
_MOST_STRETCH = 20  # a ratio beyond this is a placeholder


def numbers(settings: Dataset, keyword: str) -> list[float]:
    """An element's values, with a decimal point or comma. Empty if it is absent or blank."""
    value: Any = settings.get(keyword)
    values = value if isinstance(value, MultiValue | list) else [value]
    texts = [str(item).strip().replace(',', '.') for item in values if item is not None]
    return [float(text) for text in texts if text]


def number(settings: Dataset, keyword: str) -> float | None:
    return next(iter(numbers(settings, keyword)), None)


def frame_settings(dicom: Dataset, sequence: str) -> Dataset:
    """Enhanced files keep their rescale, window and spacing in functional groups."""
    for groups in ('PerFrameFunctionalGroupsSequence', 'SharedFunctionalGroupsSequence'):
        if dicom.get(groups) and dicom.get(groups)[0].get(sequence):
            return dicom.get(groups)[0].get(sequence)[0]
    return dicom


def square_pixel_size(dicom: Dataset) -> tuple[int, int]:
    """Height and width once the pixels are square. One side grows, so no detail is lost."""
    height, width = int(dicom.Rows), int(dicom.Columns)
    settings = frame_settings(dicom, 'PixelMeasuresSequence')
    for keyword in _SPACINGS:
        try:
            down, across = numbers(settings, keyword)
            ratio = down / across
        except (ValueError, ZeroDivisionError):
            continue
        if 1 / _MOST_STRETCH <= ratio <= _MOST_STRETCH:
            if math.isclose(ratio, 1, rel_tol=0.01):
                break
            return round(height * max(ratio, 1)), round(width / min(ratio, 1))
    return height, width


def is_inverted(dicom: Dataset) -> bool:
    # MONOCHROME1 and INVERSE state the same fact, so together they invert once.
    return (
        dicom.PhotometricInterpretation == 'MONOCHROME1'
        or dicom.get('PresentationLUTShape') == 'INVERSE'
    )
