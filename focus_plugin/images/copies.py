"""Finding resized and re-encoded copies of an image: by fingerprint first, then by the pixels."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np

from .hamming import nearest, signs

VERSION = 1  # raise it when other pairs would be found, to renew the cache
FINGERPRINT_BYTES = 64
# Distances count the bits that differ, of 512. docs/leaks.md gives the measurements behind them.
CERTAIN_COPY = 48
POSSIBLE_COPY = 76
# Compression and resizing change more of a tiny image's fingerprint.
POSSIBLE_TINY_COPY = 140
TINY_SIDE = 96

# Each thumbnail gives half of the bits: the small one survives compression, the large one tells
# similar anatomy apart. With each side comes the contrast, in intensities, that counts as detail.
_THUMBNAILS = ((16, 2.0), (32, 1.0))
_NEAREST = 3


@cache
def _projection(side: int) -> np.ndarray:
    """Fixed random signs. They come from a hash, as stored fingerprints must outlive NumPy's."""
    stream = hashlib.shake_128(b'focus_plugin fingerprint').digest(side * side * 32)
    return signs(_rows([stream])).reshape(side * side, 256)


def _rows(strings: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b''.join(strings), np.uint8).reshape(len(strings), -1)


def _shrink(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(pixels.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)


def _blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def fingerprint(grey: np.ndarray) -> bytes:
    """512 signs of random sums of the image's detail. All zero for an image without detail."""
    bits = []
    for side, contrast in _THUMBNAILS:
        thumbnail = _shrink(grey, side, side)
        detail = np.tanh((thumbnail - _blur(thumbnail, 1)) / contrast)
        if np.abs(detail).max() < 0.25:
            return bytes(FINGERPRINT_BYTES)
        bits.append(detail.ravel() @ _projection(side) > 0)
    return np.packbits(bits).tobytes()


def similar_pairs(
    queries: Sequence[bytes], known: Sequence[bytes] | None, limit: int
) -> Iterator[tuple[int, int, int]]:
    """Each query's few nearest among `known`, or among the queries before it, and the distance."""
    if not queries or not (queries if known is None else known):
        return
    mine = _rows(queries)
    theirs = mine if known is None else _rows(known)
    # A fingerprint of zeros says nothing about its image.
    asked, usable = (np.flatnonzero(rows.any(axis=1)) for rows in (mine, theirs))
    if len(asked) and len(usable):
        others = None if known is None else theirs[usable]
        rows, columns, distances = nearest(mine[asked], others, limit, _NEAREST)
        found = asked[rows].tolist(), usable[columns].tolist(), distances.tolist()
        yield from zip(*found, strict=True)


def _luma_and_chroma(pixels: np.ndarray, height: int, width: int) -> list[np.ndarray]:
    small = _shrink(pixels, height, width)
    if small.ndim == 2:
        return [small]
    luma = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
    return [luma, _blur(small - luma[..., None], 4)]


def _differences(first: np.ndarray, second: np.ndarray) -> tuple[float, float, int]:
    """How two images' fine detail correlates, their largest local difference, and at what side."""
    height, width = np.minimum(np.minimum(first.shape[:2], second.shape[:2]), TINY_SIDE)
    lumas, *chromas = zip(
        *(_luma_and_chroma(image, height, width) for image in (first, second)), strict=False
    )
    smooth = [_blur(luma, 1.2) for luma in lumas]
    # Detail saturates, so that a strong outline which two images share cannot outvote the texture.
    a, b = (np.tanh(_blur(x, 0.6) - y).ravel() for x, y in zip(lumas, smooth, strict=True))
    correlation = float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-6))

    # Another window changes brightness and contrast, and resizing moves edges by part of a pixel.
    one, other = (image - image.mean() for image in smooth)
    other *= one.std() / (other.std() + 1e-6)
    slope = np.hypot(*(cv2.Sobel(one, -1, *axes, scale=1 / 8) for axes in ((1, 0), (0, 1))))
    gaps = [np.abs(one - other) - 0.5 * slope, *(np.abs(x - y) / 2 for x, y in chromas)]
    return correlation, float(max(gap.max() for gap in gaps)), int(min(height, width))


def same_image(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays, grey or BGR, differ only as resizing and compression make them differ."""
    correlation, largest, side = _differences(first, second)
    # Resizing can alias sharp edges. Different images look alike when tiny, so those get less room.
    if side < 64:
        lowest, allowance = 0.85, 10
    else:
        lowest, allowance = 0.72, 12 if first.shape[:2] == second.shape[:2] else 25
    return (correlation > 0.6 and largest < 3.5) or (correlation > lowest and largest < allowance)
