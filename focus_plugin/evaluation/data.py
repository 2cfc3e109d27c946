"""The labelled splits that a probe or a study is scored on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..datasets.index import load_index
from ..datasets.leaks import LeakCheck, check_leaks
from ..datasets.split import Split, describe
from ..errors import FocusError, format_list
from ..files import PathLike
from ..images.memory import unchanging_data
from ..images.naming import SPLITS
from ..lineage import Lineage
from .results import ScoredImages


def split_names(with_test: bool) -> tuple[str, ...]:
    return SPLITS if with_test else SPLITS[:-1]


@dataclass
class LabelledData:
    """Splits whose labels all refer to the classes that occur in training.

    Args:
        root: The data set's folder.
        classes: The names of the labels.
        splits: 'train', 'val' and perhaps 'test'.
        fold: The fold that 'test' is, or None for the plain splits.

    Example:
        >>> data = LabelledData.of_folder('data/knee', patient_pattern=r'^\\d+')
        >>> print(data.describe(), *data.check().notes())
    """

    root: Path
    classes: list[str]
    splits: dict[str, Split]
    fold: int | None = None

    @classmethod
    def of_folder(
        cls,
        root: PathLike,
        with_test: bool = True,
        ann_file: str | None = None,
        patient_pattern: str | None = None,
        fold: int | None = None,
        **options: Any,
    ) -> Self:
        """`options` are the other arguments of `load_index`."""
        index = load_index(root, ann_file, patient_pattern, **options)
        splits = {name: index.split(name, fold) for name in split_names(with_test)}
        return cls.of_splits(splits, fold)

    @classmethod
    def folds_of(cls, root: PathLike, with_test: bool = True, **options: Any) -> list[Self]:
        """One for each fold; without folds, one for the plain splits."""
        with unchanging_data():
            folds: Sequence[int | None] = load_index(root, **options).folds or [None]
            return [cls.of_folder(root, with_test, fold=fold, **options) for fold in folds]

    @classmethod
    def of_splits(cls, splits: Mapping[str, Split], fold: int | None = None) -> Self:
        train = splits['train']
        if any(split.labels is None or not split.classes for split in splits.values()):
            raise FocusError('A data set has no labels, or no image files, so it cannot be scored.')
        if train.multi_label:
            return cls(train.root, train.classes, dict(splits), fold)
        classes = [train.classes[label] for label in np.flatnonzero(train.class_counts())]
        if len(classes) < 2:
            raise FocusError(
                f'{train.root} has only the class {format_list(classes)}. Two are needed. If that '
                'folder holds the classes, give it as the data root.'
            )
        numbers = {name: label for label, name in enumerate(classes)}
        relabelled = {}
        for name, split in splits.items():
            assert split.labels is not None
            names = [split.classes[label] for label in split.labels]
            if unknown := sorted(set(names) - set(classes)):
                where = f'The {name} split of {train.root}' + f' in fold {fold}' * (
                    fold is not None
                )
                raise FocusError(
                    f'{where} has classes that no training image has: {format_list(unknown)}. '
                    'Spell them alike, or add images of them from more patients.'
                )
            labels = np.array([numbers[name] for name in names], np.int64)
            relabelled[name] = replace(split, classes=classes, labels=labels)
        return cls(train.root, classes, relabelled, fold)

    @property
    def multi_label(self) -> bool:
        return self.splits['train'].multi_label

    @property
    def held_out(self) -> list[str]:
        return [name for name in self.splits if name != 'train']

    def files(self, split: str) -> list[Path]:
        return self.splits[split].files

    def describe(self) -> str:
        return describe(self.splits)

    def scored(self, name: str) -> ScoredImages:
        split = self.splits[name]
        assert split.labels is not None
        return ScoredImages(split.paths, split.labels.tolist(), split.groups)

    def check(
        self,
        lineage: Lineage | None = None,
        label_subsets: Iterable[Sequence[int] | np.ndarray] = (),
        allow_overlap: bool = False,
    ) -> LeakCheck:
        """Raise on a leak between the splits or from `lineage`. See `check_leaks`."""
        return check_leaks(self.splits, lineage, label_subsets, allow_overlap)
