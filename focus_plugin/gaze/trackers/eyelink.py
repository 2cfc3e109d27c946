"""EyeLink ASC files: the tracker's own fixations, and the messages that say what was shown."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import FocusError
from ...tables import column_name
from ...text_files import open_text
from .fixation_log import SAME_DISPLAY_MS, Shown, Trial, log_rows, unreadable_line
from .image_names import ImageFolder
from .readings import Export

_SIGNATURE = re.compile(r'\*\* (CONVERTED FROM|DATE:)|MSG\s+\d+|EFIX\s+[LR]\s')
_MESSAGE = re.compile(r'MSG\s+(\d+\.?\d*)\s+(?:(-?\d+)\s+)?(.*)')
_IMAGE_LOAD = re.compile(
    r'!V IMGLOAD (?:FILL (?P<filling>.+)|(?P<anchor>CENTER|TOP_LEFT) (?P<image>.+?)'
    r'(?P<numbers>(?: -?[\d.]+ -?[\d.]+){1,2}))'
)


@dataclass(frozen=True)
class _Frame:
    """The coordinates of the screen's edges. An experiment may put their origin anywhere."""

    left: float = 0
    top: float = 0
    right: float = math.nan
    bottom: float = math.nan

    def size(self) -> tuple[float, float]:
        # Recorders write the last pixel (1279) or the size (1280), and sizes are even.
        width, height = abs(self.right - self.left), abs(self.bottom - self.top)
        return -2 * (-width // 2), -2 * (-height // 2)

    def to_screen(self, x: float, y: float) -> tuple[float, float]:
        """Pixels from the top left."""
        return (
            self.left - x if self.right < self.left else x - self.left,
            self.top - y if self.bottom < self.top else y - self.top,
        )


@dataclass
class _Trial(Trial):
    start: float = 0
    end: float = 0
    variables: dict[str, str] = field(default_factory=dict)

    def backdate_images(self) -> None:
        """Some scripts log a trial's one display only once the trial is over."""
        times = [time for time, shown in self.displays if shown]
        is_one_display = times and max(times) - min(times) <= SAME_DISPLAY_MS
        if is_one_display and min(times) > self.fixations[-1]['end']:
            self.displays = [(self.start, shown) for _, shown in self.displays if shown]

    def rename_images(self, name: str) -> None:
        """The messages, if there are any, still say where and when the image was shown."""
        if not any(shown for _, shown in self.displays):
            self.displays = [(self.start, Shown(name))]
        self.displays = [(t, shown and replace(shown, image=name)) for t, shown in self.displays]


class _Session:
    """Follows a file's lines."""

    def __init__(self) -> None:
        self.trials = [_Trial()]
        # Variables may follow the message that ends their trial.
        self.last_started = self.trials[0]
        self.last_shown: _Trial | None = None
        self.frames: dict[str, _Frame] = {}
        self.screen = _Frame()

    def read_fixation(self, line: str, number: int) -> None:
        _, eye, *cells = line.split()
        start, end, duration, x, y = (math.nan if c == '.' else float(c) for c in cells[:5])
        if eye not in ('L', 'R') or not start <= end:
            raise ValueError(line)
        x, y = self.frames.get('GAZE_COORDS', self.screen).to_screen(x, y)
        fixation = dict(line=number, eye=eye, start=start, end=end, duration_ms=duration, x=x, y=y)
        fixation['screen_width'], fixation['screen_height'] = self.screen.size()
        self.trials[-1].fixations.append(fixation)
        if self.last_shown and start < self.last_shown.end:
            # A fixation is logged when it ends, which may be after its trial did.
            self.last_shown.fixations.append(dict(fixation))

    def read_message(self, time: float, words: list[str]) -> None:
        match words:
            case ['TRIALID', *name]:
                self.last_started = _Trial(' '.join(name), start=time)
                self._begin(self.last_started)
            case ['TRIAL_RESULT', *_]:
                self._begin(_Trial(start=time))
            case ['DISPLAY_COORDS' | 'GAZE_COORDS' as kind, *_, left, top, right, bottom]:
                self.screen = self.frames[kind] = _Frame(*map(float, (left, top, right, bottom)))
            case ['!V', 'TRIAL_VAR', name, *value]:
                self.last_started.variables[column_name(name)] = ' '.join(value).strip('"')
            case ['!V', 'CLEAR', *_]:
                self.trials[-1].displays.append((time, None))
            case ['!V', 'IMGLOAD', *_]:
                self.trials[-1].displays.append((time, self._read_image(' '.join(words))))

    def _begin(self, trial: _Trial) -> None:
        ended = self.trials[-1]
        if any(shown for _, shown in ended.displays):
            ended.end, self.last_shown = trial.start, ended
            ended.displays.append((ended.end, None))
        self.trials.append(trial)

    def _read_image(self, message: str) -> Shown:
        if not (load := _IMAGE_LOAD.fullmatch(message)):
            raise ValueError(message)
        if load['filling']:
            image, (width, height) = load['filling'].strip('"'), self.screen.size()
            return Shown(image) if math.isnan(width) else Shown(image, 0, 0, width, height)
        image, (x, y, *size) = load['image'].strip('"'), map(float, load['numbers'].split())
        x, y = self.frames.get('DISPLAY_COORDS', self.screen).to_screen(x, y)
        width, height = size or (math.nan, math.nan)
        return Shown(image, x, y, width, height, is_centred=load['anchor'] == 'CENTER')


def is_asc(lines: Sequence[str]) -> bool:
    return any(_SIGNATURE.match(line) for line in lines)


def read_asc(
    path: Path, images: ImageFolder, image_variable: str | None
) -> tuple[Export, set[str]]:
    """Read the fixations. Also say whether `image_variable`, a TRIAL_VAR, named their images."""
    trials = [trial for trial in _read_trials(path) if trial.fixations]
    if not trials:
        raise FocusError(f'{path} has no EFIX line. Convert it again with its events.')
    by_variable = any(image_variable in trial.variables for trial in trials)
    for trial in trials:
        trial.backdate_images()
        if by_variable:
            trial.rename_images(trial.variables.get(str(image_variable), ''))
    rows = log_rows(trials, images)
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
            except ValueError as error:
                raise unreadable_line(path, number, line) from error
    return session.trials
