"""Grey DICOM files under `scaling='legacy'`, faults included.

Stored checkpoints were trained on these intensities, and their image digests are made of them.
"""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_voi

from ..files import PathLike
from .dicom_grey import apply_window, rescale
from .dicom_header import frame_settings, is_inverted
from .intensities import LEGACY_SCALING, stretch, to_intensities


def legacy_intensities(stored: np.ndarray, dicom: Dataset, path: PathLike) -> np.ndarray:
    tabled = dicom.get('ModalityLUTSequence')
    values = apply_modality_lut(stored, dicom) if tabled else rescale(stored, dicom)
    settings = frame_settings(dicom, 'FrameVOILUTSequence')
    shown: np.ndarray | None
    if settings.get('VOILUTSequence'):
        bits = settings.VOILUTSequence[0].LUTDescriptor[2]
        shown = to_intensities(apply_voi(values.astype(np.int32), settings), 0, 2**bits - 1)
    else:
        shown = apply_window(values, settings)
    if shown is None:
        padding = dicom.get('PixelPaddingValue')
        inner = values[stored != padding] if isinstance(padding, int) else values[:0]
        if values.dtype == np.uint8:
            shown = values
        elif inner.size:
            shown = to_intensities(values, inner.min(), inner.max())
        else:
            shown = stretch(values, path, LEGACY_SCALING)
    return 255 - shown if is_inverted(dicom) else shown
