"""The probes of one fold, or of the plain splits: their label subsets, results and classifier."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from tqdm import tqdm

from ..datasets.fractions import label_subset, percent, subset_seeds, write_subset
from ..datasets.leaks import LeakCheck
from ..evaluation.data import LabelledData
from ..evaluation.grading import named_thresholds
from ..evaluation.linear_probe import LinearProbe, ProbeFitter
from ..evaluation.results import Fit, Results
from ..lineage import Lineage
from ..models.stored import as_checkpoint
from .probe_pooling import Choice, ProbePooling

_POOLING_WORDS = {
    'gaze+mean': 'the weighted and the plain mean',
    'gaze': 'the weighted mean',
    'mean': 'the plain mean',
}


@dataclass(frozen=True)
class Subset:
    """The training images that keep their labels. `seed` has sampled them for `run_seed`."""

    fraction: float
    run_seed: int
    seed: int
    indices: np.ndarray


def label_subsets(
    data: LabelledData,
    fractions: Sequence[float],
    seeds: Sequence[int],
    count: int,
    balanced: float | None,
) -> list[Subset]:
    labels = np.asarray(data.splits['train'].labels)
    return [
        Subset(fraction, run_seed, seed, label_subset(labels, fraction, seed, balanced))
        for fraction, run_seed in product(fractions, seeds)
        for seed in subset_seeds(run_seed, count)
    ]


class ProbeFold:
    """Checks for leaks when it is made, and then learns from its own training split alone."""

    def __init__(
        self, data: LabelledData, subsets: list[Subset], lineage: Lineage, allow_overlap: bool
    ) -> None:
        self.data, self.subsets, self._lineage = data, subsets, lineage
        indices = [subset.indices for subset in subsets]
        self._check: LeakCheck = data.check(lineage, indices, allow_overlap)
        self.probes: list[LinearProbe[Choice]] = []

    def fit_neck(self, pooling: ProbePooling) -> None:
        self._pooling = pooling
        self.neck, mapped = pooling.neck(self.data.splits['train'])
        if mapped:
            self._lineage |= mapped.lineage('the gaze pooling', labels=False, maps=True)

    def fit_probes(self, vectors: Tensor, rows: Mapping[Path, int]) -> None:
        """`rows` says where each file is in `vectors`."""
        data = self.data
        features = {
            name: vectors[[rows[file] for file in data.files(name)]] for name in data.splits
        }
        labels = {name: np.asarray(data.splits[name].labels) for name in ('train', 'val')}
        fitter = ProbeFitter(features, labels, len(data.classes), self._pooling.choices())
        # With all the labels, every seed has the same subset.
        distinct = {subset.indices.tobytes(): subset.indices for subset in self.subsets}
        title = 'Probes' if data.fold is None else f'Probes of fold {data.fold}'
        progress = tqdm(distinct.items(), title, leave=False, disable=None)
        probes = {key: fitter.fit(indices) for key, indices in progress}
        self.probes = [probes[subset.indices.tobytes()] for subset in self.subsets]

    def results(self, grades: list[int] | None, about: dict[str, Any]) -> Results:
        data, maps = self.data, int(self.neck.maps_used)
        fits = []
        for subset, probe in zip(self.subsets, self.probes, strict=True):
            details = dict(
                images=len(subset.indices),
                maps=maps,
                layers=list(probe.choice.layers) or None,
                pooling=probe.choice.pooling,
                weight_decay=probe.decay,
            )
            fits.append(Fit(subset.fraction, subset.run_seed, details, probe.probabilities))
        counts = zip(data.classes, data.splits['train'].label_matrix().sum(axis=0), strict=True)
        return Results(
            data.classes,
            grades,
            {name: data.scored(name) for name in data.held_out},
            fits,
            about,
            unchecked=self._check.unchecked,
            overlap=self._check.overlap,
            untrained=[name for name, count in counts if not count],
            maps_used=maps,
        )

    def classifier(self, grades: list[int] | None) -> dict[str, Any]:
        """The checkpoint of the largest fraction's first probe."""
        pairs = zip(self.subsets, self.probes, strict=True)
        subset, probe = max(pairs, key=lambda pair: pair[0].fraction)
        train, val, classes = self.data.splits['train'], self.data.splits['val'], self.data.classes
        lineage = self._lineage | train.lineage('the probe', labels=False)
        lineage |= train.select(subset.indices).lineage('the probe')
        return as_checkpoint(
            *self._pooling.classifier(self.neck, probe, self.data.multi_label),
            self._pooling.backbone.preprocessing,
            classes,
            lineage=lineage.to_dict(),
            thresholds=named_thresholds(val.labels, probe.probabilities['val'], classes, grades),
        )

    def write_subsets(self, folder: Path, name_the_fold: bool) -> None:
        ending = f'_fold{self.data.fold}.json' if name_the_fold else '.json'
        for subset in self.subsets:
            name = f'{subset.fraction:g}_seed{subset.seed}{ending}'
            write_subset(folder / name, self.data.splits['train'].paths, subset.indices)


def choices_in_words(folds: Sequence[ProbeFold]) -> list[str]:
    """Which layers and pooling validation chose most often, for each fraction."""
    counts: dict[float, Counter[Choice]] = {}
    for fold in folds:
        for subset, probe in zip(fold.subsets, fold.probes, strict=True):
            counts.setdefault(subset.fraction, Counter())[probe.choice] += 1
    sentences = []
    for fraction, counter in counts.items():
        ((choice, times),) = counter.most_common(1)
        if choice.layers:
            layers = ' and '.join(f'layer {layer}' for layer in choice.layers)
            sentences.append(
                f'With {percent(fraction)} of the labels, {times} of {counter.total()} probes use '
                f'{_POOLING_WORDS[choice.pooling]} of {layers}.'
            )
    return sentences
