"""Templates: maps made from a formula, for starting without an eye tracker."""

from collections.abc import Callable

import numpy as np

from ..errors import FocusError


def _blob(x: np.ndarray, y: np.ndarray, x0: float, y0: float, sx: float, sy: float) -> np.ndarray:
    return np.exp(-0.5 * (((x - x0) / sx) ** 2 + ((y - y0) / sy) ** 2))


def _knee(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The joint spaces and tibial spines, where the mean of the public knee crops has them."""
    spaces = _blob(x, y, 0.25, 0.575, 0.085, 0.056) + _blob(x, y, 0.75, 0.575, 0.085, 0.056)
    return spaces + 0.6 * _blob(x, y, 0.5, 0.52, 0.08, 0.056)


def _centre(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return _blob(x, y, 0.5, 0.5, 0.12, 0.12)


TEMPLATES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    'knee': _knee,
    'centre': _centre,
}


def render_template(name: str, size: int | tuple[int, int] = 224) -> np.ndarray:
    """A float32 map with its peak at 1. `size` is a side, or height and width."""
    if name not in TEMPLATES:
        raise FocusError(f'There is no template {name!r}. Choose from {", ".join(TEMPLATES)}.')
    height, width = (size, size) if isinstance(size, int) else size
    y, x = np.ogrid[:height, :width]
    heat = TEMPLATES[name]((x + 0.5) / width, (y + 0.5) / height)
    return (heat / heat.max()).astype(np.float32)
