"""Logs that list fixations and, by time, what was on the screen: EyeLink's and SMI's."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FocusError
from .image_names import ImageFolder
from .readings import RowStatus, drop, new_rows

# Images that are announced this close in time belong to one display.
SAME_DISPLAY_MS = 50

# `line`, `eye`, `start`, `end`, `duration_ms`, `x`, `y`, and the screen's size if it is known.
Fixation = dict[str, Any]


@dataclass(frozen=True)
class Shown:
    """An image on the screen. NaN is unknown. If `is_centred`, `left, top` is its centre."""

    image: str
    left: float = math.nan
    top: float = math.nan
    width: float = math.nan
    height: float = math.nan
    is_centred: bool = False

    def placed(self, images: ImageFolder) -> 'Shown':
        """By its corner. An image with a place but no size was shown at the size of its file."""
        width, height = self.width, self.height
        if math.isnan(width + height) and not math.isnan(self.left):
            height, width = images.shape_of_name(self.image) or (0, 0)
        left, top = self.left - self.is_centred * width / 2, self.top - self.is_centred * height / 2
        return Shown(self.image, left, top, width, height)

    def distance(self, x: float, y: float, width: float = 0, height: float = 0) -> float:
        """To a point or a rectangle. It is negative if they overlap, or if a place is unknown."""
        across = max(self.left - x - width, x - self.left - self.width)
        down = max(self.top - y - height, y - self.top - self.height)
        return -1 if math.isnan(across + down) else max(across, down)

    def overlaps(self, other: 'Shown') -> bool:
        same_corner = (self.left, self.top) == (other.left, other.top)
        return same_corner or self.distance(other.left, other.top, other.width, other.height) < 0


@dataclass
class Trial:
    """`displays` has the time at which each image appeared, and None for a cleared screen."""

    name: str = ''
    fixations: list[Fixation] = field(default_factory=list)
    displays: list[tuple[float, Shown | None]] = field(default_factory=list)

    def screens(self, folder: ImageFolder) -> list[tuple[float, list[Shown]]]:
        """From which time on which images were on the screen, the topmost first."""
        screens: list[tuple[float, list[Shown]]] = [(-math.inf, [])]
        stack: list[tuple[float, Shown]] = []
        for time, announced in sorted(self.displays, key=itemgetter(0)):
            shown = announced and announced.placed(folder)
            # Few scripts log that they cleared the screen, so an image ends those that it covers.
            stack = [
                (since, old)
                for since, old in stack
                if shown and (time - since <= SAME_DISPLAY_MS or not old.overlaps(shown))
            ]
            stack += [(time, shown)] if shown else []
            screens.append((time, [old for _, old in reversed(stack)]))
        return screens


def unreadable_line(path: Path, number: int, line: str) -> FocusError:
    return FocusError(
        f'{path}, line {number}: cannot read {line.strip()[:60]!r}. Correct or remove that line.'
    )


def log_rows(trials: Sequence[Trial], folder: ImageFolder) -> pd.DataFrame:
    """One row for each fixation, or one for each of the images that it lay on in turn."""
    records = []
    for trial in (trial for trial in trials if trial.fixations):
        _join_eyes(trial.fixations)
        screens = trial.screens(folder)
        for fixation in trial.fixations:
            parts = list(_parts(fixation, screens, folder)) or [fixation]
            records += [{'trial': trial.name} | part for part in parts]
    rows = new_rows(pd.DataFrame(records).set_index('line').fillna({'image': ''}))
    if 'image' in rows:
        drop(rows, rows['image'] == '', RowStatus.NO_IMAGE)
    drop(rows, rows.pop('is_second_eye'), RowStatus.REPEAT)
    return rows


def _parts(
    fixation: Fixation, screens: list[tuple[float, list[Shown]]], folder: ImageFolder
) -> Iterator[Fixation]:
    start, end = fixation['start'], max(fixation['end'], fixation['start'] + 1)
    fractions: dict[Shown, float] = {}
    first, stop = (bisect(screens, time, key=itemgetter(0)) for time in (start, end))
    for (since, images), (until, _) in pairwise([*screens[first - 1 : stop], (math.inf, [])]):
        if images and (overlap := min(end, until) - max(start, since)) > 0:
            # Gaze beside every image goes to the nearest, where it counts as off the image.
            under = min(images, key=lambda s: max(s.distance(fixation['x'], fixation['y']), 0))
            fractions[under] = fractions.get(under, 0) + overlap / (end - start)
    for shown, fraction in fractions.items():
        # The first moments on a fixation cross are no reason to ask for the cross's file.
        if fraction >= 0.5 or folder.shape_of_name(shown.image):
            yield fixation | vars(shown) | {'duration_ms': fixation['duration_ms'] * fraction}


def _join_eyes(fixations: list[Fixation]) -> None:
    """Count once what both eyes recorded, midway between them where the two clearly pair."""
    seen = [f for f in fixations if not math.isnan(f['x'] + f['y'])]
    lefts = sorted((f for f in seen if f['eye'] == 'L'), key=lambda f: f['start'])
    starts, ends = (np.array([left[key] for left in lefts]) for key in ('start', 'end'))
    for fixation in fixations:
        fixation['is_second_eye'] = False
    for right in (f for f in seen if f['eye'] == 'R'):
        overlapping = lefts[ends.searchsorted(right['start']) : starts.searchsorted(right['end'])]
        for left in overlapping:
            common = min(left['end'], right['end']) - max(left['start'], right['start'])
            right['is_second_eye'] |= common > right['duration_ms'] / 2 or len(overlapping) > 1
            if common > max(left['duration_ms'], right['duration_ms']) / 2:
                left.update({k: (left[k] + right[k]) / 2 for k in ('x', 'y', 'duration_ms')})
