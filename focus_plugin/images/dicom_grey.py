"""From a grey DICOM file's stored values to intensities (DICOM PS3.3, C.11.1 and C.11.2)."""

from typing import NamedTuple

import numpy as np
from pydicom import Dataset

from ..files import PathLike
from .dicom_header import frame_settings, is_inverted, number, numbers
from .intensities import check_finite, robust_range, to_intensities

_NARROW_WINDOW = 10


class _Table(NamedTuple):
    """A modality or VOI look-up table."""

    entries: np.ndarray
    first: int  # as an unsigned 16-bit number
    bits: int

    def apply(self, values: np.ndarray, signed: bool) -> np.ndarray:
        """Look values up. `signed` says that they can be negative, and then so can `first`."""
        # A writer may give the first value the wrong VR, and implicit files give it none.
        negative = self.first >= 2**15 and (signed or self.first + len(self.entries) > 2**16)
        indices = np.floor(values.astype(np.float32)) - (self.first - 2**16 * negative)
        return self.entries[np.clip(indices, 0, len(self.entries) - 1).astype(np.uint16)]

    @property
    def white(self) -> int:
        """The entry that means white. Scanners declare more bits than they use, or fewer."""
        top = int(self.entries.max())
        used = max(top.bit_length(), min(self.bits, 8))
        only_dim = used == self.bits - 1 and top < 0.95 * 2**used
        return 2 ** (self.bits if only_dim else used) - 1


def _table(dicom: Dataset, settings: Dataset, keyword: str) -> _Table | None:
    """The sequence's first table that is not empty."""
    for item in settings.get(keyword) or ():
        descriptor, data = item.get('LUTDescriptor'), item.get('LUTData')
        if not descriptor or data is None:
            continue
        word = '<u2' if dicom.file_meta.TransferSyntaxUID.is_little_endian else '>u2'
        descriptor, entries = (
            np.frombuffer(value, word) if isinstance(value, bytes) else np.atleast_1d(value)
            for value in (descriptor, data)
        )
        count, first, bits = (int(value) % 2**16 for value in descriptor)
        count = count or 2**16
        entries = entries.astype('<u2')
        if count > 1 and len(entries) == (count + 1) // 2:  # two 8-bit entries in each word
            entries = entries.view(np.uint8)
        if len(entries):
            return _Table(entries[:count], first, bits)
    return None


def _slope_and_intercept(dicom: Dataset) -> tuple[float, float]:
    settings = frame_settings(dicom, 'PixelValueTransformationSequence')
    return number(settings, 'RescaleSlope') or 1, number(settings, 'RescaleIntercept') or 0


def rescale(stored: np.ndarray, dicom: Dataset) -> np.ndarray:
    slope, intercept = _slope_and_intercept(dicom)
    return stored if (slope, intercept) == (1, 0) else stored.astype(np.float32) * slope + intercept


def _modality_values(stored: np.ndarray, dicom: Dataset) -> tuple[np.ndarray, bool]:
    """The values in the modality's units, and whether they can be negative."""
    signed = stored.dtype.kind != 'u'
    if table := _table(dicom, dicom, 'ModalityLUTSequence'):
        return table.apply(stored, signed), False
    return rescale(stored, dicom), signed or min(_slope_and_intercept(dicom)) < 0


def apply_window(values: np.ndarray, settings: Dataset, exact: bool = False) -> np.ndarray | None:
    """The first window, if there is one. `exact` leaves out LINEAR's half-unit offsets."""
    centre, width = number(settings, 'WindowCenter'), number(settings, 'WindowWidth')
    if centre is None or width is None or not width > 0:
        return None
    function = settings.get('VOILUTFunction')
    if function == 'SIGMOID':
        return (255 / (1 + np.exp(-4 * (values - centre) / width))).astype(np.float32)
    if function != 'LINEAR_EXACT' and not exact:
        centre, width = centre - 0.5, max(width - 1, 1e-3)
    return to_intensities(values, centre - width / 2, centre + width / 2)


def _loses_the_image(shown: np.ndarray, values: np.ndarray) -> bool:
    """Whether at most black, white and one grey remain of an image that has far more."""
    for step in (8, 1):  # a sample settles it for nearly every image
        remaining = np.count_nonzero(np.bincount(np.rint(shown[::step, ::step]).astype(int).flat))
        if remaining > 3:
            return False
    return len(np.unique(values)) > (16 if remaining > 1 else 1)


def _as_header_shows(
    stored: np.ndarray, values: np.ndarray, signed: bool, dicom: Dataset
) -> np.ndarray | None:
    """Through the VOI table or else the window; None if neither shows the image."""
    settings = frame_settings(dicom, 'FrameVOILUTSequence')
    if table := _table(dicom, settings, 'VOILUTSequence'):
        shown = to_intensities(table.apply(values, signed), 0, table.white)
        if not _loses_the_image(shown, values):
            return shown
    # LINEAR assumes whole numbers: it makes a threshold of a window from 0.0 to 1.0.
    narrow = (number(settings, 'WindowWidth') or np.inf) < _NARROW_WINDOW
    exact = stored.dtype.kind == 'f' or (narrow and bool((values % 1).any()))
    windowed = apply_window(values, settings, exact)
    return None if windowed is None or _loses_the_image(windowed, values) else windowed


def _padding(stored: np.ndarray, dicom: Dataset) -> np.ndarray | None:
    """Which pixels only fill the frame around the image, if the header says so."""
    prefix = {'f4': 'Float', 'f8': 'DoubleFloat'}.get(stored.dtype.str[1:], '')
    limits = numbers(dicom, f'{prefix}PixelPaddingValue')
    if not limits:
        return None
    limits += numbers(dicom, f'{prefix}PixelPaddingRangeLimit')
    if stored.dtype.itemsize == 2:  # -2000 is often written as 63536
        limits = np.array(limits).astype(int).astype(stored.dtype).tolist()
    within = (stored >= min(limits)) & (stored <= max(limits))
    padding = np.isnan(stored) if np.isnan(limits).any() else within
    return None if padding.all() else padding


def _stretched(values: np.ndarray, padding: np.ndarray | None, black: int) -> np.ndarray:
    if padding is None:
        return to_intensities(values, *robust_range(values))
    inner = values[~padding]
    typical = np.median(inner[:: len(inner) // 1000 + 1]).astype(values.dtype)
    low, high = robust_range(np.where(padding, typical, values))
    shown = to_intensities(values, low, high)
    shown[padding & ((values < low) | (values > high))] = black
    return shown


def grey_intensities(stored: np.ndarray, dicom: Dataset, path: PathLike) -> np.ndarray:
    """What a viewer shows: uint8, or float32 0-255."""
    padding, inverted = _padding(stored, dicom), is_inverted(dicom)
    if padding is not None and stored.dtype.kind == 'f':  # it may be NaN
        stored = np.where(padding, stored[~padding].min(), stored)
    check_finite(stored, path)
    values, signed = _modality_values(stored, dicom)
    shown = _as_header_shows(stored, values, signed, dicom)
    if shown is None and values.dtype == np.uint8:
        bits = int(dicom.BitsStored) if values is stored else 8
        shown = values if bits >= 8 else to_intensities(values, 0, 2**bits - 1)
    elif shown is None:
        shown = _stretched(values, padding, black=255 * inverted)
    return 255 - shown if inverted else shown
