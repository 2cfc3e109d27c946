"""Reading a data set's folders and tables into one entry for each image."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..errors import FocusError, format_list
from ..garbage import collector_paused
from ..images.memory import remembered
from ..images.naming import SPLITS, ImageIndex, fold, split_name, surroundings
from . import layout
from .label_table import UNCERTAIN, LabelTable, Row, clean, read_label_table
from .layout import LABELS_FILE, SPLITS_FILE, top_folder
from .splits_file import read_splits

MIN_FOLDS = 3
UNUSED = 'unused'


@dataclass(slots=True)
class Entry:
    """One image."""

    path: str
    folder: str = ''  # the split folder that it is in
    split: str = ''  # '' if it is in none
    fold: int | None = None
    labels: tuple[str, ...] | None = None
    patient: str = ''  # as a table names it
    group: str = ''  # the patient's number in splits.csv
    is_listed: bool = False  # whether splits.csv has a row for it

    @property
    def is_used(self) -> bool:
        return bool(self.split) or self.fold is not None


class Inventory:
    """What the folders, the table of labels and `splits.csv` say, in that order.

    Attributes:
        root: The data set's folder.
        options: The options in force: those given, over those in `splits.csv`.
        entries: Every image, in natural order.
        folds: The numbers of the folds, if it has any.
        table: The table of labels, or None.
        splits_file: The path of `splits.csv`, or None.
        notes: What a user should know about how the data was read.
    """

    @collector_paused()
    def __init__(
        self,
        root: Path,
        files: dict[str, bool],
        options: dict[str, Any],
        use_splits_file: bool,
        extra_split: str = '',
    ) -> None:
        self.root = root
        self.notes: list[str] = []
        # Raised only when a split is asked for: `focus split` and the leak check can do without.
        self._problem: str | None = None
        self._files = files  # whether each is an image
        images = [path for path in files if files[path]]
        others = [path for path in files if not files[path]]
        self._images = images
        self._masks = layout.find_masks(images)
        self._folders = layout.split_folders(root, images, extra_split)
        self.entries = [self._entry_from_folders(path) for path in images]

        self.splits_file = layout.find_table(root, others, SPLITS_FILE) if use_splits_file else None
        splits, groups, stored = (
            read_splits(self.splits_file) if self.splits_file else (None, {}, {})
        )
        self.options = stored | options
        self.table = self._read_table(others)
        if self.table:
            self._apply_table(self.table)
        if not any(entry.is_used for entry in self.entries):
            for entry in self.entries:
                entry.split = 'train'
            unread = [file for file in others if fold(file) != SPLITS_FILE]
            self._problem = None if splits else layout.hidden_split(root, images, unread)
        if splits:
            self._apply_splits(splits, groups)
        self.folds = sorted({entry.fold for entry in self.entries if entry.fold is not None})
        self._apply_folds()

    def splits_in(self, fold: int | None) -> list[str]:
        """Each entry's split. In a fold, 'test' is that fold and 'val' is the next."""
        if fold is None:
            return [entry.split for entry in self.entries]
        if fold not in self.folds:
            folds = f'only {format_list(self.folds, 20)}' if self.folds else 'nor any other'
            raise FocusError(f'{self.root} has no fold {fold}, {folds}. See `focus split --folds`.')
        following = self.folds[(self.folds.index(fold) + 1) % len(self.folds)]
        roles = dict.fromkeys(self.folds, 'train') | {fold: 'test', following: 'val'}
        # An image in no fold trains in all of them, unless a plain split holds it out.
        return [
            ('train' if entry.split == 'train' else '') if entry.fold is None else roles[entry.fold]
            for entry in self.entries
        ]

    def _entry_from_folders(self, path: str) -> Entry:
        folder = top_folder(path) if self._folders else ''
        label = top_folder(path[len(folder) + 1 :] if folder else path)
        return Entry(path, folder, self._folders.get(folder, ''), None, (label,) if label else None)

    def _read_table(self, files: list[str]) -> LabelTable | None:
        ann_file, columns = self.options.get('ann_file'), self.options.get('columns')
        uncertain = self.options.get('uncertain', UNCERTAIN[0])
        if uncertain not in UNCERTAIN:
            raise FocusError(f'`uncertain` is {uncertain!r}. Give one of {", ".join(UNCERTAIN)}.')
        path = self.root / Path(ann_file).expanduser() if ann_file else None
        path = path or layout.find_table(self.root, files, LABELS_FILE)
        if not path and columns:
            raise FocusError(f'{self.root} has no {LABELS_FILE}. Name the table with `--ann-file`.')
        return read_label_table(path, columns, uncertain) if path else None

    @cached_property
    def _names(self) -> ImageIndex:
        return ImageIndex(self._images, self.root)

    def _match(self, table: LabelTable, skip_absent: bool) -> Iterator[int]:
        """The number of each row's image, or -1."""
        numbers = {image: number for number, image in enumerate(self._images)}
        for row in tqdm(
            table.rows, f'Reading {table.path.name}', leave=False, disable=None, delay=1
        ):
            found = self._names.matches(row.image)
            if len(found) > 1:  # The row's split, or a table named for one, can tell them apart.
                split = split_name(row.split or table.path.stem)
                found = [p for p in found if self._folders.get(top_folder(p)) == split] or found
            if len(found) != 1 and (found or not skip_absent):
                absent = f'no image under {self.root} is named {row.image!r}'
                problem = (
                    f'{row.image!r} could be {format_list(found)}. Write its folder and suffix too'
                    if found
                    else f'{self._names.conflict(row.image) or absent}. Correct or remove that row'
                )
                raise FocusError(f'{table.path}, line {row.line}: {problem}.')
            yield numbers[found[0]] if found else -1

    def _rows_by_image(self, table: LabelTable, skip_absent: bool = False) -> dict[str, Row]:
        above, beside = surroundings(self.root)
        numbers = remembered(
            ('rows', 1, table.path.stem, skip_absent, self._folders, above, sorted(beside)),
            [self._images, [row.image for row in table.rows], [row.split for row in table.rows]],
            partial(self._match, table, skip_absent),
        )
        matched: dict[str, Row] = {}
        for row, number in zip(table.rows, numbers, strict=True):
            if number < 0:
                continue
            first = matched.setdefault(image := self._images[number], row)
            if first is not row and fold(repr(first[2:])) != fold(repr(row[2:])):
                raise FocusError(
                    f'{table.path}, lines {first.line} and {row.line} disagree about {image}. '
                    'Keep one.'
                )
        return matched

    def _apply_table(self, table: LabelTable) -> None:
        rows = self._rows_by_image(table)
        self.notes += table.notes
        if unlisted := {mask for mask in self._masks if mask not in rows}:
            self.notes.append(f'{len(unlisted)} masks, such as {min(unlisted)}, are not used.')
            self.entries = [entry for entry in self.entries if entry.path not in unlisted]
        has_splits = any(row.split for row in table.rows)
        named_for = split_name(table.path.stem)
        for entry in self.entries:
            row = rows.get(entry.path)
            if table.has_labels:
                entry.labels = row.labels if row else None
            if row is None:
                continue
            entry.patient, entry.fold = row.patient, row.fold
            if has_splits:
                _move(entry, row, table.path, can_leave='')
            elif named_for in SPLITS and named_for not in self._folders.values():
                entry.split = named_for

    def _apply_splits(self, splits: LabelTable, groups: dict[int, str]) -> None:
        rows = self._rows_by_image(splits, skip_absent=True)
        if new := [entry.path for entry in self.entries if entry.split and entry.path not in rows]:
            self._problem = (
                f'{splits.path} has no row for {len(new)} images, such as {new[0]}. Run '
                f'`focus split` on {self.root} again: it adds them, and moves no other image.'
            )
        for entry in self.entries:
            if row := rows.get(entry.path):
                entry.fold = entry.fold if row.fold is None else row.fold
                if row.split or row.fold is None:
                    _move(entry, row, splits.path, can_leave='train')
                entry.patient = entry.patient or row.patient
                entry.group, entry.is_listed = clean(groups.get(row.line, '')), True

    def _apply_folds(self) -> None:
        """Where only folds are given, the plain splits are those of the first fold."""
        if 0 < len(self.folds) < MIN_FOLDS:
            self._problem = (
                f'{self.root} has {len(self.folds)} folds, but training, validation and test each '
                f'need one. Make at least {MIN_FOLDS}, or remove the `fold` column.'
            )
        elif self.folds and not any(entry.split in ('val', 'test') for entry in self.entries):
            for entry, split in zip(self.entries, self.splits_in(self.folds[0]), strict=True):
                entry.split = split


def _move(entry: Entry, row: Row, table: Path, can_leave: str) -> None:
    """Put the image into the row's split, unless it is in another that it may not leave."""
    split = split_name(row.split)
    if split == UNUSED:
        entry.split, entry.fold = '', None
    elif split not in SPLITS:
        raise FocusError(
            f'{table}, line {row.line}: the split is {row.split!r}. Write one of '
            f'{", ".join(SPLITS)} or {UNUSED}.'
        )
    elif entry.split in ('', can_leave, split):
        entry.split = split
    else:
        where = f'the folder {entry.folder}/' if entry.folder else f'the {entry.split} split'
        raise FocusError(
            f'{table}, line {row.line}: {entry.path} is marked {row.split!r} but is in {where}. '
            'Correct that row, or move the image.'
        )
