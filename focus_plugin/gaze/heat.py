"""Rendering maps: a Gaussian at each point of gaze, or filled outlines."""

import math
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

CELLS_PER_SIGMA = 4
# Outlines are filled on a grid this much finer than the map, so that edges are antialiased.
OVERSAMPLING = 4


def fitted_shape(shape: tuple[int, int], longest: int) -> tuple[int, int]:
    """Shrink (height, width) until no side is above `longest`."""
    scale = min(1, longest / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def render_region(outlines: Sequence[np.ndarray], shape: tuple[int, int]) -> np.ndarray:
    """How much of each pixel lies in any of the outlines, given as (x, y) fractions of an image."""
    height, width = shape
    fine = np.zeros((height * OVERSAMPLING, width * OVERSAMPLING), np.uint8)
    for outline in outlines:
        corners = outline * fine.shape[::-1]
        # OpenCV also fills the cells under the outline, so a corner on a cell's edge moves inwards.
        corners += 1e-3 * np.sign(corners.mean(axis=0) - corners)
        cv2.fillPoly(fine, [np.floor(corners).astype(np.int32)], 255)
    return cv2.resize(fine, (width, height), interpolation=cv2.INTER_AREA) / np.float32(255)


def render_heat(
    points: np.ndarray, weights: np.ndarray, shape: tuple[int, int], sigma: float
) -> np.ndarray:
    """Render (x, y) fractions of an image, with `sigma` as a fraction of its height."""
    return render_layers(points, weights, np.zeros(len(points), np.intp), shape, sigma)[0]


def render_layers(
    points: np.ndarray,
    weights: np.ndarray,
    layers: np.ndarray,
    shape: tuple[int, int],
    sigma: float,
) -> np.ndarray:
    """Like `render_heat`, with each point on the map that `layers` numbers.

    Points are spread over a grid a quarter of a sigma fine, so that the cost of the blur does not
    grow with their number.
    """
    sigma_px = max(sigma * shape[0], 0.5)
    down, across = _blur(shape[0], sigma_px), _blur(shape[1], sigma_px)
    rows, columns = down.shape[1], across.shape[1]
    nodes = points * (columns - 1, rows - 1)
    corner = np.minimum(nodes.astype(np.intp), (columns - 2, rows - 2))
    right, below = (nodes - corner).T
    first = (layers * rows + corner[:, 1]) * columns + corner[:, 0]
    cells = first + np.array([[0], [1], [columns], [columns + 1]])
    parts = [(1 - right) * (1 - below), right * (1 - below), (1 - right) * below, right * below]
    count = layers.max(initial=0) + 1
    grid = np.bincount(cells.ravel(), (np.array(parts) * weights).ravel(), count * rows * columns)
    return down @ grid.reshape(count, rows, columns).astype(np.float32) @ across.T


@lru_cache(maxsize=32)
def _blur(pixels: int, sigma_px: float) -> np.ndarray:
    """The (pixels, nodes) matrix that blurs one axis of the grid onto pixel centres."""
    cells = math.ceil(min(pixels * CELLS_PER_SIGMA / sigma_px, 2 * pixels))
    # Splitting a point between two nodes has already blurred it a little.
    variance = sigma_px**2 - (pixels / cells) ** 2 / 6
    distances = np.arange(pixels)[:, None] + 0.5 - np.linspace(0, pixels, cells + 1)
    weights = np.exp(-(distances**2) / (2 * variance))
    # Denormal numbers would slow the product many times over.
    return np.where(weights > 1e-8, weights, 0).astype(np.float32)
