"""The one table that every reader of exports fills, and the rest of the import works on."""

from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
import pandas as pd


class RowStatus(IntEnum):
    """What became of a row. The first reason to drop it is the one that counts."""

    KEPT = 0
    NO_IMAGE = 1
    UNKNOWN_IMAGE = 2
    INVALID = 3
    MOVING = 4
    REPEAT = 5
    OFF_IMAGE = 6
    ON_BORDER = 7
    NO_REGION = 8


STATUS_LABELS = {
    RowStatus.KEPT: 'kept',
    RowStatus.NO_IMAGE: 'no image shown',
    RowStatus.UNKNOWN_IMAGE: 'image not in the folder',
    RowStatus.INVALID: 'invalid',
    RowStatus.MOVING: 'not in a fixation',
    RowStatus.REPEAT: 'repeat of a fixation',
    RowStatus.OFF_IMAGE: 'off the image',
    RowStatus.ON_BORDER: 'clamped to the border',
    RowStatus.NO_REGION: 'without a box or polygon',
}


@dataclass
class Export:
    """The gaze, or the boxes and polygons, in one file.

    Attributes:
        path: The file.
        format: One of `options.FORMAT_NAMES`.
        coordinates: One of `options.COORDINATES`, or 'shown-pixels' of the image as shown.
        rows: Indexed by the file's line. Always `status`, and either `x` and `y`, or a `region`
            (a list of outlines) with its kind as `guidance`. Where the file has them: `image`,
            `reader`, `trial` and `fixation` (an id that repeated rows have in common), as
            categories; `duration_ms` (the rows are fixations) or `time_ms` (raw samples); the
            image's `width` and `height` in the file's coordinates, with its `left` and `top` on
            the screen; `screen_width` and `screen_height`.
        sample_filter: The filter that suits its raw samples.
        counts: What the index of `rows` counts.
        guidance: What its points are: 'gaze', or the 'marks' of a mouse.
    """

    path: Path
    format: str
    coordinates: str
    rows: pd.DataFrame
    sample_filter: str = 'ivt'
    counts: str = 'line'
    guidance: str = 'gaze'

    def place(self, line: int) -> str:
        """Where a row is, for a message."""
        return f'{self.path}, {self.counts} {line}'

    def first_place(self, where: np.ndarray | pd.Series) -> str:
        """Where the first kept row is for which `where` holds."""
        return self.place(self.rows.index[np.argmax(is_kept(self.rows) & np.asarray(where))])


def new_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Complete a reader's columns, with every row kept."""
    labels = rows.columns.intersection(['image', 'reader', 'trial', 'fixation'])
    return rows.astype(dict.fromkeys(labels, 'category')).assign(status=np.int8(RowStatus.KEPT))


def is_kept(rows: pd.DataFrame) -> np.ndarray:
    return rows['status'].to_numpy() == RowStatus.KEPT


def drop(rows: pd.DataFrame, where: np.ndarray | pd.Series, reason: RowStatus) -> None:
    rows['status'] = np.where(np.asarray(where) & is_kept(rows), np.int8(reason), rows['status'])


def constant(label: str, length: int) -> pd.Categorical:
    return pd.Categorical.from_codes(np.zeros(length, np.int8), [label])


def relabel(labels: pd.Series, new: list[str]) -> pd.Categorical:
    """Give each category a new name, which several may share."""
    renamed = pd.Categorical(new)
    return pd.Categorical.from_codes(renamed.codes[labels.cat.codes], renamed.categories)


def reading_ids(rows: pd.DataFrame) -> np.ndarray:
    """One number for each viewing of an image by a reader."""
    keys = list(rows.columns.intersection(['reader', 'trial', 'image']))
    return rows.groupby(keys, observed=True, sort=False).ngroup().to_numpy()
