"""Gathering many exports into one table of points on known images."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from tqdm import tqdm

from ...errors import FocusError
from ...files import PathLike
from ..station.reading import Reading
from .cleaning import POINT_COLUMNS, clean
from .exports import read_export
from .geometry import stated_size, to_image_fractions
from .image_names import ImageFolder, ImageTable, name_images, resolve_images
from .options import ImportOptions
from .readings import STATUS_LABELS, Export, RowStatus, constant, relabel
from .regions import place_regions
from .station import find_readings, read_readings

# A reading with more of its gaze than this beside the image is worth a look.
SUSPECT_FRACTION_OUTSIDE = 0.3
REGION_COLUMNS = ['image', 'reader', 'guidance', 'region']
# What to do when this is the commonest reason for which every row was dropped.
FIXES = {
    RowStatus.NO_IMAGE: 'Check the names and the times of the images in the export.',
    RowStatus.UNKNOWN_IMAGE: 'Check --images.',
    RowStatus.MOVING: 'Export the fixations too, or give --filter none for raw samples.',
    RowStatus.OFF_IMAGE: "Check the display's geometry, and that the images are not resized.",
    RowStatus.ON_BORDER: "Check the export and the display's geometry.",
}


@dataclass(frozen=True)
class FileSummary:
    path: Path
    format: str
    counts: dict[RowStatus, int]


@dataclass
class Recording:
    """All the gaze, boxes and polygons of one import.

    Attributes:
        root: The folder of the images.
        images: Every image under `root`, with gaze or without.
        shapes: The (height, width) of those that an export names.
        points: `image`, `reader`, `x`, `y` (fractions), `sigma`, `duration_ms`, and `is_gaze`,
            which is false for a click.
        regions: `image`, `reader`, `region` (outlines in fractions) and its kind as `guidance`.
        files: What became of each file's rows.
        unknown_images: The names that match no image.
        strays: Image, reader and fraction outside, of readings that often left the image.
        readings: Those from the reading station, for their grades.
    """

    root: Path
    images: list[str]
    shapes: dict[str, tuple[int, int]] = field(default_factory=dict)
    points: pd.DataFrame = field(default_factory=pd.DataFrame)
    regions: pd.DataFrame = field(default_factory=pd.DataFrame)
    files: list[FileSummary] = field(default_factory=list)
    unknown_images: set[str] = field(default_factory=set)
    strays: list[tuple[str, str, float]] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)

    def count(self, status: RowStatus) -> int:
        return sum(file.counts[status] for file in self.files)

    def guidance(self) -> list[str]:
        """Which of 'boxes', 'gaze', 'marks' and 'polygons' the maps are made of."""
        kinds = ('gaze' if is_gaze else 'marks' for is_gaze in self.points['is_gaze'].unique())
        return sorted({*self.regions['guidance'], *kinds})

    def describe_dropped(self) -> str:
        counts = {label: self.count(status) for status, label in STATUS_LABELS.items() if status}
        return ', '.join(f'{count} {label}' for label, count in counts.items() if count)


def read_recording(
    files: Sequence[PathLike], images: PathLike, options: ImportOptions
) -> Recording:
    table = ImageTable(options.image_table) if options.image_table else None
    folder = ImageFolder(images, table.shapes if table else {})
    recording = Recording(folder.root, folder.images)
    paths = list({Path(file).resolve(): Path(file) for file in files}.values())
    stems = Counter(path.stem.casefold() for path in paths)
    spellings: dict[str, str] = {}
    unused_roles, points, regions = set(options.columns), [], []
    for export, used_roles in _exports(paths, folder, options, recording.readings):
        path = export.path
        unused_roles -= used_roles
        own_name = path.stem if stems[path.stem.casefold()] == 1 else str(path)
        _name_readers(export, options.reader, own_name, spellings)
        if len(export.rows):
            name_images(export, folder, options, table)
            recording.unknown_images.update(resolve_images(export, folder.index, options))
            recording.shapes |= {
                i: folder.file_shape(i) for i in export.rows['image'].unique() if i
            }
            stored_size = _sizes(export, folder.stored_shape)
            if 'region' in export.rows:
                regions.append(place_regions(export, stated_size(export, stored_size)))
            else:
                size = _sizes(export, folder.shape)
                to_image_fractions(export, size, stored_size, options)
                kept = clean(export, size[:, 0] / size[:, 1], options)
                points.append(kept.assign(is_gaze=export.guidance == 'gaze'))
                recording.strays += _strays(export.rows)
        counts = np.bincount(export.rows['status'], minlength=len(RowStatus)).tolist()
        recording.files.append(FileSummary(path, export.format, {f: counts[f] for f in RowStatus}))

    for role in sorted(unused_roles):
        raise FocusError(f'No export has a column {options.columns[role]!r}. Correct --column.')
    recording.readings = _named(recording.readings, folder, options.reader, spellings)
    if not recording.count(RowStatus.KEPT) and not any(r.grades for r in recording.readings):
        most = max(RowStatus, key=recording.count)
        raise FocusError(
            f'No row of {paths[0]}{" or the other exports" if len(paths) > 1 else ""} is left to '
            f'make a map ({recording.describe_dropped() or "there are no rows"}). '
            f'{FIXES.get(most, "Check the export.")}'
        )
    recording.points = _join([part for part in points if len(part)])
    recording.regions = pd.concat([*regions, pd.DataFrame(columns=REGION_COLUMNS)])
    return recording


def _exports(
    paths: list[Path], folder: ImageFolder, options: ImportOptions, readings: list[Reading]
) -> Iterator[tuple[Export, set[str]]]:
    """Each export with the roles of `--column` that it had. The station's go to `readings` too."""
    from_station, others = find_readings(paths)
    for path in tqdm([*others, *from_station], 'Reading', unit='export', leave=False, disable=None):
        if path in from_station:
            exports = read_readings(path, from_station[path], folder, readings)
            yield from ((export, set()) for export in exports)
        else:
            yield read_export(path, folder, options)


def _named(
    readings: list[Reading], folder: ImageFolder, given: str | None, spellings: dict[str, str]
) -> list[Reading]:
    """With the names that their images and readers have in the maps."""
    for reading in readings:
        reader = given or reading.reader
        reading.reader = spellings.get(reader.casefold(), reader)
        reading.image = next(iter(folder.index.matches(reading.image)), '')
    return [reading for reading in readings if reading.image]


def _name_readers(
    export: Export, given: str | None, own_name: str, spellings: dict[str, str]
) -> None:
    """Take the reader from the user, the file or its name, in the first spelling that was seen."""
    rows = export.rows
    if given or 'reader' not in rows:
        rows['reader'] = constant(given or own_name, len(rows))
    names = [name or own_name for name in rows['reader'].cat.categories]
    rows['reader'] = relabel(rows['reader'], [spellings.setdefault(n.casefold(), n) for n in names])


def _sizes(export: Export, shape_of: Callable[[str], tuple[int, int]]) -> np.ndarray:
    """The width and height of each row's image, or NaN for a row without one."""
    images = export.rows['image'].cat
    shapes = [shape_of(image) if image else (np.nan, np.nan) for image in images.categories]
    return np.array(shapes, float)[images.codes, ::-1]


def _strays(rows: pd.DataFrame) -> list[tuple[str, str, float]]:
    is_outside = rows['status'].isin([RowStatus.OFF_IMAGE, RowStatus.ON_BORDER])
    placed = rows[['image', 'reader']].assign(outside=is_outside)
    placed = placed[(is_outside | (rows['status'] == RowStatus.KEPT)).to_numpy()]
    fractions = placed.groupby(['image', 'reader'], observed=True)['outside'].mean()
    suspects = fractions[fractions > SUSPECT_FRACTION_OUTSIDE]
    return [(image, reader, fraction) for (image, reader), fraction in suspects.items()]


def _join(parts: list[pd.DataFrame]) -> pd.DataFrame:
    labels = ['image', 'reader']
    if not parts:
        empty = pd.DataFrame(columns=[*POINT_COLUMNS, 'duration_ms', 'is_gaze'], dtype=float)
        return empty.astype(dict.fromkeys(labels, 'category') | {'is_gaze': 'bool'})
    points = pd.concat([part.drop(columns=labels) for part in parts], ignore_index=True)
    for label in labels:
        points[label] = union_categoricals([part[label] for part in parts])
    return points
