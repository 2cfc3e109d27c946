"""The reading station's folders: gaze, clicks, brush strokes and boxes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from ...errors import FocusError
from ...tables import first_lines
from ..maps import covers
from ..station.folder import PLAN, reading_files
from ..station.reading import READING_KEY, Reading
from .boxes import box_outline
from .cleaning import UNTIMED_MS
from .image_names import ImageFolder
from .readings import Export, RowStatus, drop, new_rows

_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def find_readings(paths: Sequence[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """The station's files among or under `paths`, by their reader's folder, and the other paths."""
    found: dict[Path, Path] = {}
    others = []
    for path in paths:
        if path.is_dir() or path.name == PLAN:
            files = reading_files(path if path.is_dir() else path.parent)
            if not files:
                raise FocusError(
                    f'{path} holds no readings of `focus gaze record`. Name its --out folder, or '
                    "a tracker's exports one by one."
                )
            found |= {file.resolve(): file for file in files}
        elif path.suffix.lower() == '.json' and f'"{READING_KEY}"' in ''.join(first_lines(path)):
            found[path.resolve()] = path
        else:
            others.append(path)
    folders = defaultdict(list)
    for file in found.values():
        folders[file.parent].append(file)
    return folders, others


def read_readings(
    folder: Path, files: Sequence[Path], images: ImageFolder, readings: list[Reading]
) -> Iterator[Export]:
    """An export for each kind of row that a reader made. The files are added to `readings`."""
    parts = defaultdict(list)
    for file in files:
        reading = Reading.read(file)
        if reading.status == 'skipped':
            continue
        _check_shape(file, reading, images)
        try:
            for kind, rows in _rows(reading):
                rows.index = pd.Index([file.stem] * len(rows))
                parts[kind].append(rows.assign(image=reading.image, reader=reading.reader))
        except (KeyError, TypeError, ValueError) as error:
            raise FocusError(f'{file} is damaged. Move it out of the folder.') from error
        reading.visits = []  # the samples are in the rows now
        readings.append(reading)
    for kind, frames in parts.items():
        rows = new_rows(pd.concat(frames))
        if kind == 'gaze':
            drop(rows, rows.pop('valid') == 0, RowStatus.INVALID)
            drop(rows, rows.pop('on_image') == 0, RowStatus.OFF_IMAGE)
        elif kind == 'regions':
            drop(rows, rows['guidance'] == '', RowStatus.NO_REGION)
        guidance = 'gaze' if kind == 'gaze' else 'marks'
        yield Export(
            folder, 'station', 'image-fractions', rows, counts='reading', guidance=guidance
        )


def _check_shape(file: Path, reading: Reading, images: ImageFolder) -> None:
    """A resized copy will do, but not a cropped or rotated one."""
    height, width = reading.size
    for image in images.index.matches(reading.image)[:1]:
        if not covers((height, width), images.root / image):
            raise FocusError(
                f'{file} was made on an image of {width} x {height} pixels, and '
                f'{images.root / image} has another shape. Give the --images that were read.'
            )


def _rows(reading: Reading) -> Iterator[tuple[str, pd.DataFrame]]:
    for trial, visit in enumerate(reading.visits):
        columns = ('time_ms', 'x', 'y', 'valid', 'on_image')
        samples = pd.DataFrame({name: np.array(visit['samples'][name], float) for name in columns})
        yield 'gaze', samples.assign(trial=trial)
    if clicks := [mark['points'][0] for mark in reading.marks if mark['tool'] == 'click']:
        yield 'clicks', pd.DataFrame(clicks, columns=['x', 'y']).assign(duration_ms=UNTIMED_MS)
    height, width = reading.size
    regions = [_outlines(m, width / height) for m in reading.marks if m['tool'] != 'click']
    if regions:
        yield 'regions', pd.DataFrame(dict(region=regions, guidance='marks'))
    elif reading.status == 'nothing':
        yield 'regions', pd.DataFrame(dict(region=[[]], guidance=''))


def _outlines(mark: dict[str, Any], aspect: float) -> list[np.ndarray]:
    points = np.array(mark['points'], float)
    if mark['tool'] == 'box':
        return [box_outline(np.array([*points.min(axis=0), *np.ptp(points, axis=0)]))]
    disc = _CIRCLE * mark['radius'] / (aspect, 1)
    sweeps = (np.vstack([a + disc, b + disc]) for a, b in pairwise([points[0], *points]))
    return [cv2.convexHull(sweep.astype(np.float32))[:, 0] for sweep in sweeps]
