"""An image as the page takes it: pixels only, with every intensity that the file holds."""

from pathlib import Path

import numpy as np

from ...images import has_colour, read_image, resize
from ...images.reading import stored_pixels

_TOP = 2**16 - 1
# How far below black and above white intensities are kept. 16 bits then still part every grey.
_REACH = 16_000
_MOST_FITTED = 10_000


def encode_image(path: Path) -> bytes:
    """Five float64 (height, width, channels, black, white), then grey or BGR uint16 pixels.

    The window from `black` to `white` shows the image as a network sees it.
    """
    pixels = read_image(path, 3 if has_colour(path) else 1, to_float32=True)
    if pixels.shape[2] == 1 and (stored := stored_pixels(path)).ndim == 2:
        pixels = _unclipped(pixels, resize(stored.astype(np.float32)[..., None], *pixels.shape[:2]))
    low, high = min(float(pixels.min()), 0), max(float(pixels.max()), 255)
    scale = _TOP / (high - low)
    header = np.array([*pixels.shape, -low * scale, (255 - low) * scale], '<f8')
    return header.tobytes() + np.rint((pixels - low) * scale).astype('<u2').tobytes()


def _unclipped(shown: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Bring back what the file's window cut off, by continuing its slope past black and white."""
    is_inside = (shown > 0) & (shown < 255)
    inside = np.flatnonzero(is_inside)
    inside = inside[:: len(inside) // _MOST_FITTED + 1]
    values, intensities = stored.flat[inside].astype(float), shown.flat[inside]
    if len(inside) < 2 or not np.ptp(values) > 0:
        return shown
    slope, middle = map(float, np.polyfit(values - values.mean(), intensities, 1))
    line = np.nan_to_num((stored - float(values.mean())) * slope + middle)
    beyond = np.where(shown <= 0, line.clip(-_REACH, 0), line.clip(255, 255 + _REACH))
    return np.where(is_inside, shown, beyond)
