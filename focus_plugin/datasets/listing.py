"""Replaced by `index`. Kept until its last caller has moved."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..files import PathLike
from .index import load_index
from .split import check_same_classes as check_same_classes


@dataclass
class Listing:
    paths: list[str]
    labels: list[int] | None = None
    classes: list[str] = field(default_factory=list)
    patients: list[str] | None = None


def list_split(
    data_root: PathLike,
    split: str = 'train',
    ann_file: PathLike | None = None,
    with_label: bool = True,
    classes: Sequence[str] | None = None,
) -> Listing:
    found = load_index(data_root, ann_file).split(split, None, with_label, classes)
    labels = None if found.labels is None else found.labels.tolist()
    return Listing(found.paths, labels, found.classes, found.patients if found.groups else None)
