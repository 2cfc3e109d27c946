"""One reader at the station: what the page may know, and what it saves."""

import math
import threading
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ...images import display_size
from ...images.cache import file_key
from .folder import Plan, reading_file
from .lsl import Tracker
from .pixels import encode_image
from .placing import error_degrees, place_gaze
from .reading import Reading

# All that the page learns of a reading. The image's name would give its label away.
_SHOWN_FIELDS = ('id', 'status', 'grades', 'marks', 'seconds')
# With fewer valid samples than this fraction, the reader is told before reading on.
LEAST_TRACKED = 0.25


class SavedElsewhere(Exception):
    """The page has not seen the reading that it would replace."""


class Session:
    """The page knows an image only by its number, from 0.

    Args:
        root: The folder of the images.
        plan: The images and the grades.
        shown: The images of the plan to show.
        reader: The reader's name.
        folder: The reader's folder.
        tracker: The source of gaze, or None for marks.
    """

    def __init__(
        self,
        root: Path,
        plan: Plan,
        shown: Collection[str],
        reader: str,
        folder: Path,
        tracker: Tracker | None = None,
    ) -> None:
        self._root, self._plan, self._reader, self.tracker = root, plan, reader, tracker
        positions = [place for place, image in enumerate(plan.images) if image in shown]
        self._images = [plan.images[place] for place in positions]
        self._files = [reading_file(folder, place) for place in positions]
        self._summaries = [_summary(self._stored(number)) for number in range(len(self))]
        self._identities: dict[int, tuple[str, list[int]]] = {}
        # The decoders change the process's warning filters, so only one may run at a time.
        self._decoding, self._saving = threading.Lock(), threading.Lock()

    def __len__(self) -> int:
        return len(self._images)

    def count_read(self) -> int:
        return sum(summary['status'] != 'skipped' for summary in self._summaries if summary)

    def state(self) -> dict[str, Any]:
        return dict(
            reader=self._reader,
            classes=self._plan.classes,
            multi_label=self._plan.multi_label,
            tracker=self.tracker is not None,
            readings=self._summaries,
        )

    def pixels(self, number: int) -> bytes:
        with self._decoding:
            self._identify(number)
            return encode_image(self._root / self._images[number])

    def _identify(self, number: int) -> tuple[str, list[int]]:
        """Found while the image is fetched ahead, so that saving does not wait for it."""
        if number not in self._identities:
            path = self._root / self._images[number]
            size = list(display_size(path))
            self._identities[number] = file_key(path), size
        return self._identities[number]

    def _stored(self, number: int) -> Reading | None:
        return Reading.read(self._files[number]) if self._files[number].exists() else None

    def save(self, number: int, sent: dict[str, Any]) -> dict[str, Any]:
        """Store a reading. Sending it twice is harmless, and gaze adds to that of other visits."""
        key, size = ('', []) if sent['status'] == 'skipped' else self._identify(number)
        visits = [self._visit(sent)] if self.tracker and size else []
        with self._saving:
            stored = self._stored(number)
            if stored and stored.id not in (sent['replaces'], sent['id']):
                raise SavedElsewhere
            earlier = (
                [visit for visit in stored.visits if visit['id'] != sent['id']] if stored else []
            )
            reading = Reading(
                **{name: sent[name] for name in _SHOWN_FIELDS},
                reader=self._reader,
                image=self._images[number],
                file_key=key,
                size=size,
                classes=self._plan.classes,
                multi_label=self._plan.multi_label,
                visits=earlier + visits,
                saved=datetime.now(UTC).isoformat(timespec='seconds'),
            )
            reading.write(self._files[number])
            self._summaries[number] = _summary(reading)
        valid = [flag for visit in visits for flag in visit['samples']['valid']]
        return dict(reading=_summary(reading), untracked=sum(valid) < LEAST_TRACKED * len(valid))

    def _visit(self, sent: dict[str, Any]) -> dict[str, Any]:
        assert self.tracker
        views, check = sent['views'], sent['check']
        samples = self.tracker.between(views[0]['time'], views[-1]['time'], _screen(check))
        placed = place_gaze(samples, views)
        return dict(id=sent['id'], stream=self.tracker.stream, check=check, **placed)

    def check(self, sent: dict[str, Any]) -> dict[str, Any]:
        """The error at each dot that the reader looked at, or None where the eyes were lost."""
        assert self.tracker
        screen = _screen(sent)
        height_cm, distance_cm = _positive(sent['height_cm']), _positive(sent['distance_cm'])
        screen_cm = (height_cm * screen[0] / screen[1], height_cm)
        errors = []
        for dot in sent['dots'][:5]:
            gaze = self.tracker.between(dot['start'], dot['end'], screen)[:, 1:]
            errors.append(error_degrees(gaze, dot['place'], screen_cm, distance_cm))
        return dict(screen=screen, height_cm=height_cm, distance_cm=distance_cm, degrees=errors)


def _summary(reading: Reading | None) -> dict[str, Any] | None:
    return {name: getattr(reading, name) for name in _SHOWN_FIELDS} if reading else None


def _positive(value: float) -> float:
    if not 0 < value < math.inf:
        raise ValueError('A size is not above 0.')
    return value


def _screen(check: dict[str, Any]) -> tuple[float, float]:
    width, height = map(_positive, check['screen'])
    return width, height
