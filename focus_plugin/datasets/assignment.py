"""Dividing images among splits or folds, so that patients and copies stay together."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..images.digests import find_copies
from .split import Split


def linked_groups(images: Split) -> list[str]:
    """A name for each image, which it shares with its patient's other images and with copies."""
    owners = [patient or path for patient, path in zip(images.patients, images.paths, strict=True)]
    linked = DisjointSet(owners)
    for index, twin, _ in find_copies(images.locations):
        linked.merge(owners[index], owners[twin])
    names = {owner: name for part in linked.subsets() for name in [min(part)] for owner in part}
    return [names[owner] for owner in owners]


def count_by_group(groups: Sequence[str], labels: np.ndarray) -> dict[str, np.ndarray]:
    """Add up the rows of `labels`, one for each image, within each group."""
    names, positions = np.unique(np.array(groups, object), return_inverse=True)
    counts = np.zeros((len(names), labels.shape[1]))
    np.add.at(counts, positions, labels)
    return dict(zip(names, counts, strict=True))


def shuffled(names: Sequence[str], seed: int) -> list[str]:
    """A hash orders the names the same way in every version of every library."""
    return sorted(names, key=lambda name: hashlib.sha256(ascii((seed, name)).encode()).digest())


def assign(
    counts: Mapping[str, np.ndarray],
    fractions: Sequence[float],
    fixed: Mapping[str, int],
    seed: int,
    closed: Sequence[int] = (),
) -> dict[str, int]:
    """Give each group to a part, so that every part gets its fraction of every class.

    Args:
        counts: Each group's images of each class.
        fractions: The size of each part.
        fixed: The groups that have a part already.
        seed: Orders the groups of equal weight.
        closed: The parts that take no more groups.
    """
    totals = np.maximum(np.sum(list(counts.values()), axis=0), 1)
    weights = {name: count / totals for name, count in counts.items()}
    taken = np.zeros((len(fractions), len(totals)))
    for name, part in fixed.items():
        taken[part] += weights[name]
    parts = dict(fixed)
    order = shuffled([name for name in counts if name not in fixed], seed)
    # Heavy groups go first, while light ones can still even the parts out.
    for name in sorted(order, key=lambda name: -weights[name].max()):
        weight = weights[name]
        # The sum of taken ** 2 / fraction is least when every part has its fraction.
        costs = (2 * taken + weight) @ weight / fractions
        new_classes = ((taken == 0) & (weight > 0)).sum(axis=1)
        new_classes[list(closed)] = -1
        parts[name] = int(np.lexsort([costs, -new_classes])[0])
        taken[parts[name]] += weight
    return parts
