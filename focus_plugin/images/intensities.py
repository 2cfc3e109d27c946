"""What every decoder shares: the size limit and the 0-255 scale."""

import numpy as np

from ..errors import FocusError
from ..files import PathLike

MAX_PIXELS = 80_000_000


def check_size(path: PathLike, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise FocusError(
            f'{path} is {width} x {height} pixels, past the limit of '
            f'{MAX_PIXELS // 10**6} million. Shrink it or cut it into tiles.'
        )


def volume_error(path: PathLike) -> FocusError:
    return FocusError(
        f'{path} is a volume or holds several frames, and only 2D images are read. '
        'Export the slices or frames that you want as single images.'
    )


def to_levels(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low`..`high` onto float32 0-255, clipping what lies outside."""
    levels = np.subtract(pixels, low, dtype=np.float32)
    levels *= 255 / (high - low) if high > low else 0
    return np.clip(levels, 0, 255, out=levels)


def stretch(pixels: np.ndarray, path: PathLike) -> np.ndarray:
    """Use the whole range: a deep file does not say how many of its bits are in use."""
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite(high - low):
        raise FocusError(f'{path} holds NaN or infinite pixels. Replace them and save it again.')
    return to_levels(pixels, low, high)
