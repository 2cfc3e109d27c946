"""What every decoder shares: the size limit and the scaling of intensities to 0-255."""

import cv2
import numpy as np

from ..errors import FocusError
from ..files import PathLike

MAX_PIXELS = 80_000_000
DEFAULT_SCALING, LEGACY_SCALING = SCALINGS = ('robust', 'legacy')

# Outliers are few, and so far out that they would leave the rest a quarter of the range or less.
_MOST_OUTLIERS = 0.1
_OUTLIER_FACTOR = 4
_FEWEST_INTENSITIES = 16  # with fewer, the rest is a background and the outliers are the subject
_SPECK = 4  # pixels
_HALO = np.ones((7, 7), np.uint8)  # covers the smoothed edge of burnt-in text


def check_size(path: PathLike, height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise FocusError(
            f'{path} is {width} x {height} pixels, past the limit of '
            f'{MAX_PIXELS // 10**6} million. Shrink it or cut it into tiles.'
        )


def check_finite(pixels: np.ndarray, path: PathLike) -> None:
    if pixels.dtype.kind == 'f' and not np.isfinite(pixels).all():
        raise FocusError(f'{path} holds NaN or infinite pixels. Replace them and save it again.')


def volume_error(path: PathLike) -> FocusError:
    return FocusError(
        f'{path} is a volume or holds several frames, and only 2D images are read. '
        'Export the slices or frames that you want as single images.'
    )


def to_intensities(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low`..`high` onto float32 0-255, clipping what lies outside."""
    if pixels.dtype == np.float64 and high - low < abs(low) / 1000:  # too fine for float32
        pixels, low, high = pixels - low, 0, high - low
    scaled = np.subtract(pixels, low, dtype=np.float32)
    scaled *= 255 / (high - low) if high > low else 0
    return np.clip(scaled, 0, 255, out=scaled)


def _with_halo(mask: np.ndarray) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), _HALO).view(bool)


def _may_be_artefacts(distance: np.ndarray, reach: float) -> np.ndarray:
    """Of the pixels beyond `reach`: the isolated ones, and a plateau with its surroundings."""
    far = distance > reach
    neighbours = cv2.boxFilter(far.view(np.uint8), -1, (3, 3), normalize=False)
    suspect = far & (neighbours <= _SPECK)
    peaks = far & (distance == cv2.dilate(distance, None))
    values, counts = np.unique(distance[peaks], return_counts=True)
    if counts.max(initial=0) > max(_SPECK, np.count_nonzero(far) / 20):
        plateau = values[counts.argmax()]
        suspect |= _with_halo((distance <= plateau) & (distance > 0.75 * plateau))
    return suspect


def _far_outside(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Which pixels lie too far from `low`..`high` to be a measurement of the same kind."""
    gap = (_OUTLIER_FACTOR - 1) * (high - low)
    apart = (pixels >= high + gap) | (pixels <= low - gap)
    # A calcification can be far from tissue of low contrast, but is not many times as bright.
    largest = _OUTLIER_FACTOR * max(abs(low), abs(high))
    extreme = (pixels >= largest) | (pixels <= -largest)
    if pixels.dtype.kind in 'iu':
        limits = np.iinfo(pixels.dtype)
        extreme |= (pixels == limits.min) | (pixels == limits.max)
    return apart & extreme


def robust_range(pixels: np.ndarray) -> tuple[float, float]:
    """The lowest and highest value, apart from hot pixels, dead pixels and burnt-in markers.

    Those are isolated pixels, or regions of one constant value, far outside the range of all
    the others. A percentile would also clip small bright findings, which this leaves alone.
    """
    whole = float(pixels.min()), float(pixels.max())
    sample = pixels[:: len(pixels) // 128 + 1, :: pixels.shape[1] // 128 + 1]
    middle = float(np.median(sample))
    reach = max(whole[1] - middle, middle - whole[0]) / _OUTLIER_FACTOR
    if not reach or np.mean(np.abs(sample - middle) > reach) > _MOST_OUTLIERS:
        return whole

    distance = np.abs(np.subtract(pixels, middle, dtype=np.result_type(pixels, np.float32)))
    rest = pixels[~_may_be_artefacts(distance, reach)]
    if len(np.unique(rest[:: len(rest) // 10_000 + 1])) < _FEWEST_INTENSITIES:
        return whole
    low, high = float(rest.min()), float(rest.max())
    outliers = _far_outside(pixels, low, high)
    if not outliers.any():
        return whole
    outliers |= _with_halo(outliers) & ((pixels > high) | (pixels < low))
    kept = pixels[~outliers]
    return float(kept.min()), float(kept.max())


def stretch(pixels: np.ndarray, path: PathLike, scaling: str) -> np.ndarray:
    """Use the whole of 0-255: a file of high bit depth does not say how many bits are in use."""
    check_finite(pixels, path)
    if scaling == LEGACY_SCALING:
        return to_intensities(pixels, float(pixels.min()), float(pixels.max()))
    return to_intensities(pixels, *robust_range(pixels))
