"""Refusing to score a model on an image or a patient that it has learnt from."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import FocusError
from ..images.copies import CERTAIN_COPY, similar_pairs
from ..images.digests import find_copies, identify
from ..images.memory import unchanging_data
from ..lineage import Lineage, Source
from .index import load_index
from .patients import OWN_PATIENT_NOTE, patients_by_pattern
from .split import Split

_MOST_LISTED = 20
_KINDS = {
    'image': 'The same image is in two splits',
    'copy': 'A resized or re-encoded copy of an image is in another split',
    'patient': 'The same patient is in two splits',
}


@dataclass(frozen=True)
class LeakCheck:
    """The outcome of a leak check, in sentences that name no file and no patient.

    Attributes:
        overlap: What was found, and let pass because the user allowed it.
        unchecked: What could not be checked.
    """

    overlap: Sequence[str] = ()
    unchecked: Sequence[str] = ()

    def __or__(self, other: 'LeakCheck') -> 'LeakCheck':
        return LeakCheck(
            list(dict.fromkeys([*self.overlap, *other.overlap])),
            list(dict.fromkeys([*self.unchecked, *other.unchecked])),
        )

    def notes(self) -> list[str]:
        """What belongs under every table of scores."""
        return [*self.overlap, *self.unchecked]

    def to_dict(self) -> dict[str, list[str]]:
        return dict(overlap=list(self.overlap), unchecked=list(self.unchecked))


class _Findings:
    """For each kind of overlap and each pair of sets: a line for each held-out image or patient."""

    def __init__(self, held_out: Mapping[str, Split]) -> None:
        self.held_out = held_out
        self.lines: dict[tuple[str, str, str], dict[Any, str]] = defaultdict(dict)

    def add(self, kind: str, name: str, index: int, other_name: str, other: str) -> None:
        split = self.held_out[name]
        key = split.patients[index] if kind == 'patient' else index
        line = f'{other} ({other_name}) = {split.paths[index]} ({name})'
        self.lines[kind, name, other_name].setdefault(key, line)

    def compare(self, names: Iterable[str], other_name: str, other: Split) -> None:
        for name in names:
            for index, twin, exact in find_copies(self.held_out[name].locations, other.locations):
                self.add('image' if exact else 'copy', name, index, other_name, other.paths[twin])
            self.compare_patients(name, other_name, other.paths, other.patients)

    def compare_patients(
        self, name: str, other_name: str, paths: Sequence[str], patients: Sequence[str]
    ) -> None:
        examples = dict(zip(reversed(patients), reversed(paths), strict=True))
        for index, patient in enumerate(self.held_out[name].patients):
            if patient and patient in examples:
                self.add('patient', name, index, other_name, examples[patient])

    def compare_names(self, other_name: str, paths: Sequence[str]) -> bool:
        """Read other file names with the held-out splits' pattern. True if it fits them all."""
        fits = False
        for name, split in self.held_out.items():
            if split.pattern:
                patients = patients_by_pattern(paths, split.pattern)
                self.compare_patients(name, other_name, paths, patients)
                fits = bool(paths) and all(patients)
        return fits

    def compare_record(self, source: Source, digests: set[str]) -> int:
        """For learnt images whose files are gone. Returns how many patients remain unknown."""
        names = {digest: path for path, digest in source.names.items() if digest in digests}
        unknown = set() if self.compare_names(source.what, list(names.values())) else set(digests)
        fingerprints = [source.images[digest] for digest in sorted(digests)]
        for name, split in self.held_out.items():
            own = [identity.fingerprint for identity in identify(split.locations)]
            near = {index for index, _, _ in similar_pairs(own, fingerprints, CERTAIN_COPY)}
            for index, digest in enumerate(split.digests):
                if digest in digests or index in near:
                    kind = 'image' if digest in digests else 'copy'
                    self.add(kind, name, index, source.what, names.get(digest, 'an image'))
                    unknown.discard(digest)
        return len(unknown)

    def message(self) -> list[str]:
        message = []
        for kind, title in _KINDS.items():
            lines = [
                f'  {line}'
                for (found, _, _), by_image in self.lines.items()
                for line in by_image.values()
                if found == kind
            ]
            if lines:
                message += [f'{title} ({len(lines)} in all):', *lines[:_MOST_LISTED]]
            if len(lines) > _MOST_LISTED:
                message.append(f'  and {len(lines) - _MOST_LISTED} more')
        return message

    def sentences(self) -> list[str]:
        nouns = dict(image='images', copy='resized or re-encoded images', patient='patients')
        return [
            f'The {name} split shares {len(lines)} {nouns[kind]} with {other}.'
            for (kind, name, other), lines in self.lines.items()
        ]


@unchanging_data()
def check_leaks(
    splits: Mapping[str, Split],
    lineage: Lineage | None = None,
    label_subsets: Iterable[Sequence[int] | np.ndarray] = (),
    allow_overlap: bool = False,
) -> LeakCheck:
    """Raise if a held-out image, a copy of it or its patient is in another split or was learnt.

    Args:
        splits: By name. All but 'train' are held out.
        lineage: What the weights and maps have learnt from before.
        label_subsets: For each result that claims to use only some labels, their indices in
            'train'. The lineage may not have learnt the others.
        allow_overlap: Return what was found instead of raising.
    """
    lineage = lineage or Lineage()
    train = splits.get('train')
    held_out = {name: split for name, split in splits.items() if name != 'train'}
    findings, unchecked = _Findings(held_out), list(lineage.unchecked)
    order = sorted(splits, key=lambda name: name != 'train')
    for position, name in enumerate(order):
        split = splits[name]
        findings.compare(order[position + 1 :], name, split)
        if not split.paths:
            unchecked.append(f'The {name} data names no image files, so no leak can be ruled out.')

    compared = list(splits.values())
    covered = set(train.digests) if train and lineage.sources and held_out else set()
    for source in lineage.sources if held_out else ():
        missing = set(source.images) - covered
        covered |= missing
        for found in _locate(missing, source, splits):
            findings.compare(held_out, source.what, found)
            if not findings.compare_names(source.what, found.paths):
                compared.append(found)
        if missing and (count := findings.compare_record(source, missing)):
            unchecked.append(
                f'{count} images of {source.what} are no longer where they were, so their '
                'patients could not be compared, and only close copies of them can be found.'
            )
    unchecked += _unknown_patients(compared) if held_out else []

    extra_labels = _extra_labels(train, lineage, label_subsets) if train else []
    if allow_overlap or not (findings.lines or extra_labels):
        allowed = ' This overlap was allowed, so the scores are too high.'
        return LeakCheck(
            [text + allowed for text in findings.sentences() + extra_labels], unchecked
        )
    fixes = ['Keep each in one split, and retrain what has seen it.'] if findings.lines else []
    fixes += ['Use the same label subset for both, or a larger one here.'] if extra_labels else []
    fix = f'Scores would be too high. {" ".join(fixes)} To go on anyway, add `--allow-overlap`.'
    raise FocusError('\n'.join([*findings.message(), *extra_labels, fix]))


def _locate(missing: set[str], source: Source, splits: Mapping[str, Split]) -> Iterator[Split]:
    """The files of learnt images, in this data set or where they were. Empties `missing`."""
    if not missing:
        return
    current = [origin for split in splits.values() for origin in split.origins]
    searched = {os.path.abspath(file) for split in splits.values() for file in split.locations}
    roots = set()
    for origin in (*current, *source.origins):
        root = os.path.realpath(origin['data_root'])
        if not missing or root in roots or os.path.dirname(root) == root:
            continue
        roots.add(root)
        with suppress(FocusError, OSError):  # moved or changed since: its images stay missing
            index = load_index(**origin)
            images = index.everything()
            # Training images are the likeliest. This data set's test images are never opened here.
            for part in ('train', 'val', '', *(() if origin in current else ('test',))):
                if missing:
                    some = images.select(
                        position
                        for position, entry in enumerate(index.entries)
                        if entry.split == part
                        and os.path.abspath(images.locations[position]) not in searched
                    )
                    found = some.select(i for i, d in enumerate(some.digests) if d in missing)
                    missing -= set(found.digests)
                    yield found


def _unknown_patients(splits: Collection[Split]) -> list[str]:
    patients = [patient for split in splits for patient in split.patients]
    if unknown := patients.count(''):
        return [
            f'The patients of {unknown} of {len(patients)} images are not known, so one patient '
            'could be in two splits. Name them with a `patient` column or `--patient-pattern`.'
        ]
    pattern = next((split.pattern for split in splits if split.pattern), None)
    is_unique = pattern and len(set(patients)) == len(patients)
    return [OWN_PATIENT_NOTE.format(pattern)] if is_unique else []


def _extra_labels(
    train: Split, lineage: Lineage, subsets: Iterable[Sequence[int] | np.ndarray]
) -> list[str]:
    subsets = list(subsets)
    sentences = []
    for source in lineage.sources if subsets else ():
        learnt = set(train.digests).intersection(source.images if source.labels else ())
        if learnt and any(learnt - {train.digests[i] for i in subset} for subset in subsets):
            sentences.append(
                f'The weights or maps come from a model that learnt {len(learnt)} training labels '
                f'({source.what}): more or others than a label subset here allows.'
            )
    return sentences
