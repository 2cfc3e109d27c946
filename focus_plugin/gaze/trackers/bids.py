"""Eye tracking in BIDS: a table without a header, which JSON files beside and above it describe."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import FocusError
from ...tables import Header, read_numbers, read_rows, read_table
from ...text_files import open_text, read_json
from .columns import read_columns
from .layout import Format
from .options import ImportOptions
from .readings import Export, RowStatus, constant, drop
from .tobii import SDK

_NAME = re.compile(r'(.*_)?physio\.tsv(\.gz)?')
BIDS = Format(
    'bids', 'screen-pixels', dict(x='x_coordinate', y='y_coordinate'), dict(time='timestamp')
)
# The fraction of the screen at which each `ScreenOrigin` lies.
_ORIGINS = dict(top=0.0, left=0.0, center=0.5, bottom=1.0, right=1.0)


def is_recording(path: Path, lines: Sequence[str]) -> bool:
    has_header = lines and not re.match(r'[-\d]|n/a', lines[0])
    return bool(_NAME.fullmatch(path.name)) and not has_header


def _applicable(path: Path, ending: str) -> Iterator[Path]:
    """The files whose entities are all in the recording's name, from the data set's root down."""
    folders = list(path.absolute().parents)
    root = next((n for n, f in enumerate(folders) if (f / 'dataset_description.json').exists()), 0)
    entities = set(path.name.split('_')[:-1])
    for folder in reversed(folders[: root + 1]):
        for file in sorted(folder.glob(f'*{ending}'), key=lambda file: len(file.name)):
            *own, last = file.name.split('_')
            if last == ending and set(own) <= entities:
                yield file


def _metadata(path: Path) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for file in _applicable(path, 'events.json'):
        metadata |= {k: v for k, v in read_json(file).items() if k == 'StimulusPresentation'}
    for file in _applicable(path, 'physio.json'):
        metadata |= read_json(file)
    return metadata


def read_physio(
    path: Path, chosen: Mapping[str, str], options: ImportOptions
) -> tuple[Export, set[str]]:
    """Read one eye's samples. Also say which of the `chosen` roles had a column."""
    metadata = _metadata(path)
    header = Header([str(title) for title in metadata.get('Columns') or ()], '\t', line=0)
    layout = next((each for each in (BIDS, SDK) if not each.missing(header.names, chosen)), None)
    if layout is None:
        raise FocusError(
            f'{path} has no physio.json beside or above it whose Columns has x_coordinate and '
            'y_coordinate. Keep the recording in its BIDS data set.'
        )

    def read(keep: Callable[[str], bool]) -> pd.DataFrame:
        with open_text(path) as text:
            return read_rows(text, header, keep, path)

    export = read_columns(path, read, layout, layout.find_columns(header.names, chosen), options)
    export.format = 'bids'
    try:
        _apply_metadata(export, metadata, options)
        start_s = float(metadata.get('StartTime', 0))
    except FocusError:
        raise
    except (TypeError, KeyError, AttributeError, ValueError) as error:
        raise FocusError(
            f'{path}: a value in its JSON files is missing or wrong ({error}). '
            'Check them with the BIDS validator.'
        ) from error
    if subject := re.search(r'(?:^|_)(sub-[^_]+)', path.name):
        # The files of both eyes, and of all runs, are one reader's.
        export.rows['reader'] = constant(subject[1], len(export.rows))
    used = {role for role, name in chosen.items() if name in header.names}
    if 'image' not in used and _name_images(export, start_s, chosen.get('image', 'stim_file')):
        used |= {'image'} & set(chosen)
    return export, used


def _apply_metadata(export: Export, metadata: Mapping[str, Any], options: ImportOptions) -> None:
    rows = export.rows
    system = metadata.get('SampleCoordinateSystem', 'gaze-on-screen')
    unit = metadata.get('x_coordinate', {}).get('Units', 'pixel')
    if system != 'gaze-on-screen' or unit.lower() not in ('pixel', 'pixels', 'px'):
        raise FocusError(
            f'{export.path} has {system} coordinates in {unit}. '
            'Convert them to pixels on the screen.'
        )
    if 'time_ms' not in rows:
        rows['time_ms'] = (rows.index - 1) * 1000 / float(metadata['SamplingFrequency'])
    presentation = metadata.get('StimulusPresentation', {})
    screen = presentation.get('ScreenResolution')
    if screen := screen if isinstance(screen, list) else options.screen:
        rows['screen_width'], rows['screen_height'] = map(float, screen)
    origin = presentation.get('ScreenOrigin', ['top', 'left'])
    down, across = (_ORIGINS[word] for word in origin)
    if not (down or across) or export.coordinates != 'screen-pixels':
        return
    if down == 0.5 or across == 1 or not screen:
        raise FocusError(
            f'{export.path} has its ScreenOrigin at {origin}, which leaves the direction of an '
            "axis or the screen's size open. Convert the gaze to pixels from the top left."
        )
    rows['x'] += across * rows['screen_width']
    rows['y'] = rows['screen_height'] - rows['y'] if down else rows['y']


def _name_images(export: Export, start_s: float, column: str) -> bool:
    """Give each sample the image of the event that it lies in, if the events name images."""
    rows, files = export.rows, list(_applicable(export.path, 'events.tsv'))
    if not files or not len(rows):
        return False
    events = read_table(files[-1], lambda names: 'onset' in names, expected='onset')
    if not {column, 'duration'} <= set(events):
        return False
    events = events[~events[column].isin(['', 'n/a'])]
    if not len(events):
        return False
    spans = read_numbers(events, ['onset', 'duration'], files[-1])
    for line in spans.index[spans.isna().any(axis=1)]:
        raise FocusError(f'{files[-1]}, line {line}: the image has no onset or duration. Add it.')
    times = rows['time_ms'].to_numpy()
    seconds = (times - np.nanmin(times)) / 1000 + start_s
    order = np.argsort(seconds)
    bounds = np.searchsorted(seconds[order], np.cumsum(spans.to_numpy(), axis=1))
    trials = np.zeros(len(rows), int)
    for number, (first, stop) in enumerate(bounds, 1):
        trials[order[first:stop]] = number
    rows['trial'] = pd.Categorical(trials)
    rows['image'] = pd.Categorical(['', *events[column]])[trials]
    drop(rows, trials == 0, RowStatus.NO_IMAGE)
    return True
