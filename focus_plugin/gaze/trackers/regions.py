"""Placing boxes and polygons on their images."""

import numpy as np
import pandas as pd

from ...errors import FocusError
from .readings import Export, is_kept

# Annotators overshoot the image's edge a little. Much more means another image's coordinates.
LEAST_INSIDE = 0.5


def place_regions(export: Export, image_size: np.ndarray) -> pd.DataFrame:
    """Return `image`, `reader`, `guidance`, and `region` as outlines in fractions of the image.

    Args:
        export: Rows with a `region`.
        image_size: For each row, the width and height that its coordinates refer to.
    """
    rows, sizes = export.rows[is_kept(export.rows)], image_size[is_kept(export.rows)]
    if export.coordinates == 'image-fractions':
        sizes = np.ones_like(sizes)
    regions = []
    for line, outlines, size in zip(rows.index, rows['region'], sizes, strict=True):
        corners = np.concatenate(outlines) / size
        low, high = corners.min(axis=0), corners.max(axis=0)
        if not (np.isfinite(corners).all() and (high > low).all()):
            raise FocusError(
                f'{export.place(line)}: the region lacks a number, or has no area. '
                'Correct or remove it.'
            )
        inside = np.prod((high.clip(0, 1) - low.clip(0, 1)) / (high - low))
        # The station keeps a brush's centre on the image, but its rim may reach far over a corner.
        if inside < LEAST_INSIDE and export.format != 'station':
            unit = 'fractions' if export.coordinates == 'image-fractions' else 'pixels'
            raise FocusError(
                f'{export.place(line)}: the region lies outside an image of {size[0]:g} x '
                f'{size[1]:g} {unit}. If the images are resized copies, add the columns '
                'image_width and image_height with the size that was annotated.'
            )
        regions.append([outline / size for outline in outlines])
    placed = rows[['image', 'reader', 'guidance']].astype(str)
    return placed.assign(region=pd.Series(regions, rows.index, object))
