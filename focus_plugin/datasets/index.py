"""The one description of a data set: each image's labels, patient, split and fold."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..images import any_colour
from ..images.finding import files_under, is_hidden, natural_key, walk_files, which_are_images
from ..images.memory import file_states, remembered_for_files, seen_already
from ..images.naming import SPLITS, fold, split_name
from .inventory import Inventory
from .label_table import Columns
from .layout import LABELS_FILE, top_folder
from .patients import (
    OWN_PATIENT_NOTE,
    fill_in,
    group_numbers,
    patients_by_pattern,
    patients_in_headers,
    real_ids,
)
from .split import Split, describe

_MOST_KEPT = 8
_built: dict[tuple, tuple[int, 'DataIndex']] = {}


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
    key = (os.getcwd(), root, options, use_splits_file)
    if key in (trusted := seen_already('indexes')):
        return trusted[key]
    paths = walk_files(root)
    table = [root / Path(ann_file).expanduser()] if ann_file else []
    state = hash((*paths, *file_states([*files_under(root, paths), *table])))
    known_state, index = _built.pop(key, (None, None))
    if index is None or state != known_state:
        kinds = dict(zip(paths, which_are_images(root, paths), strict=True))
        index = DataIndex(root, kinds, json.loads(options), use_splits_file)
    _built[key] = state, index
    if len(_built) > _MOST_KEPT:
        del _built[next(iter(_built))]
    trusted[key] = index
    return index


class DataIndex(Inventory):
    """A data set, as `load_index` returns it."""

    pattern: str | None = None  # the patient pattern in use, once `patients` has been asked for

    @property
    def multi_label(self) -> bool:
        """Whether an image can have several findings."""
        return bool(self.table and self.table.multi_label)

    @property
    def _has_label_column(self) -> bool:
        return bool(self.table and self.table.has_labels)

    @cached_property
    def splits(self) -> list[str]:
        """Those of 'train', 'val' and 'test' that have images."""
        found = set(self.splits_in(None))
        return [split for split in SPLITS if split in found]

    @cached_property
    def channels(self) -> int:
        """3 if a sample of the training images has colour, or else 1."""
        training = [entry for entry in self.entries if entry.split == 'train'] or self.entries
        files = files_under(self.root, (entry.path for entry in training))
        (colour,) = remembered_for_files(('colour', 1), files, lambda: [any_colour(files)])
        return 3 if colour else 1

    @cached_property
    def classes(self) -> list[str]:
        """One list for every split, so that a class missing from one shifts no label."""
        if self.table and self.table.findings:
            return self.table.findings
        used = self.entries if self._has_label_column else [e for e in self.entries if e.is_used]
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
            and self.table.has_labels
            and 'ann_file' in self.options
            and not (self.splits_file or any(row.split for row in self.table.rows))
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
        if name in SPLITS and self._problem:
            raise FocusError(self._problem)
        if name and name not in SPLITS and not self._folders:
            # Such as `split='site_a'`: the root's folders are splits, and not classes.
            index = DataIndex(
                self.root, self._files, self.options, use_splits_file=False, extra_split=name
            )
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
        if unused := [entry.path for entry in self.entries if name in SPLITS and not entry.is_used]:
            notes.append(f'{len(unused)} images, such as {unused[0]}, are in no split.')
        split.notes = [*self.notes, *notes]
        if with_label:
            self.require_patients(split)
            self._set_labels(split, [self.entries[i].labels or () for i in members], classes)
        return split

    def require_patients(self, images: Split) -> None:
        """Raise if the patient pattern does not fit one of these images."""
        pairs = zip(images.paths, images.patients, strict=True)
        if self.pattern and (unnamed := [path for path, patient in pairs if not patient]):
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
        labels = {name: numbers.get(fold(name), -1) for row in set(names) for name in row}
        if unknown := sorted(name for name, label in labels.items() if label < 0):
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
