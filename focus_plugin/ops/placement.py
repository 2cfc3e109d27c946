"""Choosing crops and cutouts that keep the gaze.

Both draw at random until a draw keeps enough, then weaken step by step, and end on a choice that
keeps everything. So the time is bounded, and no choice falls short.
"""

import math
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..errors import FocusError
from .gaze_kept import Frame, GazeWeights

Box = tuple[int, int, int, int]  # left, top, right, bottom
T = TypeVar('T')

_STRENGTHS = (1.0,) * 24 + (0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.03)


def require(holds: bool, problem: str) -> None:
    if not holds:
        raise FocusError(problem)


def require_fraction(name: str, value: float) -> None:
    require(0 <= value <= 1, f'`{name}` is a share from 0 to 1, not {value!r}.')


class Choice(NamedTuple, Generic[T]):
    value: T
    kept: float | None  # None with no gaze to guide
    fell_back: bool = False


class Window(NamedTuple):
    """The part of an image that a view shows, in pixels, after the image has turned."""

    left: int
    top: int
    width: int
    height: int
    radians: float = 0.0
    mirrored: bool = False
    pivot: tuple[float, float] = (0.0, 0.0)

    def frame(self) -> Frame:
        """From image pixels to the view's unit square."""
        cos, sin = math.cos(self.radians), math.sin(self.radians)
        sign = -1 if self.mirrored else 1
        a, b = sign * cos / self.width, sign * sin / self.height
        d, e = -sin / self.width, cos / self.height
        x, y = self.pivot
        u, v = (x - self.left) / self.width, (y - self.top) / self.height
        return a, b, 0.5 + sign * (u - 0.5) - a * x - b * y, d, e, v - d * x - e * y


@dataclass(frozen=True)
class CropRule:
    """Zoom by `min_zoom` to `max_zoom` (below 1 pads), keeping `keep` of the gaze."""

    max_zoom: float = 2.0
    keep: float = 0.8
    min_zoom: float = 1.0

    def __post_init__(self) -> None:
        require_fraction('keep', self.keep)
        require(
            0 < self.min_zoom <= self.max_zoom,
            f'`min_zoom` ({self.min_zoom}) must be above 0 and at most `max_zoom` '
            f'({self.max_zoom}).',
        )


@dataclass(frozen=True)
class CutoutRule:
    """With probability `prob`, hide a box with sides in `size`, keeping `keep` of the gaze."""

    size: tuple[int, int] = (32, 112)
    keep: float = 0.9
    prob: float = 1.0

    def __post_init__(self) -> None:
        size = (self.size, self.size) if isinstance(self.size, int) else tuple(self.size)
        object.__setattr__(self, 'size', size)
        require_fraction('keep', self.keep)
        require_fraction('prob', self.prob)
        require(
            len(size) == 2 and 1 <= size[0] <= size[1],
            f'`size` is the shortest and longest side in pixels, such as (32, 112), not {size}.',
        )


def _between(low: int, high: int, draw: float) -> int:
    return low + int(draw * (high - low + 1))


def _start(extent: int, length: int, core_start: int, core_end: int, draw: float) -> int:
    """Where a window of `length` starts, if it is to reach both ends of the core."""
    if length >= extent:
        return _between(extent - length, 0, draw)
    high = min(extent - length, core_start)
    return _between(min(high, max(0, core_end - length)), high, draw)


def choose_window(
    shape: tuple[int, ...],
    gaze: GazeWeights | None,
    rule: CropRule,
    max_degrees: float = 0.0,
    mirrored: bool = False,
) -> Choice[Window]:
    """A window of the image's aspect ratio. The fallback zooms and turns less."""
    height, width = shape[:2]
    if gaze is not None and gaze.empty:
        gaze = None
    # Drawing only among windows that can succeed keeps views varied around a small lesion.
    left, top, right, bottom = gaze.core(rule.keep) if gaze else (width, height, 0, 0)
    tightest = min(rule.max_zoom, width / max(right - left, 1), height / max(bottom - top, 1))
    zoom_range = max(tightest - rule.min_zoom, 0)
    pivot = (left + right) / 2, (top + bottom) / 2  # so that turning leaves the gaze in view
    for strength in _STRENGTHS:
        zoom_draw, x_draw, y_draw, turn_draw = np.random.random_sample(4).tolist()
        zoom = 1 + (rule.min_zoom + zoom_draw * zoom_range - 1) * strength
        across, down = max(1, round(width / zoom)), max(1, round(height / zoom))
        window = Window(
            _start(width, across, left, right, x_draw),
            _start(height, down, top, bottom, y_draw),
            across,
            down,
            math.radians(max_degrees * strength * (2 * turn_draw - 1)),
            mirrored,
            pivot,
        )
        if gaze is None:
            return Choice(window, None)
        if (kept := gaze.inside(window.frame())) >= rule.keep:
            return Choice(window, kept, strength < 1)
    return Choice(Window(0, 0, width, height, 0.0, mirrored), 1.0, True)


def choose_box(
    shape: tuple[int, ...],
    gaze: GazeWeights | None,
    rule: CutoutRule,
    window: Choice[Window] | None = None,
) -> Choice[Box | None]:
    """A box inside an image of `shape`, or inside that view of `window`.

    What it keeps is a share of what the window kept. The fallback is a smaller box, or none.
    """
    height, width = shape[:2]
    a, b, c, d, e, f = (window.value if window else Window(0, 0, width, height)).frame()
    shortest, longest = rule.size
    in_view = (window.kept or 0) if window else 1
    for strength in _STRENGTHS:
        across_draw, down_draw, x_draw, y_draw = np.random.random_sample(4).tolist()
        across = math.ceil(min(width, _between(shortest, longest, across_draw)) * strength)
        down = math.ceil(min(height, _between(shortest, longest, down_draw)) * strength)
        left, top = _between(0, width - across, x_draw), _between(0, height - down, y_draw)
        box = left, top, left + across, top + down
        if gaze is None or gaze.empty or not in_view:
            return Choice(box, None)
        u, v = width / across, height / down
        frame = a * u, b * u, c * u - left / across, d * v, e * v, f * v - top / down
        least, most = gaze.bounds(frame)
        hopeless = least > (1 - rule.keep) * in_view
        lost = least if hopeless or least == most else gaze.touching(frame)
        if (kept := max(0.0, 1 - lost / in_view)) >= rule.keep:
            return Choice(box, kept, strength < 1)
    return Choice(None, 1.0, True)
