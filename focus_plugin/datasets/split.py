"""Some images of a data set, with what is known about each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.maps import map_path
from ..images.digests import content_digests
from ..images.finding import files_under
from ..images.naming import fold
from ..lineage import Lineage

_PER_IMAGE = ('paths', 'patients', 'groups', 'folders')
_MOST_CLASSES = 30
_WIDEST_TABLE = 80


@dataclass(eq=False)
class Split:
    """The images of one split.

    Attributes:
        root: The folder that `paths` are relative to.
        paths: POSIX paths.
        patients: Each image's patient, or ''. Never store these.
        groups: A number for each patient, or None if none is known.
        folders: Each image's split folder, such as 'train', or ''.
        classes: The names of the labels.
        labels: Class numbers; or a row of 0 and 1 for each image; or None.
        origins: The arguments of `load_index` that find these images and their patients again.
        pattern: The patient pattern in use.
        notes: What a user should know about how the data was read.
    """

    root: Path
    paths: list[str]
    patients: list[str] = field(repr=False)
    groups: list[int] | None
    folders: list[str]
    classes: list[str] = field(default_factory=list)
    labels: np.ndarray | None = None
    origins: list[dict[str, Any]] = field(default_factory=list)
    pattern: str | None = None
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def multi_label(self) -> bool:
        return self.labels is not None and self.labels.ndim == 2

    @cached_property
    def files(self) -> list[Path]:
        return [self.root / path for path in self.paths]

    @cached_property
    def locations(self) -> list[str]:
        """`files` as text, which is much quicker to make."""
        return files_under(self.root, self.paths)

    @cached_property
    def digests(self) -> list[str]:
        return content_digests(self.locations)

    def label_matrix(self) -> np.ndarray:
        """A row of 0 and 1 for each image, with a column for each class."""
        if self.labels is None:
            return np.zeros((len(self), 0), np.int64)
        if self.multi_label:
            return self.labels
        return (self.labels[:, None] == np.arange(len(self.classes))).astype(np.int64)

    def class_counts(self) -> np.ndarray:
        """How many images each class has."""
        if self.labels is None or self.multi_label:
            return self.label_matrix().sum(axis=0)
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self.classes))

    def select(self, indices: Iterable[int]) -> Self:
        """The same split with only these images."""
        chosen = list(indices)
        columns: dict[str, Any] = {name: getattr(self, name) for name in _PER_IMAGE}
        columns = {name: cells and [cells[i] for i in chosen] for name, cells in columns.items()}
        return replace(self, **columns, labels=None if self.labels is None else self.labels[chosen])

    def map_files(self, gaze_root: PathLike) -> list[Path]:
        """Where each image's map is, or would be. The folder mirrors the root, or one split."""
        maps = Path(gaze_root).expanduser()
        if maps.is_file():
            return [maps] * len(self)
        inside = {folder for folder in set(self.folders) if not (maps / folder).is_dir()}
        return [
            map_path(maps, path.removeprefix(f'{folder}/') if folder in inside else path)
            for path, folder in zip(self.paths, self.folders, strict=True)
        ]

    def lineage(self, what: str, labels: bool | None = None, maps: bool = False) -> Lineage:
        """The record of having learnt from these images, and by default from their labels."""
        if not self.paths:
            return Lineage.unknown(
                f'the data set of {what} does not name image files that can be read'
            )
        labels = self.labels is not None if labels is None else labels
        return Lineage.of_files(self.locations, what, labels, maps, self.origins)


def describe(splits: Mapping[str, Split], with_notes: bool = True) -> str:
    """A small table of the images, patients and classes of each split, and notes on the data."""
    classes = max((split.classes for split in splits.values()), key=len, default=[])
    shown = classes[:_MOST_CLASSES]
    rows = [['', 'images', 'patients', *shown]]
    for name, split in splits.items():
        patients = len(set(split.patients) - {''}) or 'unknown'
        counts = dict(zip(split.classes, split.class_counts(), strict=False))
        rows.append([name, *map(str, [len(split), patients, *(counts.get(c, '-') for c in shown)])])
    if len('  '.join(rows[0])) > _WIDEST_TABLE:
        rows = [list(column) for column in zip(*rows, strict=True)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [
        '  '.join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in rows
    ]
    if len(classes) > len(shown):
        lines.append(f'and {len(classes) - len(shown)} more classes')
    notes = dict.fromkeys(note for split in splits.values() for note in split.notes)
    return '\n'.join([*lines, *notes] if with_notes else lines)


def check_same_classes(trained: Sequence[object], scored: Sequence[object], split: str) -> None:
    """Raise if a label would mean another class than it did in training."""
    known, found = ([fold(str(name)) for name in names] for names in (trained, scored))
    if known and found != known[: len(found)]:
        names = ','.join(map(str, trained)) if len(trained) <= 20 else '...'
        raise FocusError(
            f'The {split} data has the classes {format_list(scored)}, but training had '
            f'{format_list(trained)}, so their labels differ. Add `--cfg-options '
            f'{split}_dataloader.dataset.classes=[{names}]`.'
        )
