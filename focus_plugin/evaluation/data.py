"""Labelled splits that are known to share no image and no patient."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..datasets.leaks import check_apart, patients_by_pattern
from ..datasets.listing import Listing, list_split
from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.manifest import read_manifest
from ..images.digests import content_digests
from .results import ScoredImages

# Images that a model has learnt from: for each source, {relative path: content digest}.
Seen = Mapping[str, Mapping[str, str]]


def split_names(with_test: bool) -> tuple[str, ...]:
    return ('train', 'val', 'test') if with_test else ('train', 'val')


@dataclass
class Split:
    paths: list[str]
    labels: list[int]
    digests: list[str]
    # Each way in which patients are known, 'column' or 'pattern', names every image's.
    patients: dict[str, list[str]]

    def scored(self) -> ScoredImages:
        names = next(iter(self.patients.values()), None)
        numbers = None if names is None else np.unique(names, return_inverse=True)[1].tolist()
        return ScoredImages(self.paths, self.labels, numbers)


@dataclass
class LabelledData:
    root: Path
    classes: list[str]
    splits: dict[str, Split]
    patient_pattern: str | None

    @classmethod
    def of_folder(
        cls,
        root: PathLike,
        with_test: bool = True,
        ann_file: str | None = None,
        patient_pattern: str | None = None,
    ) -> 'LabelledData':
        listings = {name: list_split(root, name, ann_file) for name in split_names(with_test)}
        return cls.of_listings(root, listings, patient_pattern)

    @classmethod
    def of_listings(
        cls,
        root: PathLike,
        listings: Mapping[str, Listing],
        patient_pattern: str | None = None,
    ) -> 'LabelledData':
        train = listings['train']
        classes = [train.classes[label] for label in sorted(set(train.labels or ()))]
        if len(classes) < 2:
            raise FocusError(f'{root} has only the class {format_list(classes)}. Two are needed.')
        index = {name: label for label, name in enumerate(classes)}
        splits = {}
        for name, listing in listings.items():
            names = [listing.classes[label] for label in listing.labels or ()]
            if unknown := sorted(set(names) - set(classes)):
                raise FocusError(
                    f'The {name} split of {root} has classes that no training image has: '
                    f'{format_list(unknown)}. Spell them alike, or move some images to train.'
                )
            patients = {'column': list(listing.patients)} if listing.patients else {}
            if patient_pattern:
                patients['pattern'] = _every_patient(listing.paths, patient_pattern)
            splits[name] = Split(list(listing.paths), [index[n] for n in names], [], patients)
        data = cls(Path(root).expanduser(), classes, splits, patient_pattern)
        files = [file for name in splits for file in data.files(name)]
        known = iter(content_digests(files))
        for split in splits.values():
            split.digests = [next(known) for _ in split.paths]
        data.check_leaks({})
        return data

    @property
    def held_out(self) -> list[str]:
        return [name for name in self.splits if name != 'train']

    def files(self, split: str) -> list[Path]:
        return [self.root / path for path in self.splits[split].paths]

    def check_maps(self, gaze_roots: Iterable[PathLike], subsets: Iterable[np.ndarray]) -> None:
        """Raise if the maps come from a model that saw held-out images, or too many labels."""
        train = self.splits['train']
        labelled = [{train.digests[index] for index in subset} for subset in subsets]
        for root in gaze_roots:
            manifest = read_manifest(root) or {}
            images = manifest.get('training_images') or {}
            self.check_leaks({f'training of the model that made {root}': images})
            used = set(images.values()) & set(train.digests)
            if manifest.get('source') == 'cam' and any(used - allowed for allowed in labelled):
                raise FocusError(
                    f'The activation maps in {root} come from a classifier that learnt '
                    f'{len(used)} training labels, more or others than a subset here allows. Use '
                    "that classifier's seed and fractions from its own upwards, or make the maps "
                    'from the smallest subset.'
                )

    def check_leaks(self, seen: Seen) -> None:
        """Raise if a held-out image or patient is in another split, or among the `seen`."""
        digests = {n: dict(zip(s.paths, s.digests, strict=True)) for n, s in self.splits.items()}
        patients = []
        for way in ('column', 'pattern'):
            known = {
                name: dict(zip(split.paths, split.patients[way], strict=True))
                for name, split in self.splits.items()
                if way in split.patients
            }
            if way == 'pattern' and self.patient_pattern:
                known |= {n: patients_by_pattern(s, self.patient_pattern) for n, s in seen.items()}
            patients.append(known)
        check_apart({**digests, **seen}, patients, self.held_out)


def _every_patient(paths: Sequence[str], pattern: str) -> list[str]:
    patients = patients_by_pattern(paths, pattern)
    if missed := [path for path in paths if path not in patients]:
        raise FocusError(
            f'The patient pattern {pattern} does not fit {format_list(missed, 3)}. '
            "Give one that fits every file name, or '' for none."
        )
    return [patients[path] for path in paths]
