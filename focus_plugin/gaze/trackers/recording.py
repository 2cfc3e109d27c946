"""Gathering many exports into one table of points on known images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from tqdm import tqdm

from ...errors import FocusError
from ...files import PathLike
from ...images import find_images, image_size
from ...images.naming import ImageIndex
from .cleaning import clean
from .exports import read_export
from .geometry import to_image_fractions
from .image_names import ImageTable, name_images, resolve_images
from .options import ImportOptions
from .readings import STATUS_LABELS, Export, RowStatus, constant, relabel

# A reading with more of its gaze than this beside the image is worth a look.
SUSPECT_SHARE_OUTSIDE = 0.3


@dataclass(frozen=True)
class FileSummary:
    path: Path
    format: str
    counts: dict[RowStatus, int]


@dataclass
class Recording:
    """All the gaze of one import.

    Attributes:
        images: Every image under `root`, with gaze or without.
        shapes: The (height, width) of those that an export names.
        points: `image`, `reader`, `x`, `y` (fractions), `sigma` and `duration_ms`.
        strays: Image, reader and share outside, of readings that often left the image.
    """

    root: Path
    images: list[str]
    shapes: dict[str, tuple[int, int]] = field(default_factory=dict)
    points: pd.DataFrame = field(default_factory=pd.DataFrame)
    files: list[FileSummary] = field(default_factory=list)
    unknown_images: set[str] = field(default_factory=set)
    strays: list[tuple[str, str, float]] = field(default_factory=list)

    def count(self, fate: RowStatus) -> int:
        return sum(file.counts[fate] for file in self.files)

    def describe_dropped(self) -> str:
        counts = {label: self.count(fate) for fate, label in STATUS_LABELS.items() if fate}
        return ', '.join(f'{count} {label}' for label, count in counts.items() if count)


def read_recording(
    files: Sequence[PathLike], images: PathLike, options: ImportOptions
) -> Recording:
    recording = Recording(Path(images), find_images(images))
    index = ImageIndex(recording.images)
    table = ImageTable(options.image_table) if options.image_table else None
    paths = list({Path(file).resolve(): Path(file) for file in files}.values())
    stems = Counter(path.stem.casefold() for path in paths)
    spellings: dict[str, str] = {}
    unused_roles, parts = set(options.columns), []
    for path in tqdm(paths, desc='Reading exports', unit='file', leave=False, disable=None):
        export, used_roles = read_export(path, options)
        unused_roles -= used_roles
        own_name = path.stem if stems[path.stem.casefold()] == 1 else str(path)
        _name_readers(export, options.reader, own_name, spellings)
        if len(export.rows):
            name_images(export, options, table)
            recording.unknown_images.update(resolve_images(export, index, options))
            parts.append(_locate(export, recording, options))
        counts = np.bincount(export.rows['fate'], minlength=len(RowStatus)).tolist()
        recording.files.append(FileSummary(path, export.format, {f: counts[f] for f in RowStatus}))

    for role in sorted(unused_roles):
        raise FocusError(f'No export has a column {options.columns[role]!r}. Correct --column.')
    if not recording.count(RowStatus.KEPT):
        raise FocusError(
            f'No gaze in {paths[0]}{" or the other exports" if len(paths) > 1 else ""} lies on an '
            f'image ({recording.describe_dropped() or "there are no rows"}). '
            "Check the export and the display's geometry."
        )
    recording.points = _join([part for part in parts if len(part)])
    return recording


def _name_readers(
    export: Export, given: str | None, own_name: str, spellings: dict[str, str]
) -> None:
    """Take the reader from the user, the file or its name, in the first spelling that was seen."""
    rows = export.rows
    if given or 'reader' not in rows:
        rows['reader'] = constant(given or own_name, len(rows))
    names = [name or own_name for name in rows['reader'].cat.categories]
    rows['reader'] = relabel(rows['reader'], [spellings.setdefault(n.casefold(), n) for n in names])


def _locate(export: Export, recording: Recording, options: ImportOptions) -> pd.DataFrame:
    rows = export.rows
    images = rows['image'].cat.categories
    for image in images:
        if image and image not in recording.shapes:
            recording.shapes[image] = image_size(recording.root / image)
    shapes = np.array([recording.shapes.get(image, (np.nan, np.nan)) for image in images], float)
    sizes = shapes[rows['image'].cat.codes, ::-1]
    to_image_fractions(export, sizes, options)
    points = clean(export, sizes[:, 0] / sizes[:, 1], options)

    is_outside = rows['fate'].isin([RowStatus.OFF_IMAGE, RowStatus.ON_BORDER])
    placed = rows[['image', 'reader']].assign(outside=is_outside)
    placed = placed[(is_outside | (rows['fate'] == RowStatus.KEPT)).to_numpy()]
    shares = placed.groupby(['image', 'reader'], observed=True)['outside'].mean()
    for (image, reader), share in shares[shares > SUSPECT_SHARE_OUTSIDE].items():
        recording.strays.append((image, reader, share))
    return points


def _join(parts: list[pd.DataFrame]) -> pd.DataFrame:
    labels = ['image', 'reader']
    points = pd.concat([part.drop(columns=labels) for part in parts], ignore_index=True)
    for label in labels:
        points[label] = union_categoricals([part[label] for part in parts])
    return points
