"""The column-based exports, each as a declaration."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from .readings import RowStatus, drop

TEXT_ROLES = ('image', 'reader', 'trial', 'fixation', 'event', 'valid')
# Pupil Player's own default.
MIN_PUPIL_CONFIDENCE = 0.6
SAME_ONSET_MS = 20


@dataclass(frozen=True)
class Format:
    """Which columns of a table play which role in `Export.rows`.

    Attributes:
        required, optional: For each role, patterns for its `tables.column_name`, the best first,
            with spaces between them. A role that ends in `_s` is read in seconds into `_ms`.
        no_image: Lower-case names that the recorder writes while it shows no image.
        tidy: Applies the format's own rules to the rows, in place.
    """

    name: str
    coordinates: str
    required: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    no_image: tuple[str, ...] = ()
    tidy: Callable[[pd.DataFrame], None] | None = None

    def find_columns(self, names: Sequence[str], chosen: Mapping[str, str]) -> dict[str, str]:
        """Map roles to the header's names. The user's `chosen` names come first."""
        found = {}
        for role, patterns in {**self.required, **self.optional}.items():
            matches = (n for pattern in patterns.split() for n in names if re.fullmatch(pattern, n))
            if name := next(matches, None):
                found[role] = name
        return found | {role: name for role, name in chosen.items() if name in names}

    def missing(self, names: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
        found = self.find_columns(names, chosen)
        return [role for role in self.required if role not in found]


def _is_false(flags: pd.Series) -> pd.Series:
    # Spreadsheets translate TRUE, but never to a word that starts with F.
    return flags.str.fullmatch(r'(?i)f.*|0([.,]0*)?|')


def _tidy_pro_lab(rows: pd.DataFrame) -> None:
    event = rows['event'].str.lower()
    drop(rows, event == 'eyesnotfound', RowStatus.INVALID)
    drop(rows, event != 'fixation', RowStatus.MOVING)


def _tidy_studio(rows: pd.DataFrame) -> None:
    drop(rows, rows['fixation'] == '', RowStatus.MOVING)


def _tidy_gazepoint(rows: pd.DataFrame) -> None:
    drop(rows, _is_false(rows['valid']), RowStatus.INVALID)
    if 'fixation' not in rows:
        # The duration grows with the clock, so the rows of one fixation share an onset.
        onset = rows['time_ms'] - rows['duration_ms']
        rows['fixation'] = (~(onset.diff().abs() < SAME_ONSET_MS)).cumsum()


def _tidy_pupil(rows: pd.DataFrame) -> None:
    rows['y'] = 1 - rows['y']
    if 'confidence' in rows:
        drop(rows, ~(rows['confidence'] >= MIN_PUPIL_CONFIDENCE), RowStatus.INVALID)


def _tidy_reflacx(rows: pd.DataFrame) -> None:
    rows['duration_ms'] = rows['end_ms'] - rows['start_ms']
    # Readers zoomed in, so the interface covers a part of the image's coordinates.
    for axis in 'xy':
        if {f'{axis}min', f'{axis}max'} <= set(rows):
            hidden = (rows[axis] < rows[f'{axis}min']) | (rows[axis] > rows[f'{axis}max'])
            drop(rows, hidden, RowStatus.OFF_IMAGE)


_PIXELS = '(_(dacs|rcs)_?px|_px)?'
_PRO_LAB = Format(
    'tobii-pro-lab',
    'screen-pixels',
    required=dict(
        x=f'fixation_point_x{_PIXELS}',
        y=f'fixation_point_y{_PIXELS}',
        event='eye_movement_type',
        fixation='eye_movement_type_index',
        duration_ms='(gaze|eye_movement)_event_duration(_ms)?',
    ),
    optional=dict(
        image='presented_media_name presented_stimulus_name',
        reader='participant_name',
        trial='recording_name',
        left=f'presented_media_position_x{_PIXELS}',
        top=f'presented_media_position_y{_PIXELS}',
        width=f'presented_media_width{_PIXELS}',
        height=f'presented_media_height{_PIXELS}',
        screen_width=f'recording_resolution_width{_PIXELS}',
        screen_height=f'recording_resolution_height{_PIXELS}',
    ),
    no_image=('', 'eyetracker calibration'),
    tidy=_tidy_pro_lab,
)
_GAZEPOINT = Format(
    'gazepoint',
    'screen-fractions',
    required=dict(x='fpogx', y='fpogy', duration_s='fpogd', valid='fpogv', fixation='fpogid fpogs'),
    optional=dict(image='media_name', trial='media_id'),
    no_image=('',),
    tidy=_tidy_gazepoint,
)
_CURRENT_FIX = dict(x='current_fix_x', y='current_fix_y', duration_ms='current_fix_duration')

# The first whose required columns are all there is the file's format.
FORMATS = (
    replace(
        _PRO_LAB,
        coordinates='image-fractions',
        required={
            **_PRO_LAB.required,
            'x': 'fixation_point_x_mcs_?norm',
            'y': 'fixation_point_y_mcs_?norm',
        },
    ),
    _PRO_LAB,
    Format(
        'tobii-studio',
        'shown-pixels',
        required=dict(
            x='mappedfixationpointx',
            y='mappedfixationpointy',
            fixation='fixationindex',
            duration_ms='fixationduration',
            width='mediawidth',
            height='mediaheight',
        ),
        optional=dict(image='stimuliname', reader='participantname', trial='recordingname'),
        no_image=('', 'no media'),
        tidy=_tidy_studio,
    ),
    Format(
        'gazemedseg',
        'image-fractions',
        required=dict(_CURRENT_FIX, image='image', width='image_width', height='image_height'),
        optional=dict(reader='recording_session_label'),
    ),
    Format(
        'eyelink-viewer',
        'screen-pixels',
        required=_CURRENT_FIX,
        optional=dict(image='image', reader='recording_session_label', trial='trial_index'),
        no_image=('', '.'),
    ),
    replace(
        _GAZEPOINT,
        name='egd-cxr',
        coordinates='image-pixels',
        required={**_GAZEPOINT.required, 'x': 'x_original', 'y': 'y_original', 'image': 'dicom_id'},
        optional=dict(trial='session_id'),
    ),
    _GAZEPOINT,
    replace(
        _GAZEPOINT,
        required=dict(
            x='fpogx', y='fpogy', duration_s='fpogd', valid='fpogv', time_s=r'time(_\d.*)?'
        ),
    ),
    Format(
        'pupil-core',
        'image-fractions',
        required=dict(
            x='norm_pos_x',
            y='norm_pos_y',
            fixation='fixation_id',
            duration_ms='duration',
            # Without it the coordinates are the scene camera's, not a surface's.
            valid='on_surf',
        ),
        tidy=_tidy_pupil,
    ),
    Format(
        'pupil-core',
        'image-fractions',
        required=dict(x='x_norm', y='y_norm', confidence='confidence', time_s='gaze_timestamp'),
        tidy=_tidy_pupil,
    ),
    Format(
        'reflacx',
        'image-pixels',
        required=dict(
            x='x_position',
            y='y_position',
            start_s='timestamp_start_fixation',
            end_s='timestamp_end_fixation',
        ),
        optional={edge: f'{edge}_shown_from_image' for edge in ('xmin', 'xmax', 'ymin', 'ymax')},
        tidy=_tidy_reflacx,
    ),
    Format(
        'plain',
        'image-pixels',
        required=dict(x='x x_px', y='y y_px'),
        optional=dict(
            image='image image_(name|file|path|id) file_?name',
            reader='reader (reader|participant|observer|subject)(_id|_name)?',
            trial='trial',
            # Durations are only compared with each other, so an unnamed unit does no harm.
            duration_ms='duration_ms (fix(ation)?_)?dur(ation)?(_ms)?',
            duration_s='duration_s',
            time_ms='time(stamp)?_ms',
            time_s='time(stamp)?_s',
        ),
    ),
)
