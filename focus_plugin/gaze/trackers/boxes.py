"""Tables of boxes."""

import numpy as np
import pandas as pd

from .layout import Format
from .readings import RowStatus, drop


def _from_corners(rows: pd.DataFrame) -> None:
    """`width` and `height` beside two corners are the image's, unless they repeat the box's."""
    rows['box_width'], rows['box_height'] = rows['right'] - rows['x'], rows['bottom'] - rows['y']
    if {'width', 'height'} <= set(rows):
        gaps = rows[['width', 'height']].to_numpy() - rows[['box_width', 'box_height']].to_numpy()
        if not (np.abs(gaps) > 1).any():
            del rows['width'], rows['height']


def _from_centre(rows: pd.DataFrame) -> None:
    rows['x'] -= rows['box_width'] / 2
    rows['y'] -= rows['box_height'] / 2


def box_outline(box: np.ndarray) -> np.ndarray:
    """The four corners of left, top, width and height."""
    return box[:2] + np.maximum(box[2:], 0) * np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def outline_boxes(rows: pd.DataFrame, in_pixels: bool) -> None:
    """Give each row its box as a `region`, and drop the rows of images without a finding."""
    boxes = rows[['x', 'y', 'box_width', 'box_height']].to_numpy()
    is_empty = np.isnan(boxes).all(axis=1) | (boxes[:, 2:] == 0).all(axis=1)
    # Detection data sets write 0, 0, 1, 1 or -1 where they have no box.
    is_empty |= (in_pixels & (boxes == (0, 0, 1, 1)).all(axis=1)) | (boxes[:, :2] == -1).all(axis=1)
    drop(rows, is_empty, RowStatus.NO_REGION)
    rows['region'] = pd.Series([[box_outline(box)] for box in boxes], rows.index, object)
    rows['guidance'] = 'boxes'


_BOX = '(b?box_)?'
_CENTRE = '(center|centre|c)'
_SIZE = dict(box_width=f'{_BOX}(w|width)(_px)?', box_height=f'{_BOX}(h|height)(_px)?')
_CORNER = dict(
    x=f'{_BOX}(x_?min|min_?x|x_?[01]|left)(_px)? {_BOX}x(_px)?',
    y=f'{_BOX}(y_?min|min_?y|y_?[01]|top)(_px)? {_BOX}y(_px)?',
)
_OPTIONAL = dict(
    image='image (image|img)_?(name|file|path|index|id) file(_?name)? path dicom_id patient_?id',
    reader='reader (reader|annotator|rater|rad|radiologist)(_id|_name)?',
    width='(image|img|original)_(width|w)',
    height='(image|img|original)_(height|h)',
)

BOX_FORMATS = (
    Format(
        'boxes',
        'image-pixels',
        required=dict(
            _CORNER,
            right=f'{_BOX}(x_?max|max_?x|x_?2|right)(_px)?',
            bottom=f'{_BOX}(y_?max|max_?y|y_?2|bottom)(_px)?',
        ),
        optional=dict(
            _OPTIONAL, width=f'{_OPTIONAL["width"]} width', height=f'{_OPTIONAL["height"]} height'
        ),
        tidy=_from_corners,
    ),
    Format(
        'boxes',
        'image-pixels',
        required=dict(x='x_?0', y='y_?0', right='x_?1', bottom='y_?1'),
        optional=_OPTIONAL,
        tidy=_from_corners,
    ),
    Format('boxes', 'image-pixels', required=dict(_CORNER, **_SIZE), optional=_OPTIONAL),
    Format(
        'boxes',
        'image-pixels',
        required=dict(
            _SIZE,
            x=f'{_BOX}(x_?{_CENTRE}|{_CENTRE}_?x)',
            y=f'{_BOX}(y_?{_CENTRE}|{_CENTRE}_?y)',
        ),
        optional=_OPTIONAL,
        tidy=_from_centre,
    ),
    Format(
        'boxes',
        'image-pixels',
        required=dict(x='x', y='y', marker='w h b?box_(w|h|width|height)'),
        refusal='its boxes lack a width or a height. Add that column, or give --format plain if '
        'the rows are gaze',
    ),
)
