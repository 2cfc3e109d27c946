"""One reader's reading of one image, and its file. docs/station.md describes the format."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import FocusError
from ...files import atomic_write
from ...text_files import read_json

FORMAT = 1
# The key that tells a reading from other JSON. Its value is the format.
READING_KEY = 'focus_reading'
STATUSES = ('read', 'nothing', 'skipped')


@dataclass
class Reading:
    """Positions are fractions of the upright image, from its top left corner.

    Attributes:
        id: Names this version, so that a page with an older one cannot replace it.
        reader: The reader's name.
        image: The path under the folder of images.
        file_key: A hash of the image file.
        size: The height and width of the image as shown. Empty if it was skipped.
        status: 'read', 'nothing' (to mark) or 'skipped'.
        classes: The grades that the reader could choose from.
        multi_label: Whether any number of them could be chosen.
        grades: Those that were chosen.
        marks: Each has a `tool` and `points`. A brush stroke also has a `radius`.
        visits: The gaze of each time that the image was read with a tracker.
        seconds: How long the image was on the screen.
        saved: The time, in ISO 8601 and UTC.
    """

    id: str
    reader: str
    image: str
    file_key: str
    size: list[int]
    status: str
    classes: list[str]
    multi_label: bool
    grades: list[str]
    marks: list[dict[str, Any]]
    visits: list[dict[str, Any]]
    seconds: float
    saved: str

    def __post_init__(self) -> None:
        texts = [self.id, self.reader, self.image, self.saved, *self.classes]
        if not (
            all(isinstance(text, str) for text in texts)
            and self.status in STATUSES
            and (self.status == 'skipped' or (len(self.size) == 2 and min(self.size) > 0))
            and set(self.grades) <= set(self.classes)
            and (self.multi_label or len(self.grades) <= 1)
            and all(map(_is_mark, self.marks))
            and not (self.marks and self.status != 'read')
            and 0 <= self.seconds < math.inf
        ):
            raise ValueError('The reading is not valid.')

    def write(self, path: Path) -> None:
        write_durably(path, {READING_KEY: FORMAT, **vars(self)})

    @classmethod
    def read(cls, path: Path) -> 'Reading':
        fix = 'Move it out of the folder, and the station shows that image again.'
        try:
            return cls(**read_versioned(path, READING_KEY, fix))
        except FocusError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise FocusError(f'{path} is damaged. {fix}') from error


def _is_mark(mark: dict[str, Any]) -> bool:
    points = mark['points']
    if not all(0 <= x <= 1 and 0 <= y <= 1 for x, y in points):
        return False
    if mark['tool'] == 'box':
        (left, top), (right, bottom) = points
        return left != right and top != bottom
    if mark['tool'] == 'brush':
        return len(points) > 0 and 0 < mark['radius'] <= 1
    return mark['tool'] == 'click' and len(points) == 1


def write_durably(path: Path, content: dict[str, Any]) -> None:
    """Write JSON that is on the disk, and not only in the system's buffers, on return."""
    with atomic_write(path) as temporary, open(temporary, 'w', encoding='ascii') as file:
        file.write(json.dumps(content, allow_nan=False, separators=(',', ':')))
        file.flush()
        os.fsync(file.fileno())


def read_versioned(path: Path, key: str, fix: str) -> dict[str, Any]:
    """The content of one of the station's files, without the `key` that holds its format."""
    try:
        content = read_json(path)
        version = int(content.pop(key))
    except (KeyError, TypeError, ValueError) as error:
        raise FocusError(f'{path} is damaged. {fix}') from error
    if version > FORMAT:
        raise FocusError(f'{path} has format {version}, not {FORMAT}. Update focus_plugin.')
    return content
