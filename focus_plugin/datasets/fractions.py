"""Choosing which training images keep their labels."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import FocusError
from ..files import PathLike, write_text


def check_subsets(fractions: Sequence[float], seeds: Sequence[int]) -> None:
    if not fractions or not seeds:
        raise FocusError('Give at least one label fraction and one seed.')
    for seed in seeds:
        if not isinstance(seed, int) or not 0 <= seed < 2**31:
            raise FocusError(f'A seed must be a whole number from 0 to {2**31 - 1}, not {seed!r}.')
    for fraction in fractions:
        if not isinstance(fraction, int | float) or not 0 < fraction <= 1:
            raise FocusError(
                f'A label fraction must be above 0 and at most 1, not {fraction!r}. '
                'Write 0.1 for 10%.'
            )


def label_subset(
    labels: Sequence[int] | np.ndarray, fraction: float, seed: int, balanced: float | None = None
) -> np.ndarray:
    """Return the indices of `fraction` of each class, and at least one of each.

    With one seed, a smaller subset lies inside every larger one. At the fraction `balanced`
    every class gives equally many images; the other fractions bend as far as nesting needs.
    With a row of 0 and 1 for each image, an image's class is its rarest finding.
    """
    check_subsets([fraction] if balanced is None else [fraction, balanced], [seed])
    labels = np.asarray(labels)
    if labels.ndim == 2:
        labels = _rarest_finding(labels)
    classes, sizes = np.unique(labels, return_counts=True)
    counts = np.maximum(np.floor(fraction * sizes + 0.5), 1).astype(int)
    if balanced is not None:
        each = max(int(balanced * len(labels) / len(classes) + 1e-9), 1)
        if each > sizes.min():
            raise FocusError(
                f'A balanced subset of {percent(balanced)} needs {each} images of each class, '
                f'but the rarest class has {sizes.min()}. Balance a smaller fraction.'
            )
        if fraction >= balanced:
            counts = np.maximum(counts, each)
        if fraction <= balanced:
            counts = np.minimum(counts, each)
    order = np.random.default_rng(seed).permutation(len(labels))
    chosen = [order[labels[order] == k][:count] for k, count in zip(classes, counts, strict=True)]
    return np.sort(np.concatenate(chosen))


def _rarest_finding(findings: np.ndarray) -> np.ndarray:
    rarity = (findings == 1) / np.maximum((findings == 1).sum(axis=0), 1)
    return np.where(rarity.any(axis=1), rarity.argmax(axis=1), -1)


def subset_seeds(seed: int, count: int) -> list[int]:
    """The seeds of a seed's `count` subsets: itself, and others far from any typed seed."""
    if not isinstance(count, int) or not 1 <= count <= 1000:
        raise FocusError(f'`subsets` must be a whole number from 1 to 1000, not {count!r}.')
    return [(seed + index * 1_000_000) % 2**31 for index in range(count)]


def write_subset(path: PathLike, images: Sequence[str], chosen: Iterable[int]) -> None:
    """Save a subset as the `subset` of `MedicalImageDataset` reads it."""
    write_text(path, json.dumps([images[index] for index in chosen], indent=0))


def percent(fraction: float) -> str:
    return f'{100 * fraction:g}%'
