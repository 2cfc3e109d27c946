"""`focus split`: dividing a data set into splits or folds, by patient."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..datasets.assignment import assign, count_by_group, linked_groups
from ..datasets.index import DataIndex, load_index
from ..datasets.inventory import MIN_FOLDS, UNUSED, Entry
from ..datasets.layout import SPLITS_FILE
from ..datasets.split import describe
from ..datasets.splits_file import write_splits
from ..errors import FocusError
from ..files import PathLike
from ..images.naming import SPLITS, fold
from ..outputs import claim_file


class _Place(NamedTuple):
    split: str
    fold: int | None = None


def split(
    data_root: PathLike,
    folds: int | None = None,
    *,
    val: float = 0.15,
    test: float = 0.15,
    seed: int = 0,
    overwrite: bool = False,
    keep_edits: bool = False,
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
    own = load_index(data_root, **earlier.options, use_splits_file=False)
    file = earlier.splits_file or own.root / SPLITS_FILE
    with claim_file(file, 'split', overwrite=overwrite or keep_edits) as temporary:
        division = _Division(own, earlier, seed)
        if folds or earlier.folds:
            division.make_folds(folds or len(earlier.folds))
        else:
            division.make_splits(val, test)
        write_splits(temporary, division.rows(), own.options)
    index = load_index(data_root)
    lines = [index.describe()]
    if index.folds:
        by_fold = {f'fold {number}': index.fullest_split('test', number) for number in index.folds}
        lines.append(describe(by_fold, with_notes=False))
    return '\n'.join([*lines, *division.notes(), f'Wrote {file}, which every command now reads.'])


class _Division:
    """Places groups of images: a patient's, with their copies.

    Args:
        own: The data set without its `splits.csv`.
        earlier: The data set with it, if there is one.
        seed: Chooses among equally good divisions.
    """

    def __init__(self, own: DataIndex, earlier: DataIndex, seed: int) -> None:
        if own.folds:
            raise FocusError(f'The table of {own.root} has folds already, so it needs no split.')
        own.split('train', with_label=False)  # refuses an ambiguous layout
        self.earlier, self.seed = earlier, seed
        self.own_sizes = Counter(entry.split for entry in own.entries if entry.split)
        used = [index for index, entry in enumerate(own.entries) if entry.split]
        self.entries = [earlier.entries[index] for index in used]
        self.images = earlier.everything().select(used)
        scored = [index for index, entry in enumerate(self.entries) if entry.labels is not None]
        scored = scored or list(range(len(used)))
        earlier.require_patients(self.images.select(scored))

        self.groups = linked_groups(self.images)
        self.existing = self._existing_places()
        self.places = dict(self.existing)
        # A group without any label cannot be scored, so it has no counts, and trains.
        groups = [self.groups[index] for index in scored]
        self.counts = count_by_group(groups, _strata([self.entries[i] for i in scored], groups))

    def _existing_places(self) -> dict[str, _Place]:
        """An image in `train/` is free to move, until splits.csv has given it a split."""
        placed = defaultdict(list)
        for entry, group in zip(self.entries, self.groups, strict=True):
            if entry.is_used and (entry.is_listed or entry.split != 'train'):
                placed[group].append(entry)
        places = {}
        for group, entries in placed.items():
            first = max(entries, key=lambda entry: SPLITS.index(entry.split or 'train'))
            places[group] = _Place(first.split, first.fold)
            for entry in entries:
                differs = entry.split != first.split or entry.fold not in (first.fold, None)
                if entry.is_listed and differs:
                    raise FocusError(
                        f'{entry.path} and {first.path} are copies, or of one patient, but are in '
                        'different splits or folds. Remove one, or start anew with --overwrite.'
                    )
        return places

    def make_splits(self, val: float, test: float) -> None:
        self._require_groups(len(self.counts), len(SPLITS))
        closed = [SPLITS.index('test')] if self.own_sizes['test'] else []
        fractions = [1 - val - (0 if closed else test), val, test]
        # Some public sets come with a validation split that is too small to choose on.
        if self.own_sizes['val'] >= val * self.own_sizes.total() / 2:
            closed.append(SPLITS.index('val'))
        fixed = {g: SPLITS.index(p.split) for g, p in self.existing.items() if g in self.counts}
        parts = assign(self.counts, fractions, fixed, self.seed, closed)
        self.places |= {group: _Place(SPLITS[part]) for group, part in parts.items()}

    def make_folds(self, count: int) -> None:
        numbers = self.earlier.folds or list(range(count))
        if len(numbers) != count:
            raise FocusError(
                f'{self.earlier.splits_file} has {len(numbers)} folds, and {count} would move '
                'images between them. To start anew, add --overwrite.'
            )
        outside = {
            group: place.split
            for group, place in self.existing.items()
            if place.fold is None and (place.split == 'test' or self.earlier.folds)
        }
        counts = {group: row for group, row in self.counts.items() if group not in outside}
        self._require_groups(len(counts), count)
        fixed = {
            group: numbers.index(place.fold)
            for group, place in self.existing.items()
            if group in counts and place.fold is not None
        }
        # The plain splits are those of the first fold, as far as the data has none of its own.
        plain = dict.fromkeys(range(count), 'train')
        plain[0] = 'train' if 'test' in outside.values() else 'test'
        plain[1] = 'train' if self.own_sizes['val'] else 'val'
        for group, part in assign(counts, [1 / count] * count, fixed, self.seed).items():
            name = self.existing[group].split if group in self.existing else plain[part]
            self.places[group] = _Place(name, numbers[part])

    def _require_groups(self, groups: int, needed: int) -> None:
        if groups < needed:
            raise FocusError(
                f'{self.earlier.root} has {groups} patients or separate images to divide, and '
                f'{needed} are needed. Check `--patient-pattern`, or add images.'
            )

    def _place(self, entry: Entry, group: str) -> _Place:
        place = self.places.get(group, _Place('train'))
        # The data's own test split stays as it is: nothing joins it, and nothing may leak from it.
        leaks = place.split == 'test' != entry.split and self.own_sizes['test']
        return _Place(UNUSED) if leaks or not entry.is_used else place

    def rows(self) -> list[tuple[str, str, int | None, int | None]]:
        numbers = self.images.groups or [0] * len(self.entries)
        cells = zip(self.entries, self.groups, self.images.patients, numbers, strict=True)
        return [
            (entry.path, *self._place(entry, group), number if patient else None)
            for entry, group, patient, number in cells
        ]

    def notes(self) -> list[str]:
        notes = []
        pairs = zip(self.entries, self.groups, strict=True)
        if left_out := sum(e.is_used and self._place(e, g).split == UNUSED for e, g in pairs):
            notes.append(
                f'{left_out} images are copies of test images or show test patients, and are '
                f'marked {UNUSED}.'
            )
        if unknown := self.images.patients.count(''):
            notes.append(
                f'The patients of {unknown} images are not known, so each counts as its own. If a '
                'patient has several, run this again with --overwrite and --patient-pattern.'
            )
        if self.earlier.splits_file:
            added = sum(not entry.is_listed for entry in self.entries)
            notes.append(f'Added {added} images, and moved none. To start anew, add --overwrite.')
        return notes


def _strata(entries: Sequence[Entry], groups: Sequence[str]) -> np.ndarray:
    """A column for all images, and one for each class that more than one group has."""
    labels = [[fold(name) for name in entry.labels or ()] for entry in entries]
    pairs = {(name, group) for names, group in zip(labels, groups, strict=True) for name in names}
    owners = Counter(name for name, _ in pairs)
    columns = {name: i for i, name in enumerate(sorted(n for n in owners if owners[n] > 1), 1)}
    strata = np.zeros((len(entries), len(columns) + 1), np.int8)
    for row, names in enumerate(labels):
        strata[row, [0, *(columns[name] for name in names if name in columns)]] = 1
    return strata
