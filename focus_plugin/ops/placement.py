"""Choose crops and cutouts that keep the gaze.

Both sample at random until a candidate keeps enough. They then try weaker and weaker candidates,
and end on one that keeps everything. So the time is bounded, and no choice keeps too little.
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
    require(0 <= value <= 1, f'`{name}` is a fraction from 0 to 1, not {value!r}.')


class Choice(NamedTuple, Generic[T]):
    value: T
    kept: float | None  # None with no gaze to guide
    fell_back: bool = False


class Window(NamedTuple):
    """The part of an image that a view shows, in pixels, after the image is rotated."""

    left: int
    top: int
    width: int
    height: int
    radians: float = 0.0
    mirrored: bool = False
    pivot: tuple[float, float] = (0.0, 0.0)
    rigid: bool = False  # rotate the image's own pixels, not the window stretched to a square

    def frame(self) -> Frame:
        """From image pixels to the view's unit square."""
        cos, sin = math.cos(self.radians), math.sin(self.radians)
        sign = -1 if self.mirrored else 1
        a, b = sign * cos / self.width, sign * sin / (self.width if self.rigid else self.height)
        d, e = -sin / (self.height if self.rigid else self.width), cos / self.height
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

    size: tuple[int, int] | None = None
    keep: float = 0.9
    prob: float = 1.0

    def __post_init__(self) -> None:
        require_fraction('keep', self.keep)
        require_fraction('prob', self.prob)
        if self.size is None:
            return
        size = (self.size, self.size) if isinstance(self.size, int) else tuple(self.size)
        object.__setattr__(self, 'size', size)
        require(
            len(size) == 2 and 1 <= size[0] <= size[1],
            f'`size` is the shortest and longest side in pixels, such as (32, 112), not {size}.',
        )

    def sides(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The shortest and longest side of a box in an image of `shape`."""
        side = min(shape[:2])
        return self.size or (max(1, round(side / 7)), max(1, side // 2))


def _between(low: int, high: int, u: float) -> int:
    """A whole number from `low` to `high`, for a uniform random number `u` from 0 to 1."""
    return low + int(u * (high - low + 1))


def _start(extent: int, length: int, core_start: int, core_end: int, u: float) -> int:
    """Where a window of `length` starts, if it is to reach both ends of the core."""
    if length >= extent:
        return _between(extent - length, 0, u)
    high = min(extent - length, core_start)
    return _between(min(high, max(0, core_end - length)), high, u)


def full_extent(shape: tuple[int, ...], aspect: float | None) -> tuple[float, float]:
    """The height and width of the smallest window with that aspect ratio that holds the image."""
    height, width = shape[:2]
    if aspect is None:
        return height, width
    return max(height, width / aspect), max(width, height * aspect)


def choose_window(
    shape: tuple[int, ...],
    gaze: GazeWeights | None,
    rule: CropRule,
    aspect: float | None = None,
    max_degrees: float = 0.0,
    mirrored: bool = False,
) -> Choice[Window]:
    """A window with `aspect`, or the image's aspect ratio. The fallback zooms and rotates less."""
    height, width = shape[:2]
    full_height, full_width = full_extent(shape, aspect)
    if gaze is not None and gaze.empty:
        gaze = None
    # Sampling only among windows that can succeed keeps views varied around a small lesion.
    left, top, right, bottom = gaze.core(rule.keep) if gaze else (width, height, 0, 0)
    tightest = min(full_width / max(right - left, 1), full_height / max(bottom - top, 1))
    zoom_range = max(min(tightest, rule.max_zoom) - rule.min_zoom, 0)
    pivot = (left + right) / 2, (top + bottom) / 2  # so that rotating leaves the gaze in view
    for strength in _STRENGTHS:
        zoom_u, x_u, y_u, angle_u = np.random.random_sample(4).tolist()
        zoom = 1 + (rule.min_zoom + zoom_u * zoom_range - 1) * strength
        across, down = max(1, round(full_width / zoom)), max(1, round(full_height / zoom))
        window = Window(
            _start(width, across, left, right, x_u),
            _start(height, down, top, bottom, y_u),
            across,
            down,
            math.radians(max_degrees * strength * (2 * angle_u - 1)),
            mirrored,
            pivot,
            rigid=aspect is not None,
        )
        if gaze is None:
            return Choice(window, None)
        if (kept := gaze.inside(window.frame())) >= rule.keep:
            return Choice(window, kept, strength < 1)
    across, down = round(full_width), round(full_height)
    whole = Window((width - across) // 2, (height - down) // 2, across, down, 0.0, mirrored)
    return Choice(whole, 1.0, True)


def choose_box(
    shape: tuple[int, ...],
    gaze: GazeWeights | None,
    rule: CutoutRule,
    window: Choice[Window] | None = None,
) -> Choice[Box | None]:
    """A box inside an image of `shape`, or inside that view of `window`.

    What it keeps is a fraction of what the window kept. The fallback is a smaller box, or none.
    """
    height, width = shape[:2]
    a, b, c, d, e, f = (window.value if window else Window(0, 0, width, height)).frame()
    shortest, longest = rule.sides(shape)
    in_view = (window.kept or 0) if window else 1
    for strength in _STRENGTHS:
        across_u, down_u, x_u, y_u = np.random.random_sample(4).tolist()
        across = math.ceil(min(width, _between(shortest, longest, across_u)) * strength)
        down = math.ceil(min(height, _between(shortest, longest, down_u)) * strength)
        left, top = _between(0, width - across, x_u), _between(0, height - down, y_u)
        box = left, top, left + across, top + down
        if gaze is None or gaze.empty or not in_view:
            return Choice(box, None)
        sx, sy = width / across, height / down
        frame = a * sx, b * sx, c * sx - left / across, d * sy, e * sy, f * sy - top / down
        least, most = gaze.bounds(frame)
        hopeless = least > (1 - rule.keep) * in_view
        lost = least if hopeless or least == most else gaze.touching(frame)
        if (kept := max(0.0, 1 - lost / in_view)) >= rule.keep:
            return Choice(box, kept, strength < 1)
    return Choice(None, 1.0, True)
