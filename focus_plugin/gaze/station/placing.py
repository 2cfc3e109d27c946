"""From gaze on the screen to gaze on the image, and to the tracker's error in degrees.

Everything on the screen is in fractions of it, so the display's scaling plays no part.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

# A dot of the check needs this fraction of its samples to be valid.
LEAST_VALID = 0.5


def _listed(values: np.ndarray, digits: int) -> list[float | None]:
    return np.where(np.isfinite(values), values.round(digits), None).tolist()  # type: ignore[call-overload]


def place_gaze(samples: np.ndarray, views: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Put each sample on the image through the view of its own moment.

    Args:
        samples: Rows of time in seconds, x and y.
        views: In order of `time`, each lasting until the next. `image` is the rectangle (left,
            top, width, height) of the whole image, and `stage` that of the part of the page that
            shows it. Both are None while it is hidden, and the samples of that time are left out.

    Returns:
        The `views` and the `samples` as they are stored, in milliseconds from the first view.
    """
    starts = np.array([view['time'] for view in views], float)
    rectangles = np.array(
        [[view[part] or [np.nan] * 4 for part in ('image', 'stage')] for view in views], float
    ).reshape(len(views), 2, 4)
    if not (np.diff(starts) >= 0).all() or (rectangles[..., 2:] <= 0).any():
        raise ValueError('The views are not valid.')
    numbers = np.searchsorted(starts, samples[:, 0], side='right') - 1
    was_shown = (numbers >= 0) & ~np.isnan(rectangles[numbers, 0, 0])
    samples, seen = samples[was_shown], rectangles[numbers[was_shown]]
    inside = (samples[:, None, 1:] - seen[..., :2]) / seen[..., 2:]
    return dict(
        views=[
            dict(time_ms=round(1000 * (start - starts[0]), 3), image=v['image'], stage=v['stage'])
            for start, v in zip(starts, views, strict=True)
        ],
        samples=dict(
            time_ms=_listed(1000 * (samples[:, 0] - starts[0]), 3),
            screen_x=_listed(samples[:, 1], 5),
            screen_y=_listed(samples[:, 2], 5),
            x=_listed(inside[:, 0, 0], 5),
            y=_listed(inside[:, 0, 1], 5),
            valid=np.isfinite(samples[:, 1]).astype(int).tolist(),
            on_image=((inside >= 0) & (inside <= 1)).all(axis=(1, 2)).astype(int).tolist(),
        ),
    )


def error_degrees(
    gaze: np.ndarray, dot: Sequence[float], screen_cm: Sequence[float], distance_cm: float
) -> float | None:
    """The angle between a dot and the median gaze, for eyes in front of the screen's centre."""
    valid = gaze[np.isfinite(gaze).all(axis=1)]
    if not len(valid) or len(valid) < LEAST_VALID * len(gaze):
        return None
    seen, shown = (
        np.append((point - 0.5) * screen_cm, distance_cm)
        for point in (np.median(valid, axis=0), np.array(dot, float))
    )
    return float(np.degrees(np.arctan2(np.linalg.norm(np.cross(seen, shown)), seen @ shown)))
