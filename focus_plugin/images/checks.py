"""Whether a loader would lose what an image file holds."""

from typing import Any

import numpy as np

from ..errors import FocusError
from ..files import PathLike
from .finding import is_dicom
from .reading import is_blank, read_image, stored_pixels

Problem = tuple[str, str]  # a message, and the kind under which like ones are counted

READING_SETTINGS = ('channels', 'to_float32', 'max_side', 'scaling')
_USE_OURS = "Replace it in the config with `dict(type='LoadMedicalImage')`."
_CRUSHED_BELOW = 2**14  # the high byte of smaller values has 64 intensities or fewer


def _blank_problem(path: PathLike) -> Problem:
    return (
        f'{path} comes out blank, although its stored pixels vary. Its content may be in the '
        "alpha channel, or lost to `channels=1` or `scaling='legacy'`. Save it again or remove it.",
        'blank',
    )


def _upstream_problem(path: PathLike, loader: dict[str, Any]) -> Problem | None:
    stored = stored_pixels(path)
    if is_dicom(path):
        return f'LoadImageFromFile cannot read the DICOM file {path}. {_USE_OURS}', 'DICOM'
    if loader.get('color_type') == 'unchanged' or is_blank(stored):
        return None
    if stored.ndim == 3:
        stored = stored[..., : 1 if stored.shape[2] < 3 else 3]  # without alpha
    if is_blank(stored):
        return _blank_problem(path)
    if stored.dtype == np.uint8 or (stored.dtype == np.uint16 and stored.max() >= _CRUSHED_BELOW):
        return None
    return (
        f'LoadImageFromFile cuts {path} down to 8 bits, which loses most of its intensities: its '
        f'{stored.itemsize * 8}-bit values run from {stored.min():g} to {stored.max():g}. '
        f'{_USE_OURS}',
        'bit depth',
    )


def image_problem(path: PathLike, loader: dict[str, Any]) -> Problem | None:
    """Why the loader with this config cannot train on the file, if it cannot."""
    name = str(getattr(loader['type'], '__name__', loader['type'])).rpartition('.')[2]
    try:
        if name == 'LoadImageFromFile':
            return _upstream_problem(path, loader)
        if name == 'LoadMedicalImage':
            shown = read_image(path, **{k: loader[k] for k in READING_SETTINGS if k in loader})
            if is_blank(shown) and not is_blank(stored_pixels(path)):
                return _blank_problem(path)
    except FocusError as error:
        return str(error), 'unreadable'
    return None
