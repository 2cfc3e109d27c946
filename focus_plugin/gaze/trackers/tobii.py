"""The exports of Tobii Pro Lab, Tobii Studio and the Tobii Pro SDK."""

import re
from dataclasses import replace

import pandas as pd

from .layout import Format
from .readings import RowStatus, drop


def _tidy_pro_lab(rows: pd.DataFrame) -> None:
    event = rows['event'].str.lower()
    drop(rows, event == 'eyesnotfound', RowStatus.INVALID)
    drop(rows, event != 'fixation', RowStatus.MOVING)


def _stack_snapshots(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Each snapshot has columns of its own. Give each one rows of its own instead."""
    titles, parts = table.attrs['titles'], []
    snapshots = [name for name in table if re.fullmatch(_MAPPED_X, name)]
    names = {re.sub(r'_(mcs_?)?px(?=_|$)', '', name): name for name in table}
    is_mapped = (table[snapshots] != '').any(axis=1)
    for x in snapshots:
        label = re.sub(r'(?i)^.*?x\b|[\[(]\s*(mcs ?)?px\s*[\])]', '', titles[x]).strip()[1:-1]
        suffix = re.sub(r'^mapped_fixation_x|_(mcs_?)?px(?=_|$)', '', x)
        cells = {
            role: table.get(names.get(start + suffix), '')
            for role, start in _SNAPSHOT_COLUMNS.items()
        }
        parts.append(table.assign(snapshot=label, **cells)[(table[x] != '') | ~is_mapped])
        is_mapped |= True  # a row that is on no snapshot is counted once
    columns.update({role: role for role in ('snapshot', *_SNAPSHOT_COLUMNS)})
    return pd.concat(parts)


def _tidy_glasses(rows: pd.DataFrame) -> None:
    """The durations are those of the scene camera's events, so each row brings its part of one."""
    recording = list(rows.columns.intersection(['reader', 'trial']))
    kind = rows['event'].str.lower().to_numpy()
    events = [kind, *(rows[key].to_numpy() for key in (*recording, 'fixation', 'duration_ms'))]
    lines = pd.Series(~rows.index.duplicated()).groupby(events, dropna=False).transform('sum')
    place = rows[[*recording, 'snapshot', 'x', 'y']]
    fixations = (place != place.shift()).any(axis=1).cumsum().to_numpy()
    parts = rows['duration_ms'] / lines.to_numpy()
    rows['duration_ms'] = parts.groupby(fixations).transform('sum')
    rows['fixation'] = pd.Categorical(fixations)
    drop(rows, rows['x'].isna() & (kind == 'fixation'), RowStatus.OFF_IMAGE)
    drop(rows, rows['x'].isna(), RowStatus.MOVING)


def _tidy_studio(rows: pd.DataFrame) -> None:
    if 'fixation' in rows:
        drop(rows, rows['fixation'] == '', RowStatus.MOVING)


def _split_pairs(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """The SDK gives a point as a tuple, which scripts write as (0.25, 0.75)."""
    for x, y in (('x', 'y'), ('x2', 'y2')):
        if (name := columns.get(x)) and name == columns.get(y):
            pairs = table[name].str.strip('()[] ').str.replace(r'\s*[,;\s]\s*', ' ', regex=True)
            columns[x], columns[y] = f'{name} x', f'{name} y'
            halves = pairs.str.partition(' ').reindex(columns=[0, 2]).astype(str)
            table = table.assign(**{columns[x]: halves[0], columns[y]: halves[2]})
    return table


_PIXELS = '(_(dacs|rcs)_?px|_px)?'
_EVENTS = dict(
    event='eye_movement_type',
    fixation='eye_movement_type_index',
    duration_ms='(gaze|eye_movement)_event_duration(_ms)?',
)
_RECORDING = dict(reader='participant_name', trial='recording_name')
_PRESENTED = 'presented_media_name presented_stimulus_name'
_PRO_LAB = Format(
    'tobii-pro-lab',
    'screen-pixels',
    required=dict(x=f'fixation_point_x{_PIXELS}', y=f'fixation_point_y{_PIXELS}', **_EVENTS),
    optional=dict(
        _RECORDING,
        image=_PRESENTED,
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
_MAPPED_X = 'mapped_fixation_x(?!.*mcs_?norm)(_.*)?'
_SNAPSHOT_COLUMNS = dict(
    x='mapped_fixation_x', y='mapped_fixation_y', width='media_width', height='media_height'
)
_STUDIO = Format(
    'tobii-studio',
    'shown-pixels',
    required=dict(
        x='mappedfixationpointx fixationpointx_mcspx',
        y='mappedfixationpointy fixationpointy_mcspx',
        duration_ms='fixationduration gazeeventduration',
    ),
    optional=dict(
        image='stimuliname medianame',
        reader='participantname',
        trial='recordingname',
        fixation='fixationindex',
        width='mediawidth',
        height='mediaheight',
    ),
    no_image=('', 'no media'),
    screen=r'Screen resolution\W+(\d+) x (\d+)',
    tidy=_tidy_studio,
)
_POINT = 'gaze_point_on_display_area'
SDK = Format(
    'tobii-sdk',
    'screen-fractions',
    required=dict(
        x=f'left_{_POINT}(_x)? right_{_POINT}(_x)?',
        y=f'left_{_POINT}(_y)? right_{_POINT}(_y)?',
        # The SDK counts microseconds, but the scripts that write these files often convert.
        time='system_time_stamp device_time_stamp',
    ),
    optional=dict(
        x2=f'right_{_POINT}(_x)?',
        y2=f'right_{_POINT}(_y)?',
        valid='left_gaze_point_validity',
        valid2='right_gaze_point_validity',
    ),
    prepare=_split_pairs,
)

TOBII_FORMATS = (
    replace(
        _PRO_LAB,
        coordinates='image-fractions',
        required=dict(_EVENTS, x='fixation_point_x_mcs_?norm', y='fixation_point_y_mcs_?norm'),
    ),
    # Only a screen project presents media. It may have snapshots too, for its videos.
    replace(_PRO_LAB, required=dict(_PRO_LAB.required, marker=_PRESENTED)),
    Format(
        'tobii-pro-lab',
        'image-pixels',
        required=dict(_EVENTS, x=_MAPPED_X, y='mapped_fixation_y(_.*)?'),
        optional=_RECORDING,
        also_reads='(mapped_fixation_[xy]|media_width|media_height)(_.*)?',
        prepare=_stack_snapshots,
        tidy=_tidy_glasses,
    ),
    replace(
        _PRO_LAB,
        required=dict(_PRO_LAB.required, marker='(gaze_point_3d|gyro|accelerometer)_x(_.*)?'),
        refusal="its gaze is in the glasses' scene video. In Pro Lab, map it onto a snapshot, "
        'and export the Mapped fixation columns',
    ),
    _PRO_LAB,
    _STUDIO,
    replace(
        _STUDIO,
        required=dict(x='gazepointx_mcspx', y='gazepointy_mcspx', time_ms='recordingtimestamp'),
        tidy=None,
    ),
    SDK,
)
