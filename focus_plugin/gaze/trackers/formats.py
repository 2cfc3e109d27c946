"""The column-based exports, each as a declaration."""

from dataclasses import replace

import pandas as pd

from .boxes import BOX_FORMATS
from .layout import Format
from .readings import RowStatus, drop
from .smi import SMI_FORMATS
from .tobii import TOBII_FORMATS

# Pupil Player's own default.
MIN_PUPIL_CONFIDENCE = 0.6
SAME_ONSET_MS = 20


def _tidy_gazepoint(rows: pd.DataFrame) -> None:
    if 'fixation' not in rows:
        # The duration grows with the clock, so the rows of one fixation share an onset.
        onset = rows['time_ms'] - rows['duration_ms']
        rows['fixation'] = (~(onset.diff().abs() < SAME_ONSET_MS)).cumsum()


def _tidy_pupil_core(rows: pd.DataFrame) -> None:
    rows['y'] = 1 - rows['y']
    if 'confidence' in rows:
        drop(rows, ~(rows['confidence'] >= MIN_PUPIL_CONFIDENCE), RowStatus.INVALID)


def _tidy_imotions(rows: pd.DataFrame) -> None:
    drop(rows, rows['fixation'].isin(['', '-1']), RowStatus.MOVING)


def _tidy_reflacx(rows: pd.DataFrame) -> None:
    # Readers zoomed in, so the interface covers a part of the image's coordinates.
    for axis in 'xy':
        if {f'{axis}min', f'{axis}max'} <= set(rows):
            hidden = (rows[axis] < rows[f'{axis}min']) | (rows[axis] > rows[f'{axis}max'])
            drop(rows, hidden, RowStatus.OFF_IMAGE)


def _pupil_cloud(coordinates: str, where: str, unit: str) -> tuple[Format, Format]:
    """The fixations and the samples of one kind of enrichment."""
    optional = dict(reader='recording_id')
    fixations = dict(
        x=f'fixation_x_{unit}',
        y=f'fixation_y_{unit}',
        duration_ms='duration_ms',
        fixation='fixation_id',
        marker=f'fixation_detected_{where}',
    )
    samples = dict(
        x=f'gaze_position_{where}_x_{unit}',
        y=f'gaze_position_{where}_y_{unit}',
        time_ns='timestamp_ns',
    )
    # Neon Player writes the same columns without sections, and its origin may differ.
    return (
        Format('pupil-cloud', coordinates, dict(fixations, trial='section_id'), optional),
        Format('pupil-cloud', coordinates, dict(samples, trial='section_id'), optional),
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
_MICRO = '[u\N{GREEK SMALL LETTER MU}]s'
PLAIN = Format(
    'plain',
    'image-pixels',
    required=dict(x='x x_px', y='y y_px'),
    optional=dict(
        image='image image_(name|file|path|id) file_?name',
        reader='reader (reader|participant|observer|subject)(_id|_name)?',
        trial='trial',
        width='image_width',
        height='image_height',
        duration_ms='duration_ms (fix(ation)?_)?dur(ation)?_ms',
        duration_s='duration_s',
        duration_us=f'duration_{_MICRO}',
        duration='(fix(ation)?_)?dur(ation)?',
        time_ms='time(stamp)?_ms',
        time_s='time(stamp)?_s',
        time_us=f'time(stamp)?_{_MICRO}',
        time_ns='time(stamp)?_ns',
    ),
)

# The first whose required columns are all there is the file's format.
FORMATS = (
    *TOBII_FORMATS,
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
            duration='duration',
            # Without it the coordinates are the scene camera's, not a surface's.
            marker='on_surf',
        ),
        tidy=_tidy_pupil_core,
    ),
    Format(
        'pupil-core',
        'image-fractions',
        required=dict(x='x_norm', y='y_norm', confidence='confidence', time_s='gaze_timestamp'),
        tidy=_tidy_pupil_core,
    ),
    *_pupil_cloud('image-fractions', 'on_surface', 'normalized'),
    *_pupil_cloud('image-pixels', 'in_reference_image', 'px'),
    Format(
        'pupil-cloud',
        'image-pixels',
        required=dict(x='(gaze|fixation)_x_px', y='(gaze|fixation)_y_px', marker='section_id'),
        refusal="its gaze is in the glasses' scene video. In Pupil Cloud, export a Marker Mapper "
        'or a Reference Image Mapper enrichment',
    ),
    *SMI_FORMATS,
    Format(
        'imotions',
        'screen-pixels',
        required=dict(
            x='fixation_?x',
            y='fixation_?y',
            fixation='fixationseq fixation_index fixation_index_by_stimulus',
            duration_ms='fixation_?duration',
        ),
        optional=dict(image='sourcestimuliname stimulusname', reader='respondent_name name'),
        no_image=('',),
        reader=r'#Respondent Name[,;\t]+([^,;\t\n]+)',
        tidy=_tidy_imotions,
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
    *BOX_FORMATS,
    PLAIN,
)
