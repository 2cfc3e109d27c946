"""EyeLink ASC files: the tracker's own fixations, and the messages that say what was shown.

pymovements 0.28 does not serve here. It returns no position for an EFIX line, passes over one
with a negative coordinate, and parses every sample line, which we do not need.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FocusError
from ...tables import column_name, open_text
from .readings import Export, RowStatus, drop, new_rows

_SIGNATURE = re.compile(r'\*\* (CONVERTED FROM|DATE:)|MSG\s+\d+|EFIX\s+[LR]\s')
_MESSAGE = re.compile(r'MSG\s+(\d+\.?\d*)\s+(?:(-?\d+)\s+)?(.*)')
_IMAGE_LOAD = re.compile(
    r'!V IMGLOAD (?:FILL (?P<filling>.+)|(?P<anchor>CENTER|TOP_LEFT) (?P<image>.+?)'
    r'(?P<numbers>(?: -?[\d.]+ -?[\d.]+){1,2}))'
)


@dataclass
class _Trial:
    name: str = ''
    fixations: list[dict[str, Any]] = field(default_factory=list)
    displays: list[tuple[float, dict[str, Any]]] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    def display_at(self, time: float) -> dict[str, Any]:
        shown = [display for display in self.displays if display[0] <= time]
        images = [display for display in self.displays if display[1]]
        if len(images) == 1 and images[0][0] > self.fixations[-1]['end']:
            # Some scripts name the image only once the trial is over.
            shown = images
        return max(reversed(shown), key=lambda display: display[0])[1] if shown else {}


class _Session:
    """Follows a file's lines."""

    def __init__(self) -> None:
        self.trials = [_Trial()]
        # Variables may follow the message that ends their trial.
        self.last_started = self.trials[0]
        self.screen: dict[str, float] = {}

    def read_fixation(self, line: str, number: int) -> None:
        _, eye, *cells = line.split()
        start, end, duration, x, y = (math.nan if c == '.' else float(c) for c in cells[:5])
        if eye not in ('L', 'R') or not start <= end:
            raise ValueError(line)
        fixation = dict(line=number, eye=eye, start=start, end=end, duration_ms=duration, x=x, y=y)
        self.trials[-1].fixations.append(fixation | self.screen)

    def read_message(self, time: float, words: list[str]) -> None:
        match words:
            case ['TRIALID', *name]:
                self.last_started = _Trial(' '.join(name))
                self.trials.append(self.last_started)
            case ['TRIAL_RESULT', *_]:
                self.trials.append(_Trial())
            case ['DISPLAY_COORDS' | 'GAZE_COORDS', *_, left, top, right, bottom]:
                # Recorders write the last pixel (1279) or the size (1280), and sizes are even.
                self.screen = dict(
                    screen_width=2 * math.ceil((float(right) - float(left)) / 2),
                    screen_height=2 * math.ceil((float(bottom) - float(top)) / 2),
                )
            case ['!V', 'TRIAL_VAR', name, *value]:
                self.last_started.variables[column_name(name)] = ' '.join(value).strip('"')
            case ['!V', 'CLEAR', *_]:
                self.trials[-1].displays.append((time, {}))
            case ['!V', 'IMGLOAD', *_]:
                self.trials[-1].displays.append((time, _read_display(' '.join(words))))


def _read_display(message: str) -> dict[str, Any]:
    if not (load := _IMAGE_LOAD.fullmatch(message)):
        raise ValueError(message)
    if load['filling']:
        return dict(image=load['filling'].strip('"'), fills_screen=True)
    anchor = ('centre_x', 'centre_y') if load['anchor'] == 'CENTER' else ('left', 'top')
    numbers = map(float, load['numbers'].split())
    place = dict(zip((*anchor, 'width', 'height'), numbers, strict=False))
    return dict(place, image=load['image'].strip('"'))


def is_asc(lines: Sequence[str]) -> bool:
    return any(_SIGNATURE.match(line) for line in lines)


def read_asc(path: Path, image_variable: str | None) -> tuple[Export, set[str]]:
    """Read the fixations. Also say whether `image_variable`, a TRIAL_VAR, named their images."""
    trials = [trial for trial in _read_trials(path) if trial.fixations]
    if not trials:
        raise FocusError(f'{path} has no EFIX line. Convert it again with its events.')
    by_variable = any(image_variable in trial.variables for trial in trials)
    records = []
    for trial in trials:
        _join_eyes(trial.fixations)
        for fixation in trial.fixations:
            record = fixation | trial.display_at((fixation['start'] + fixation['end']) / 2)
            if record.pop('fills_screen', False) and 'screen_width' in record:
                size = dict(width=record['screen_width'], height=record['screen_height'])
                record |= dict(size, left=0.0, top=0.0)
            if by_variable:
                record['image'] = trial.variables.get(str(image_variable), '')
            records.append(record | {'trial': trial.name})

    rows = new_rows(pd.DataFrame(records).set_index('line').fillna({'image': ''}))
    if 'image' in rows:
        drop(rows, rows['image'] == '', RowStatus.NO_IMAGE)
    drop(rows, rows.pop('is_second_eye'), RowStatus.REPEAT)
    return Export(path, 'eyelink-asc', 'screen-pixels', rows), {'image'} if by_variable else set()


def _read_trials(path: Path) -> list[_Trial]:
    session = _Session()
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            try:
                if line.startswith('EFIX'):
                    session.read_fixation(line, number)
                elif line.startswith('MSG') and (message := _MESSAGE.match(line)):
                    time, delay, words = message.groups()
                    session.read_message(float(time) - float(delay or 0), words.split())
            except (ValueError, OverflowError) as error:
                raise FocusError(
                    f'{path}, line {number}: cannot read {line.strip()[:60]!r}. '
                    'Correct or remove that line.'
                ) from error
    return session.trials


def _join_eyes(fixations: list[dict[str, Any]]) -> None:
    """Count once what both eyes recorded, midway between them where the two clearly pair."""
    seen = [f for f in fixations if not math.isnan(f['x'] + f['y'])]
    lefts = sorted((f for f in seen if f['eye'] == 'L'), key=lambda f: f['start'])
    starts, ends = (np.array([left[key] for left in lefts]) for key in ('start', 'end'))
    for fixation in fixations:
        fixation['is_second_eye'] = False
    for right in (f for f in seen if f['eye'] == 'R'):
        overlapping = lefts[ends.searchsorted(right['start']) : starts.searchsorted(right['end'])]
        for left in overlapping:
            shared = min(left['end'], right['end']) - max(left['start'], right['start'])
            right['is_second_eye'] |= shared > right['duration_ms'] / 2 or len(overlapping) > 1
            if shared > max(left['duration_ms'], right['duration_ms']) / 2:
                left.update({k: (left[k] + right[k]) / 2 for k in ('x', 'y', 'duration_ms')})
