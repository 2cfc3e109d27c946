"""The one description of a data set: each image's labels, patient, split and fold."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..images import any_colour
from ..images.finding import is_hidden, is_image, natural_key, walk_files
from ..images.naming import SPLITS, ImageIndex, fold, split_name
from . import layout
from .label_table import UNCERTAIN, Columns, LabelTable, Row, clean, read_label_table
from .layout import LABELS_FILE, SPLITS_FILE, top_folder
from .patients import (
    OWN_PATIENT_NOTE,
    fill_in,
    group_numbers,
    patients_by_pattern,
    patients_in_headers,
    real_ids,
)
from .split import Split, describe
from .splits_file import read_splits

MIN_FOLDS = 3


@dataclass(slots=True)
class Entry:
    """One image."""

    path: str
    folder: str = ''  # the split folder that it is in
    split: str = ''  # '' if it is in none
    fold: int | None = None
    labels: tuple[str, ...] | None = None
    patient: str = ''
    group: str = ''  # the patient's number in splits.csv
    is_listed: bool = False  # whether splits.csv has a row for it


def load_index(
    data_root: PathLike,
    ann_file: PathLike | None = None,
    patient_pattern: str | None = None,
    columns: Columns | None = None,
    uncertain: str | None = None,
    default_patient_pattern: str | None = None,
    use_splits_file: bool = True,
) -> 'DataIndex':
    """Describe a data set. The index is built once, and again only after a file has changed.

    Options that are None are those that `focus split` was given.

    Args:
        data_root: The folder that holds `train/`, `val/` and `test/`, or just images.
        ann_file: A table of labels, relative to the root. `labels.csv` is found unasked.
        patient_pattern: A regular expression that finds the patient in a file name.
        columns: The table's column for 'image', 'label', 'patient', 'split' or 'fold'.
        uncertain: What -1 in a finding's column means: 'absent', 'present' or 'unlabelled'.
        default_patient_pattern: A guess, used only if nothing else names the patients.
        use_splits_file: False ignores `splits.csv`.

    Example:
        >>> train = load_index('data/knee', patient_pattern=r'^\\d+').split('train')
        >>> train.files[0], train.classes[train.labels[0]]
    """
    root = Path(data_root).expanduser()
    if not root.is_dir():
        raise FocusError(
            f'There is no data folder at {root}. Pass `--data-root DIR`, a folder of images.'
        )
    given = dict(
        ann_file=ann_file and os.fspath(ann_file),
        patient_pattern=patient_pattern,
        columns=columns and dict(columns),
        uncertain=uncertain,
        default_patient_pattern=default_patient_pattern,
    )
    options = json.dumps({key: value for key, value in given.items() if value is not None})
    files = dict(walk_files(root))
    table = [root / Path(ann_file).expanduser()] if ann_file else []
    state = hash((os.getcwd(), *files, *map(_state, [*files.values(), *table])))
    return _build(root, options, use_splits_file, state)


def _state(file: PathLike) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:  # reported when the file is read
        return None
    return status.st_size, status.st_ctime_ns


@lru_cache(maxsize=8)
def _build(root: Path, options: str, use_splits_file: bool, state: int) -> 'DataIndex':
    return DataIndex(root, json.loads(options), use_splits_file)


class DataIndex:
    """A data set, as `load_index` returns it.

    Attributes:
        root: The data set's folder.
        entries: Every image, in natural order.
        options: The options in force.
        folds: The numbers of the folds, if it has any.
        multi_label: Whether an image can have several findings.
    """

    def __init__(
        self, root: Path, options: dict[str, Any], use_splits_file: bool, extra_split: str = ''
    ) -> None:
        self.root = root
        self.notes: list[str] = []
        self.pattern: str | None = None
        # A fault in the layout matters only to those who ask for a split.
        self.problem: str | None = None
        files = {path: is_image(entry) for path, entry in walk_files(root)}
        images = [path for path, wanted in files.items() if wanted]
        others = [path for path, wanted in files.items() if not wanted]
        self._folders = layout.split_folders(root, images, extra_split)
        self._names = ImageIndex(images, root)
        entries = {path: Entry(path) for path in images}
        for entry in entries.values():
            entry.folder = top_folder(entry.path) if self._folders else ''
            entry.split = self._folders.get(entry.folder, '')

        self.splits_file = splits_file = (
            layout.find_table(root, others, SPLITS_FILE) if use_splits_file else None
        )
        splits, groups, stored = read_splits(splits_file) if splits_file else (None, {}, {})
        self.options = stored | options
        self.table = self._read_labels(others)
        rows = self._match(self.table) if self.table else {}
        self._apply_table(entries, rows)
        self._masks = layout.find_masks(images)
        if self.table and (unlisted := [mask for mask in self._masks if mask not in rows]):
            self.notes.append(f'{len(unlisted)} masks, such as {unlisted[0]}, are not used.')
            for mask in unlisted:
                del entries[mask]
        self.entries = list(entries.values())
        if not any(entry.split or entry.fold is not None for entry in self.entries):
            for entry in self.entries:
                entry.split = 'train'
            if not splits:
                unread = [file for file in others if fold(file) != SPLITS_FILE]
                self.problem = layout.hidden_split(root, list(entries), unread)
        if splits:
            self._apply_splits(entries, splits, groups)
        self.folds = sorted({entry.fold for entry in self.entries if entry.fold is not None})
        self._apply_folds()
        self.multi_label = bool(self.table and self.table.multi_label)
        self._has_label_column = bool(self.table and self.table.has_labels)
        self._is_annotation_file = 'ann_file' in options and not (
            splits or any(row.split for row in rows.values())
        )
        if not self._has_label_column:
            for entry in self.entries:
                entry.labels = _class_folder(entry.path, entry.folder)

    def _read_labels(self, files: Iterable[str]) -> LabelTable | None:
        ann_file, columns = self.options.get('ann_file'), self.options.get('columns')
        uncertain = self.options.get('uncertain', UNCERTAIN[0])
        if uncertain not in UNCERTAIN:
            raise FocusError(f'`uncertain` is {uncertain!r}. Give one of {", ".join(UNCERTAIN)}.')
        path = self.root / Path(ann_file).expanduser() if ann_file else None
        path = path or layout.find_table(self.root, files, LABELS_FILE)
        if not path and columns:
            raise FocusError(f'{self.root} has no {LABELS_FILE}. Name the table with `--ann-file`.')
        return read_label_table(path, columns, uncertain) if path else None

    def _match(self, table: LabelTable, skip_absent: bool = False) -> dict[str, Row]:
        """The row of each image that has one."""
        matched: dict[str, Row] = {}
        for row in table.rows:
            found = self._names.matches(row.image)
            if len(found) > 1:  # The row's split, or a table named for one, can tell them apart.
                split = split_name(row.split or table.path.stem)
                found = [p for p in found if self._folders.get(top_folder(p)) == split] or found
            if not found and skip_absent:
                continue
            if len(found) != 1:
                absent = f'no image under {self.root} is named {row.image!r}'
                problem = (
                    f'{row.image!r} could be {format_list(found)}. Write its folder and suffix too'
                    if found
                    else f'{self._names.conflict(row.image) or absent}. Correct or remove that row'
                )
                raise FocusError(f'{table.path}, line {row.line}: {problem}.')
            first = matched.setdefault(found[0], row)
            if first is not row and fold(repr(first[2:])) != fold(repr(row[2:])):
                raise FocusError(
                    f'{table.path}, lines {first.line} and {row.line} disagree about {found[0]}. '
                    'Keep one.'
                )
        return matched

    def _apply_table(self, entries: dict[str, Entry], rows: dict[str, Row]) -> None:
        if not self.table:
            return
        self.notes += self.table.notes
        has_splits = any(row.split for row in rows.values())
        named_for = split_name(self.table.path.stem)
        for path, row in rows.items():
            entry = entries[path]
            entry.labels, entry.patient, entry.fold = row.labels, row.patient, row.fold
            if has_splits:
                self._move(entry, row, self.table.path, can_leave='')
            elif named_for in SPLITS and named_for not in self._folders.values():
                entry.split = named_for

    def _move(self, entry: Entry, row: Row, table: Path, can_leave: str) -> None:
        split = split_name(row.split)
        if split not in SPLITS:
            problem = f'the split is {row.split!r}. Write one of {", ".join(SPLITS)}'
        elif entry.split not in ('', can_leave, split):
            where = "another split's folder" if entry.folder else f'the {entry.split} split'
            problem = f'{entry.path} is marked {row.split!r} but is in {where}. Correct that row'
        else:
            entry.split = split
            return
        raise FocusError(f'{table}, line {row.line}: {problem}.')

    def _apply_splits(
        self, entries: dict[str, Entry], splits: LabelTable, groups: dict[int, str]
    ) -> None:
        rows = self._match(splits, skip_absent=True)
        unassigned = [p for p, entry in entries.items() if entry.split and p not in rows]
        if unassigned:
            self.problem = (
                f'{splits.path} has no row for {len(unassigned)} images, such as '
                f'{unassigned[0]}. Run `focus split` on {self.root} again: it adds them, and '
                'moves no other image.'
            )
        for path, entry in entries.items():
            if row := rows.get(path):
                if row.split or row.fold is None:
                    self._move(entry, row, splits.path, can_leave='train')
                entry.fold = entry.fold if row.fold is None else row.fold
                entry.patient = entry.patient or row.patient
                entry.group, entry.is_listed = clean(groups.get(row.line, '')), True

    def _apply_folds(self) -> None:
        """Where only folds are given, the plain splits are those of the first fold."""
        if 0 < len(self.folds) < MIN_FOLDS:
            self.problem = (
                f'{self.root} has {len(self.folds)} folds, but training, validation and test each '
                f'need one. Make at least {MIN_FOLDS}, or remove the `fold` column.'
            )
        elif self.folds and not any(entry.split in ('val', 'test') for entry in self.entries):
            for entry, split in zip(self.entries, self.splits_in(self.folds[0]), strict=True):
                entry.split = split

    def splits_in(self, fold: int | None) -> list[str]:
        """Each entry's split. In a fold, 'test' is that fold and 'val' is the next."""
        if fold is None:
            return [entry.split for entry in self.entries]
        if fold not in self.folds:
            folds = f'only {format_list(self.folds, 20)}' if self.folds else 'nor any other'
            raise FocusError(f'{self.root} has no fold {fold}, {folds}. See `focus split --folds`.')
        following = self.folds[(self.folds.index(fold) + 1) % len(self.folds)]
        roles = dict.fromkeys(self.folds, 'train') | {fold: 'test', following: 'val'}
        return [
            roles[entry.fold] if entry.fold is not None else 'train' * (entry.split == 'train')
            for entry in self.entries
        ]

    @cached_property
    def splits(self) -> list[str]:
        """Those of 'train', 'val' and 'test' that have images."""
        found = set(self.splits_in(None))
        return [split for split in SPLITS if split in found]

    @cached_property
    def channels(self) -> int:
        """3 if a sample of the training images has colour, or else 1."""
        training = [entry for entry in self.entries if entry.split == 'train'] or self.entries
        return 3 if any_colour([self.root / entry.path for entry in training]) else 1

    @cached_property
    def classes(self) -> list[str]:
        """One list for every split, so that a class missing from one shifts no label."""
        if self.table and self.table.findings:
            return self.table.findings
        used = self.entries if self._has_label_column else filter(_is_used, self.entries)
        found = [name for entry in used for name in entry.labels or ()]
        if not self._has_label_column:  # An empty class folder keeps its label.
            found += [
                entry.name
                for folder in self._folders
                for entry in os.scandir(self.root / folder)
                if entry.is_dir() and not is_hidden(entry.name)
            ]
        spelt = {fold(name): name for name in reversed(dict.fromkeys(found))}
        classes = sorted(spelt.values(), key=natural_key)
        # In a table for one split, a number is the label itself: the others may hold more.
        if (
            self.table
            and self._is_annotation_file
            and all(name.isdecimal() and len(name) < 5 for name in classes or [''])
        ):
            return [str(number) for number in range(int(classes[-1]) + 1)]
        return classes

    @cached_property
    def patients(self) -> list[str]:
        """Each entry's patient, or '': from the table, else the pattern, else the DICOM header."""
        paths = [entry.path for entry in self.entries]
        patients = real_ids([entry.patient for entry in self.entries])
        if not all(patients) and (pattern := self.options.get('patient_pattern')):
            patients = fill_in(patients, self._by_pattern(paths, pattern))
        if not all(patients):
            patients = fill_in(patients, patients_in_headers(self.root, paths))
        if not all(patients):
            groups = [
                entry.group and f'group {entry.group} of {self.root}' for entry in self.entries
            ]
            patients = fill_in(patients, groups)
        guess = self.options.get('default_patient_pattern')
        if guess and not any(patients) and 'patient_pattern' not in self.options:
            found = patients_by_pattern(paths, guess)
            if all(found) and len(set(found)) > 1:
                patients = self._by_pattern(paths, guess)
        return patients

    def _by_pattern(self, paths: list[str], pattern: str) -> list[str]:
        self.pattern, found = pattern, patients_by_pattern(paths, pattern)
        counts = Counter(filter(None, found))
        if len(counts) == 1 and len(paths) > 1 and all(found):
            raise FocusError(
                f'The patient pattern {pattern} gives every image of {self.root} the same patient, '
                f'{found[0]!r}. Put the part of the name that differs in brackets.'
            )
        if set(counts.values()) == {1}:
            self.notes.append(OWN_PATIENT_NOTE.format(pattern))
        return found

    @cached_property
    def groups(self) -> list[int] | None:
        return group_numbers(self.patients)

    def split(
        self,
        name: str = 'train',
        fold: int | None = None,
        with_label: bool = True,
        classes: Sequence[str] | None = None,
    ) -> Split:
        """The images of a split.

        Args:
            name: 'train', 'val', 'test' or another folder in the root. '' gives every image.
            fold: The fold to hold out as 'test'. None gives the plain splits.
            with_label: False keeps the unlabelled images, and gives no labels.
            classes: The classes in the order of their labels. By default, in natural order.
        """
        name = split_name(name)
        if name in SPLITS and self.problem:
            raise FocusError(self.problem)
        if name and name not in SPLITS and not self._folders:
            # Such as `split='site_a'`: the root's folders are splits, and not classes.
            index = DataIndex(self.root, self.options, use_splits_file=False, extra_split=name)
            return index._split(name, fold, with_label, classes)
        return self._split(name, fold, with_label, classes)

    def _split(
        self, name: str, fold: int | None, with_label: bool, classes: Sequence[str] | None
    ) -> Split:
        members = self._members(name, fold)
        notes: list[str] = []
        if with_label:
            members, notes = self._labelled(members, name)
        if masks := [p for i in members if (p := self.entries[i].path) in self._masks]:
            raise FocusError(
                f'{self.root / masks[0]} looks like the mask of {self._masks[masks[0]]} '
                f'({len(masks)} such files), but would be read as an image. Move the masks out of '
                f'{self.root}, or list only the images in {LABELS_FILE}.'
            )
        split = self.everything().select(members)
        self.require_patients(split, [with_label] * len(split))
        if unused := [
            entry.path for entry in self.entries if name in SPLITS and not _is_used(entry)
        ]:
            notes.append(f'{len(unused)} images, such as {unused[0]}, are in no split.')
        split.notes = [*self.notes, *notes]
        if with_label:
            self._set_labels(split, [self.entries[i].labels or () for i in members], classes)
        return split

    def require_patients(self, images: Split, is_scored: Sequence[bool]) -> None:
        """Raise if the patient pattern misses an image that is scored, or every image."""
        cells = zip(images.paths, images.patients, is_scored, strict=True)
        fits_any = any(images.patients)
        unnamed = [
            path for path, patient, scored in cells if not patient and (scored or not fits_any)
        ]
        if unnamed and self.pattern:
            raise FocusError(
                f'The patient pattern {self.pattern} does not fit {format_list(unnamed, 3)}. Give '
                "one that fits every file name, or '' for none. To search the folders too, put a "
                '/ in the pattern.'
            )

    def everything(self) -> Split:
        """Every image with its patient, whatever the layout."""
        paths, folders = [e.path for e in self.entries], [e.folder for e in self.entries]
        origins = [dict(data_root=os.path.abspath(self.root), **self.options)]
        patients = self.patients  # sets the pattern
        return Split(
            self.root, paths, patients, self.groups, folders, origins=origins, pattern=self.pattern
        )

    def _members(self, name: str, fold: int | None) -> list[int]:
        if name in SPLITS:
            members = [i for i, split in enumerate(self.splits_in(fold)) if split == name]
        else:
            tops = [split_name(top_folder(entry.path)) for entry in self.entries]
            members = [i for i, top in enumerate(tops) if name in ('', top)]
        if not self.entries:
            raise FocusError(
                f'{self.root} has no images. Add PNG, JPEG, TIFF, BMP or DICOM files, or check '
                '`--data-root`.'
            )
        if not members:
            raise FocusError(
                f'{self.root} has no {name}/ folder with images, and no table puts any in that '
                f'split. Make the splits with `focus split`, or add the folder.'
            )
        return members

    def _labelled(self, members: list[int], name: str) -> tuple[list[int], list[str]]:
        labelled = [i for i in members if self.entries[i].labels is not None]
        lacking = len(members) - len(labelled)
        if self.table and not self._has_label_column and self.table.unused_columns:
            # Folders may be classes, but not if the table seems to hold the labels instead.
            pairs = {(self.entries[i].labels, self.entries[i].patient) for i in members}
            by_patient = len(pairs) == len({p for _, p in pairs}) == len({c for c, _ in pairs})
            if lacking or by_patient or not 1 < len(self.classes) <= len(self.entries) / 4:
                raise FocusError(
                    f'{self.table.path} has no column of labels among '
                    f'{format_list(self.table.unused_columns, 20)}. Name it with '
                    '`--columns label=NAME`.'
                )
        if lacking and not self._has_label_column:
            loose = next(self.entries[i].path for i in members if self.entries[i].labels is None)
            raise FocusError(
                f'{self.root / loose} is in no class folder ({lacking} such images). Sort them '
                f'into a folder for each class, add a {LABELS_FILE} with a `label` column, or set '
                '`with_label=False`.'
            )
        if not labelled:
            raise FocusError(f'The {name} split of {self.root} has no labelled images.')
        note = f'{lacking} images of the {name} split have no label, which leaves {len(labelled)}.'
        return labelled, [note] if lacking else []

    def _set_labels(
        self, split: Split, names: list[tuple[str, ...]], classes: Sequence[str] | None
    ) -> None:
        split.classes = [str(name) for name in classes or self.classes]
        numbers = {fold(name): label for label, name in enumerate(split.classes)}
        if not any(name.isdigit() for name in split.classes):  # numbers, named by the config
            numbers |= {str(label): label for label in range(len(split.classes))}
        labels = {name: numbers.get(fold(name)) for row in set(names) for name in row}
        if unknown := sorted(name for name, label in labels.items() if label is None):
            raise FocusError(
                f'{self.root} has the classes {format_list(unknown)}, which are not in `classes` '
                f'({format_list(split.classes)}). List every class as the data spells it.'
            )
        if not self.multi_label:
            split.labels = np.array([labels[row[0]] for row in names], np.int64)
            return
        split.labels = np.zeros((len(names), len(split.classes)), np.int64)
        for position, row in enumerate(names):
            split.labels[position, [labels[name] for name in row]] = 1

    def fullest_split(self, name: str, fold: int | None = None) -> Split:
        """With labels if it has any. Commands that need them report their faults."""
        try:
            return self.split(name, fold)
        except FocusError:
            return self.split(name, fold, with_label=False)

    def describe(self, fold: int | None = None) -> str:
        """The table of images, patients and classes that commands start with."""
        names = SPLITS if fold is not None else self.splits or ['train']
        return describe({name: self.fullest_split(name, fold) for name in names})


def _is_used(entry: Entry) -> bool:
    return bool(entry.split) or entry.fold is not None


def _class_folder(path: str, split_folder: str) -> tuple[str, ...] | None:
    folder = top_folder(path.removeprefix(f'{split_folder}/'))
    return (folder,) if folder else None
