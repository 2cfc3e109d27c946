"""The exports of SMI's IDF Converter and BeGaze: tables of samples, and logs of events."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from ...errors import FocusError
from ...images import strip_image_suffix
from ...tables import Header, find_header
from ...text_files import open_text
from .fixation_log import Fixation, Shown, Trial, log_rows, unreadable_line
from .image_names import ImageFolder
from .layout import TEXT_ROLES, Format
from .readings import Export, constant

EVENT_COLUMNS = ('event_type', 'trial', 'start', 'end', 'location_x', 'location_y')
_SUBJECT = r'Subject:[,;\t" ]+([^,;\t\n]+)'
_STIMULUS = r'Stimulus:[,;\t" ]+([^,;\t\n"]+)'


def _image_in(message: str) -> str | None:
    """A stimulus is announced by the name of its file. A video or a text gives '', for no image."""
    name = message.rpartition('Message:')[2].strip()
    if strip_image_suffix(name) != name:
        return name
    return '' if re.search(r'\.[a-z]\w{2,3}$', name.lower()) else None


def _keep_samples(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Messages stand between the samples, with their text in the first column of numbers."""
    is_sample = table[columns.pop('event')].str.upper() == 'SMP'
    named = table.loc[~is_sample, columns.pop('message')].map(_image_in).dropna()
    if 'image' not in columns and (named != '').any():
        columns['image'] = 'message'
        table = table.assign(message=named.reindex(table.index).ffill().fillna(''))
    return _without_dashes(table[is_sample], columns)


def _without_dashes(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """SMI writes a dash for a missing value."""
    numbers = {name for role, name in columns.items() if role not in TEXT_ROLES}
    return table.assign(**{name: table[name].where(table[name] != '-', '') for name in numbers})


def _either_eye(pattern: str, eyes: Sequence[str]) -> str:
    return ' '.join(pattern.format(eye) for eye in eyes)


SMI_FORMATS = (
    Format(
        'smi',
        'screen-pixels',
        required=dict(
            x=_either_eye('{}_por_x_px', 'lrb'),
            y=_either_eye('{}_por_y_px', 'lrb'),
            time_us='time',
            event='type',
            message='[lrb]_.*',
        ),
        optional=dict(x2='r_por_x_px', y2='r_por_y_px', image='stimulus', trial='trial'),
        no_image=('', '-'),
        screen=r'Calibration Area\W+(\d+)\W+(\d+)',
        reader=_SUBJECT,
        prepare=_keep_samples,
    ),
    Format(
        'smi',
        'screen-pixels',
        required=dict(
            x=_either_eye('point_of_regard_{}_x_px', ['left', 'right', 'binocular']),
            y=_either_eye('point_of_regard_{}_y_px', ['left', 'right', 'binocular']),
            time_ms='recordingtime_ms',
        ),
        optional=dict(
            x2='point_of_regard_right_x_px',
            y2='point_of_regard_right_y_px',
            image='stimulus',
            reader='participant',
            trial='trial',
        ),
        no_image=('', '-', 'noimage'),
        prepare=_without_dashes,
    ),
)


def find_event_header(lines: Sequence[str]) -> Header | None:
    """The header of the fixations, which is one of several above the events."""
    return find_header(lines, lambda names: set(EVENT_COLUMNS) <= set(names))


def read_events(path: Path, lines: Sequence[str], header: Header, images: ImageFolder) -> Export:
    """Read the fixations of both eyes, and the messages that name their images."""
    log = Trial()
    places = [header.names.index(name) for name in EVENT_COLUMNS]
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            if not line.lstrip('" ').lower().startswith(('fixation', 'userevent')):
                continue
            try:
                cells = next(csv.reader([line], delimiter=header.separator))
                if cells[0].strip().lower() != 'userevent':
                    log.fixations.append(_fixation(number, *(cells[p].strip() for p in places)))
                    continue
                message = header.separator.join(cells[4:]).rstrip(header.separator)
                if (image := _image_in(message)) is not None:
                    log.displays.append((float(cells[3]) / 1000, Shown(image) if image else None))
            except (ValueError, IndexError, csv.Error) as error:
                raise unreadable_line(path, number, line) from error
    if not log.fixations:
        raise FocusError(f'{path} has no fixation. Export it again with its fixations.')

    preamble = ''.join(lines[: header.line])
    stimulus = re.search(_STIMULUS, preamble)
    if not log.displays and stimulus and (image := _image_in(stimulus[1])):
        log.displays = [(0, Shown(image))]
    rows = log_rows([log], images)
    if subject := re.search(_SUBJECT, preamble):
        rows['reader'] = constant(subject[1].strip('" '), len(rows))
    return Export(path, 'smi', 'screen-pixels', rows)


def _fixation(line: int, kind: str, trial: str, *numbers: str) -> Fixation:
    start_us, end_us, x, y = (float(cell.replace(',', '.')) for cell in numbers)
    start, end, eye = start_us / 1000, end_us / 1000, kind[-1].upper()
    if not start <= end:
        raise ValueError(numbers)
    times = dict(start=start, end=end, duration_ms=end - start)
    return dict(times, line=line, trial=trial, eye=eye, x=x, y=y)
