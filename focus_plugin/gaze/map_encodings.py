"""What the pixels of a map file mean: intensities, class values, paint or a colormap."""

from functools import cache

import cv2
import numpy as np

from ..errors import FocusError
from ..files import PathLike
from ..images.raster import Raster

_MOST_CLASSES = 32
_IGNORE = 255  # segmentation sets mark the unsure rim of an object with this value
_IGNORE_BGR = (192, 224, 224)  # and show it in this colour
_SQUARE = np.ones((3, 3), np.uint8)
_COLORMAPS = ('jet', 'turbo', 'viridis', 'plasma', 'inferno', 'magma', 'cividis', 'hot')
_COLOUR_TOLERANCE = 8  # a mean distance in intensities, which allows for JPEG and resizing
_FIX = 'Save it in greyscale, black where there is nothing and white where the lesion is.'


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _beside(region: np.ndarray) -> np.ndarray:
    """The region and the pixels that touch it."""
    return cv2.dilate(region.view(np.uint8), _SQUARE).view(bool)


def _inverted_error(path: PathLike) -> FocusError:
    return FocusError(
        f'The map {path} seems inverted: its background has the highest value, so it would guide '
        f'away from the lesion. {_FIX}'
    )


def _without_ignore_label(values: np.ndarray) -> np.ndarray:
    """Clear 255 where the rest is a class mask, and not noise or the foot of a sharp peak."""
    ignored, background = values == _IGNORE, values == 0
    classes = ~ignored & ~background
    flat = cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _SQUARE) == 0
    enclosed = not (classes & _beside(background)).any()
    return values * classes if background.any() and (enclosed or flat[classes].any()) else values


def _from_grey(values: np.ndarray, path: PathLike) -> np.ndarray:
    """Intensities as they are. In a class mask, every class counts the same."""
    if values.dtype.kind == 'f':
        if not np.isfinite(values).all():
            raise FocusError(f'{path} holds NaN or infinite values. Make the map again.')
        return values
    low, peak = values.min(), values.max()
    if low < 0 or peak > _IGNORE:
        return values
    values = values.astype(np.uint8, copy=False)
    if peak == _IGNORE:
        between = cv2.countNonZero(cv2.inRange(values, _MOST_CLASSES + 1, _IGNORE - 1))
        if not between and cv2.countNonZero(cv2.inRange(values, 1, _MOST_CLASSES)):
            values = _without_ignore_label(values)
            peak = values.max()
    border = _border(values)
    if low < peak / 4 and border.min() > peak / 2 and np.median(border) == 255:
        raise _inverted_error(path)
    if 1 < peak <= _MOST_CLASSES:
        # Nested regions and counts of readers rise step by step, and keep their order.
        highest = values == peak
        edge = highest & _beside(~highest)
        if np.count_nonzero(edge & _beside(values == 0)) > np.count_nonzero(edge) / 2:
            return values > 0
    return values


@cache
def _colormaps() -> list[np.ndarray]:
    """Each as 256 BGR colours from low to high. OpenCV's jet and hot differ from Matplotlib's."""
    from matplotlib import colormaps

    ramp = np.arange(256, dtype=np.uint8)
    tables = [colormaps[name](ramp, bytes=True)[:, 2::-1] for name in _COLORMAPS]
    tables += [cv2.applyColorMap(ramp, own) for own in (cv2.COLORMAP_JET, cv2.COLORMAP_HOT)]
    return [table.reshape(256, 3).astype(np.float32) for table in tables]


def _nearest(colours: np.ndarray, table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each colour, the distance to the table's nearest entry and that entry's position."""
    from scipy.spatial import KDTree

    return KDTree(table).query(colours)


def _invert_colormap(colours: np.ndarray, counts: np.ndarray) -> np.ndarray | None:
    """The value, 0-255, behind each colour; None if no known colormap made them."""
    sample = slice(None, None, len(colours) // 256 + 1)
    table = min(_colormaps(), key=lambda table: _nearest(colours[sample], table)[0].mean())
    distances, values = _nearest(colours, table)
    # Few colours can lie near a colormap by chance, so they must match it exactly.
    if len(colours) <= _MOST_CLASSES:
        return values if distances.max() <= 2 else None
    # Leave out the commonest colour, or a plain background would hide a misfit of the rest.
    others = np.arange(len(colours)) != counts.argmax()
    error = np.average(distances[others], weights=counts[others])
    fits = max(error, distances[counts.argmax()]) <= _COLOUR_TOLERANCE
    return values if fits and np.ptp(values) > _MOST_CLASSES else None  # not shades of one paint


def _is_one_hue(colours: np.ndarray) -> bool:
    """Whether the colours are shades of one colour, as a soft brush leaves them on black."""
    strength = colours.max(axis=1, keepdims=True).astype(np.float32)
    hue = colours[strength.argmax()] / strength.max()
    return bool(np.abs(colours - strength * hue).max() <= 3)


def _from_colour(pixels: np.ndarray, alpha: np.ndarray | None, path: PathLike) -> np.ndarray:
    packed = cv2.cvtColor(pixels, cv2.COLOR_BGR2BGRA).view('<u4')[..., 0] & 0xFFFFFF
    painted = packed != 0 if alpha is None else alpha > 0
    codes, where, counts = np.unique(packed[painted], return_inverse=True, return_counts=True)
    colours = codes.astype('<u4').view(np.uint8).reshape(-1, 4)[:, :3]
    has_background = not painted.all()
    if not len(colours):
        return painted
    if alpha is None and has_background and _is_one_hue(colours):
        is_rim = len(colours) == 1 and tuple(colours[0]) == _IGNORE_BGR
        return _from_grey(pixels.max(axis=2) * (not is_rim), path)

    few = len(colours) <= _MOST_CLASSES
    values = None if few and has_background else _invert_colormap(colours, counts)
    if values is not None:
        heat = np.zeros(packed.shape, np.uint8)
        heat[painted] = values[where]
        if np.median(_border(heat)) > 0.9 * heat.max() > 2 * heat.min():
            raise _inverted_error(path)
        return heat
    if alpha is not None:
        return alpha
    if not has_background and np.mean(_border(packed) == 0xFFFFFF) > 0.5:
        painted, has_background = packed != 0xFFFFFF, True
        counts = counts[codes != 0xFFFFFF]
    # Flat colours are classes, also where resizing has blended their edges.
    flat = few or np.sort(counts)[-8:].sum() > 0.7 * counts.sum()
    if (has_background and flat) or len(colours) == 1:
        return painted & (pixels != _IGNORE_BGR).any(axis=2)
    raise FocusError(
        f'The map {path} is coloured, and is neither a mask on black or white nor a heat map in a '
        f'known colormap ({", ".join(_COLORMAPS)}) with no image under it. {_FIX}'
    )


def _holds_class_values(indices: np.ndarray, pixels: np.ndarray, grey: bool) -> bool:
    """Whether a palette only shows classes, whose values are the indices. 0 is the background.

    Programs that shrink PNG files also write palettes, and put the colours in any order.
    """
    background = indices == 0
    if ((indices > _MOST_CLASSES) & (indices != _IGNORE)).any() or not background.any():
        return False
    black = pixels.max(axis=2) == 0
    if black[background].all():
        return not grey
    around = _border(background).mean()
    return around > 0.9 if grey or black.any() else around > 0.5 and pixels[background].min() > 200


def map_values(raster: Raster, path: PathLike) -> np.ndarray:
    """How strongly the file marks each pixel, on any scale. Transparent pixels are zero."""
    pixels, alpha, indices = raster.pixels, raster.alpha, raster.palette_indices
    if alpha is not None and alpha.min() == alpha.max() > 0:
        alpha = None
    if pixels.ndim == 3:
        if pixels.dtype != np.uint8:
            pixels = cv2.convertScaleAbs(pixels, alpha=255 / (float(pixels.max()) or 1))
        blue, green, red = cv2.split(pixels)
        spread = cv2.max(cv2.absdiff(blue, green), cv2.absdiff(red, green)).max()
        grey = spread <= pixels.max() // 50
        if indices is not None and alpha is None and _holds_class_values(indices, pixels, grey):
            return (indices != 0) & (indices != _IGNORE)
        if not grey:
            return _from_colour(pixels, alpha, path)
        pixels = raster.pixels[..., 1]
    if alpha is None:
        return _from_grey(pixels, path)
    heat = np.multiply(pixels, alpha, dtype=np.float32)
    return _from_grey(heat if heat.any() else alpha, path)  # or black paint on a clear layer
