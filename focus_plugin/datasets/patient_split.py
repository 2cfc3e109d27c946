"""A validation split by patient, for data that comes without one."""

import hashlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmpretrain.registry import DATASETS
from scipy.cluster.hierarchy import DisjointSet

from ..errors import FocusError, format_list
from ..images.digests import content_digests
from .listing import Listing, list_split
from .medical_images import MedicalImageDataset


def hold_out(
    patients: Sequence[str], digests: Sequence[str], labels: Sequence[int], share: float, seed: int
) -> list[bool]:
    """Choose about `share` of each class. A patient, and copies of an image, stay together."""
    linked = DisjointSet(patients)
    first_owner: dict[str, str] = {}
    for patient, digest in zip(patients, digests, strict=True):
        linked.merge(patient, first_owner.setdefault(digest, patient))
    group_of = {
        patient: name for part in linked.subsets() for name in [min(part)] for patient in part
    }
    groups: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for patient, label in zip(patients, labels, strict=True):
        groups[group_of[patient]][label] += 1

    totals, taken = Counter(labels), Counter[int]()

    def miss(counts: Counter[int]) -> float:
        # A class that is absent on one side is worse than any wrong share.
        lost = sum(not 0 < counts[label] < total for label, total in totals.items())
        gaps = sum((counts[label] / total - share) ** 2 for label, total in totals.items())
        return lost * len(totals) + gaps

    held = set()
    # A hash orders the groups the same way in every version of every library.
    for name in sorted(
        groups, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest()
    ):
        if miss(taken + groups[name]) < miss(taken):
            taken += groups[name]
            held.add(name)
    return [group_of[patient] in held for patient in patients]


@DATASETS.register_module()
class PatientSplitDataset(MedicalImageDataset):
    """The 'train' or 'val' split, with 'val' taken out of 'train' if the data has none.

    Give the training and the validation data set the same arguments.

    Args:
        patient_pattern: A regular expression whose first match in an image's relative
            path is its patient. A patient column in the table of labels comes first.
        val_share: The share of each class to hold out.
        min_val: The data's own validation split is set aside if it has fewer images.
        split_seed: Draws the patients. It is not the run's seed, so runs share one split.
    """

    def __init__(
        self,
        data_root: str,
        split: str = 'train',
        patient_pattern: str | None = None,
        val_share: float = 0.15,
        min_val: int = 1,
        split_seed: int = 0,
        **kwargs: Any,
    ) -> None:
        if not 0 < val_share < 1:
            raise FocusError(f'val_share is {val_share}. Give a value between 0 and 1.')
        try:
            self.patient_pattern = re.compile(patient_pattern) if patient_pattern else None
        except re.error as error:
            raise FocusError(f'patient_pattern is no regular expression: {error}.') from error
        self.val_share, self.min_val, self.split_seed = val_share, min_val, split_seed
        super().__init__(data_root, split, **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        split = self.split
        if split not in ('train', 'val') or (own := self._own_val_size()) >= self.min_val:
            return super().load_data_list()
        self.split = 'train'
        try:
            samples = super().load_data_list()
        finally:
            self.split = split
        patients, held = self._patients_and_held_out()
        if split == 'val':
            unused = f' Its own {own} validation images are too few, and unused.' if own else ''
            message = f'{len(held)} training images of {self.data_root} are held out by patient.'
            print_log(message + unused, 'current', logging.WARNING if own else logging.INFO)
        return [
            {**sample, 'patient': patients[sample['img_path']]}
            for sample in samples
            if (sample['img_path'] in held) == (split == 'val')
        ]

    def _own_val_size(self) -> int:
        try:
            return len(list_split(self.data_root, 'val', self.table, with_label=False).paths)
        except FocusError:  # Any other fault shows again when 'train' is listed.
            return 0

    def _patients_and_held_out(self) -> tuple[dict[str, str], set[str]]:
        listing = list_split(self.data_root, 'train', self.table, classes=self.CLASSES)
        paths = [os.path.join(self.data_root, path) for path in listing.paths]
        labels = listing.labels or []
        patients = listing.patients or self._patients_by_name(listing)
        held = hold_out(patients, content_digests(paths), labels, self.val_share, self.split_seed)
        sides = Counter(label for label, _ in set(zip(labels, held, strict=True)))
        if lopsided := sorted(listing.classes[label] for label in sides if sides[label] < 2):
            raise FocusError(
                f'{self.data_root} has too few patients to put {format_list(lopsided)} in both '
                'training and validation. Check patient_pattern, or add a val/ folder.'
            )
        return dict(zip(paths, patients, strict=True)), set(compress(paths, held))

    def _patients_by_name(self, listing: Listing) -> list[str]:
        if self.patient_pattern is None:
            raise FocusError(
                f'{self.data_root} has no validation split, and its patients are not known. Add '
                'a val/ folder, or a patient column to labels.csv, or `--cfg-options '
                "PatientSplitDataset.patient_pattern=REGEX` ('.+' if each has one image)."
            )
        patients = []
        for path in listing.paths:
            if not (found := self.patient_pattern.search(path)):
                raise FocusError(
                    f'{Path(self.data_root, path)} names no patient by the pattern '
                    f"'{self.patient_pattern.pattern}'. Set PatientSplitDataset.patient_pattern, "
                    'or add a val/ folder.'
                )
            patients.append(found[0].casefold())
        return patients
