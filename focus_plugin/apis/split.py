"""`focus split`: dividing a data set into splits or folds, by patient."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.assignment import assign, count_by_group, linked_groups
from ..datasets.index import MIN_FOLDS, DataIndex, Entry, load_index
from ..datasets.layout import SPLITS_FILE
from ..datasets.leaks import check_leaks
from ..datasets.split import Split, describe
from ..datasets.splits_file import write_splits
from ..errors import FocusError
from ..files import PathLike
from ..images.naming import SPLITS, fold
from ..outputs import claim_file

_TRAIN, _VAL, _TEST = range(3)


def split(
    data_root: PathLike,
    folds: int | None = None,
    *,
    val: float = 0.15,
    test: float = 0.15,
    seed: int = 0,
    overwrite: bool = False,
    keep_edits: bool = False,
    allow_overlap: bool = False,
    **options: Any,
) -> str:
    """Write `splits.csv` in the data set's folder. Returns a description of the splits.

    Images that have a split keep it, so that running this again only adds new images.

    Args:
        data_root: The data set's folder.
        folds: The number of folds for cross-validation. An existing test split is in none.
        val: The fraction of each class for validation.
        test: The fraction of each class for the test split, if there is none yet.
        seed: Chooses among equally good divisions.
        overwrite: Replace any `splits.csv`, and divide the images anew.
        keep_edits: Add the new images to a `splits.csv` that was edited or written by hand.
        allow_overlap: Go on if the existing splits share an image or a patient.
        **options: For `load_index`. Later commands find them in `splits.csv`.
    """
    if not (val > 0 and test > 0 and val + test < 1):
        raise FocusError(f'--val {val} and --test {test} must be above 0, and add up to below 1.')
    if folds is not None and folds < MIN_FOLDS:
        raise FocusError(f'Make at least {MIN_FOLDS} folds: to train, to validate and to test.')
    if overwrite and keep_edits:
        raise FocusError('--overwrite starts anew and --keep-edits does not. Give one of them.')
    if overwrite:
        with suppress(FocusError):  # A forgotten pattern would put a patient in two splits.
            options = load_index(data_root, **options).options
    earlier = load_index(data_root, **options, use_splits_file=not overwrite)
    given = load_index(data_root, **earlier.options, use_splits_file=False)
    file = earlier.splits_file or given.root / SPLITS_FILE
    with claim_file(file, 'split', overwrite=overwrite or keep_edits) as temporary:
        division = _Division(given, earlier, seed)
        division.check_existing(allow_overlap)
        if folds or earlier.folds:
            division.make_folds(folds or len(earlier.folds))
        else:
            division.make_splits(val, test)
        write_splits(temporary, division.rows(), given.options)
    return _summary(load_index(data_root), file, division)


class _Division:
    """The groups of a data set's images, and the split and fold of each."""

    def __init__(self, given: DataIndex, earlier: DataIndex, seed: int) -> None:
        if given.folds:
            raise FocusError(f'The table of {given.root} has folds already. Nothing is to be done.')
        given.split('train', with_label=False)  # refuses an ambiguous layout
        self.given, self.earlier, self.seed = given, earlier, seed
        used = [index for index, entry in enumerate(given.entries) if entry.split]
        self.entries = [earlier.entries[index] for index in used]
        self.images = earlier.everything().select(used)
        earlier.require_patients(self.images, [e.labels is not None for e in self.entries])
        self.groups = linked_groups(self.images)
        self.counts = count_by_group(self.groups, _strata(self.entries, self.groups))
        # An image in `train/` is free to move until splits.csv has given it a split.
        self.had_split = [entry.is_listed or entry.split != 'train' for entry in self.entries]
        self.splits: dict[str, str] = {}
        self.folds: dict[str, int] = {}

    def check_existing(self, allow_overlap: bool) -> None:
        """Patients and copies can only stay together if the existing splits keep them together."""
        is_new = [bool(self.earlier.splits_file) and not had for had in self.had_split]
        for number in self.earlier.folds or [None]:
            names = dict(
                zip(map(id, self.earlier.entries), self.earlier.splits_in(number), strict=True)
            )
            members: dict[str, list[int]] = {name: [] for name in SPLITS}
            for index, entry in enumerate(self.entries):
                if not is_new[index] and names[id(entry)]:
                    members[names[id(entry)]].append(index)
            splits = {name: self.images.select(some) for name, some in members.items() if some}
            check_leaks(splits, allow_overlap=allow_overlap)
        places: dict[str, Entry] = {}
        for entry, group, had in zip(self.entries, self.groups, self.had_split, strict=True):
            first = places.setdefault(group, entry) if had else entry
            if (first.split, first.fold) != (entry.split, entry.fold) and not allow_overlap:
                raise FocusError(
                    f'New images link {first.path} and {entry.path}, as copies or through their '
                    'patients, but those two are in different splits. Remove the copies, or start '
                    'anew with --overwrite.'
                )

    def _existing(self) -> dict[str, Entry]:
        pairs = zip(self.groups, self.entries, self.had_split, strict=True)
        return {group: entry for group, entry, had in pairs if had}

    def _labelled(self) -> dict[str, np.ndarray]:
        """Groups without any label cannot be scored, so they always train."""
        pairs = zip(self.groups, self.entries, strict=True)
        names = {group for group, entry in pairs if entry.labels is not None} or set(self.groups)
        return {name: count for name, count in self.counts.items() if name in names}

    def make_splits(self, val: float, test: float) -> None:
        existing, counts = self._existing(), self._labelled()
        sizes = Counter(entry.split for entry in self.given.entries if entry.split)
        fractions = np.array([1 - val - test, val, test])
        closed = [_TEST] if sizes['test'] else []
        # Some public sets come with a validation split that is too small to choose on.
        if sizes['val'] >= val * sizes.total() / 2:
            closed.append(_VAL)
        if sizes['test']:
            fractions[_TRAIN] = 1 - val
        fixed = {name: SPLITS.index(e.split) for name, e in existing.items() if name in counts}
        self._require_groups(len(counts), len(SPLITS))
        parts = assign(counts, fractions.tolist(), fixed, self.seed, closed)
        self.splits = {name: SPLITS[part] for name, part in parts.items()}
        self.splits |= {name: entry.split for name, entry in existing.items()}

    def make_folds(self, count: int) -> None:
        numbers = self.earlier.folds or list(range(count))
        if len(numbers) != count:
            raise FocusError(
                f'{self.earlier.splits_file} has {len(numbers)} folds, and {count} would move '
                'images between them. To start anew, add --overwrite.'
            )
        existing = self._existing()
        kept = {name for name, e in existing.items() if e.split == 'test' and e.fold is None}
        counts = {name: row for name, row in self._labelled().items() if name not in kept}
        if self.earlier.folds:  # What is in no fold stays in none.
            counts = {
                n: c for n, c in counts.items() if n not in existing or existing[n].fold is not None
            }
        self._require_groups(len(counts), count)
        fixed = {
            n: numbers.index(e.fold)
            for n, e in existing.items()
            if n in counts and e.fold is not None
        }
        parts = assign(counts, [1 / count] * count, fixed, self.seed)
        self.folds = {name: numbers[part] for name, part in parts.items()}
        # The plain splits are those of the first fold, as far as they do not exist already.
        has_own_val = any(entry.split == 'val' for entry in self.given.entries)
        roles = {0: 'train' if kept else 'test', 1: 'train' if has_own_val else 'val'}
        self.splits = {name: roles.get(part, 'train') for name, part in parts.items()}
        self.splits |= {name: entry.split for name, entry in existing.items()}

    def _require_groups(self, groups: int, needed: int) -> None:
        if groups < needed:
            raise FocusError(
                f'{self.given.root} has {groups} patients or separate images to divide, and '
                f'{needed} are needed. Check `--patient-pattern`, or add images.'
            )

    def rows(self) -> list[tuple[str, str, int | None, int | None]]:
        rows = []
        for index, (entry, group) in enumerate(zip(self.entries, self.groups, strict=True)):
            name = entry.split if self.had_split[index] else self.splits.get(group, 'train')
            number = self.folds.get(group) if entry.fold is None else entry.fold
            is_known = self.images.groups and self.images.patients[index]
            rows.append((entry.path, name, number, self.images.groups[index] if is_known else None))  # type: ignore[index]
        return rows


def _strata(entries: Sequence[Entry], groups: Sequence[str]) -> np.ndarray:
    """A column for each class, and one for all images. One group's own class cannot be divided."""
    labels = [[fold(name) for name in entry.labels or ()] for entry in entries]
    owners = Counter(
        name for name, _ in {(n, g) for row, g in zip(labels, groups, strict=True) for n in row}
    )
    columns = {name: i for i, name in enumerate(sorted(n for n in owners if owners[n] > 1), 1)}
    strata = np.zeros((len(entries), len(columns) + 1), np.int8)
    has_labels = any(entry.labels is not None for entry in entries)
    for row, (entry, names) in enumerate(zip(entries, labels, strict=True)):
        strata[row, 0] = entry.labels is not None or not has_labels
        strata[row, [columns[name] for name in names if name in columns]] = 1
    return strata


def _summary(index: DataIndex, file: Path, division: _Division) -> str:
    lines = [index.describe()]
    if index.folds:
        by_fold: dict[str, Split] = {
            f'fold {n}': index.fullest_split('test', n) for n in index.folds
        }
        lines.append(describe(by_fold, with_notes=False))
    if unknown := division.images.patients.count(''):
        lines.append(
            f'The patients of {unknown} images are not known, so each counts as its own. If a '
            'patient has several, run this again with --overwrite and --patient-pattern.'
        )
    if division.earlier.splits_file:
        added = sum(not entry.is_listed for entry in division.entries)
        lines.append(f'Added {added} images, and moved none. To start anew, add --overwrite.')
    return '\n'.join([*lines, f'Wrote {file}, which every command now reads.'])
