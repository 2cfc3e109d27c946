"""What a probe or a fine-tuned model predicted, and the scores that follow from it.

`predictions.npz` holds all that a paired comparison needs. `results.json` is derived from it.
"""

import json
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError
from ..files import PathLike, atomic_write, write_text
from . import grading
from .bootstrap import interval, patient_weights

FORMAT_VERSION = 2
PREDICTIONS_FILE = 'predictions.npz'
RESULTS_FILE = 'results.json'
_NOTES = ('unchecked', 'overlap', 'untrained')
_OLD_CHECK = (
    'An earlier version made these results. It looked only for exact copies of the images of the '
    'last training run.'
)


@dataclass
class ScoredImages:
    """One split. Patients are numbers, so that no identifier from a table is passed on.

    A label is a class index or, for multi-label data, a row of 1, 0 and -1 (unknown). `folds`
    tells apart the images of pooled folds, each of which had its own classifier.
    """

    paths: list[str]
    labels: list[Any]
    patients: list[int] | None
    folds: list[int] | None = None

    def resamples(self) -> np.ndarray:
        if self.patients is not None:
            return patient_weights(self.patients)
        numbers: dict[str, int] = {}  # an image can be validated on in several folds
        return patient_weights([numbers.setdefault(path, len(numbers)) for path in self.paths])

    def fold_numbers(self) -> np.ndarray:
        return np.array(self.folds or [0] * len(self.paths))


@dataclass
class Fit:
    """One classifier: its labels, what was chosen on validation, and its output by split.

    Format 1 chose the more probable of two classes, and its scores stay as they were published:
    it has `has_thresholds=False`.
    """

    fraction: float
    seed: int
    details: dict[str, Any]
    probabilities: dict[str, np.ndarray]
    has_thresholds: bool = True


@dataclass
class Estimate:
    """A score for each seed, and for each seed and resample."""

    by_seed: dict[int, float] = field(default_factory=dict)
    samples: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, seed: int, score: float, samples: np.ndarray) -> None:
        self.by_seed[seed] = self.by_seed.get(seed, 0) + score
        self.samples[seed] = self.samples.get(seed, 0) + samples

    def __sub__(self, other: 'Estimate') -> 'Estimate':
        """The paired difference, on the seeds that both have."""
        seeds = [seed for seed in self.by_seed if seed in other.by_seed]
        return Estimate(
            {seed: self.by_seed[seed] - other.by_seed[seed] for seed in seeds},
            {seed: self.samples[seed] - other.samples[seed] for seed in seeds},
        )

    def summary(self) -> dict[str, Any]:
        low, high = interval(np.stack([self.samples[seed] for seed in sorted(self.samples)]))
        mean = float(np.mean(list(self.by_seed.values())))
        return dict(mean=mean, low=low, high=high, seeds=len(self.by_seed))


@dataclass
class Results:
    """The predictions of one method, for every label fraction and seed.

    Args:
        classes: The names of the classes or findings.
        grades: Each class's place on a scale, or None.
        splits: The images that were scored.
        fits: The classifiers.
        about: Anything else to store, as JSON values.
        unchecked: What the leak check could not check.
        overlap: The overlaps that the leak check found and the user allowed.
        untrained: The classes that the training split lacks.
        maps_used: How many maps of training images supervised the method, if that is known.
    """

    classes: list[str]
    grades: list[int] | None
    splits: dict[str, ScoredImages]
    fits: list[Fit]
    about: dict[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    unchecked: Sequence[str] = ()
    overlap: Sequence[str] = ()
    untrained: Sequence[str] = ()
    maps_used: int | None = None

    def __post_init__(self) -> None:
        self._labels = {split: np.array(images.labels) for split, images in self.splits.items()}
        self._estimates: dict[tuple[str, float, str], Estimate] = {}
        if self.multi_label:
            self.grades = None

    @property
    def multi_label(self) -> bool:
        return self._any_labels().ndim == 2

    @property
    def positive_class(self) -> int | None:
        return grading.positive_class(self._any_labels(), len(self.classes), self.grades)

    @property
    def main_metric(self) -> str:
        return grading.selection_metric(self._any_labels(), len(self.classes))

    @property
    def by_patient(self) -> bool:
        return all(images.patients is not None for images in self.splits.values())

    @property
    def folds(self) -> int:
        return max(len(set(images.fold_numbers())) for images in self.splits.values())

    def _any_labels(self) -> np.ndarray:
        return next(iter(self._labels.values()))

    def majority(self, split: str) -> float:
        return grading.majority_accuracy(self._labels[split])

    def class_counts(self, split: str) -> np.ndarray:
        return (grading.by_class(self._labels[split], len(self.classes)) == 1).sum(axis=0)

    def thresholds(self, fit: Fit) -> np.ndarray | None:
        """Folds x classes. Each fold's are chosen on its own validation images."""
        if 'val' not in self.splits or not fit.has_thresholds:
            return None
        folds, labels = self.splits['val'].fold_numbers(), self._labels['val']
        masks = (folds == fold for fold in range(self.folds))
        return np.stack(
            [grading.choose_thresholds(labels[m], fit.probabilities['val'][m]) for m in masks]
        )

    def _thresholds_by_image(self, fit: Fit, split: str) -> np.ndarray | None:
        thresholds = self.thresholds(fit)
        return None if thresholds is None else thresholds[self.splits[split].fold_numbers()]

    def decisions(self, fit: Fit, split: str) -> np.ndarray:
        thresholds = self._thresholds_by_image(fit, split)
        labels = self._labels[split]
        return grading.decisions(labels, fit.probabilities[split], self.grades, thresholds)

    def _scores(
        self, fit: Fit, split: str, weights: np.ndarray | None = None
    ) -> dict[str, np.ndarray]:
        """Each score on the split as it is, followed by its value for each column of `weights`."""
        once = np.ones((len(self._labels[split]), 1), np.float32)
        return grading.weighted_scores(
            self._labels[split],
            fit.probabilities[split],
            self.grades,
            once if weights is None else np.hstack([once, weights]),
            self._thresholds_by_image(fit, split),
            self.splits[split].fold_numbers(),
        )

    def estimates(self) -> dict[tuple[str, float, str], Estimate]:
        """The scores by split, label fraction and metric. Fits that share a seed are averaged."""
        if self._estimates:
            return self._estimates
        alike = Counter((fit.fraction, fit.seed) for fit in self.fits)
        for split, images in self.splits.items():
            weights = images.resamples()
            for fit in self.fits:
                count = alike[fit.fraction, fit.seed]
                for metric, values in self._scores(fit, split, weights).items():
                    estimate = self._estimates.setdefault((split, fit.fraction, metric), Estimate())
                    estimate.add(fit.seed, float(values[0]) / count, values[1:] / count)
        return self._estimates

    def summary(self, by_class: bool = False) -> list[dict[str, Any]]:
        """A row for each split, fraction and metric; with `by_class`, for each class too."""
        rows = []
        for (split, fraction, key), estimate in self.estimates().items():
            metric, _, index = key.partition('/')
            if bool(index) == by_class:
                name = {'class': self.classes[int(index)]} if by_class else {}
                row = dict(split=split, fraction=fraction, metric=metric, **name)
                rows.append(row | estimate.summary())
        return rows

    def confusion(self, split: str, fraction: float) -> np.ndarray:
        """The confusion matrix of exclusive classes, summed over the seeds."""
        fits = [fit for fit in self.fits if fit.fraction == fraction]
        return np.sum([self._confusion(fit, split) for fit in fits], axis=0)

    def _confusion(self, fit: Fit, split: str) -> np.ndarray:
        labels, decided = self._labels[split], self.decisions(fit, split)
        once = np.ones((len(labels), 1), np.float32)
        return grading.confusion_matrix(labels, decided, len(self.classes), once)[0].astype(int)

    def roc_curve(self, split: str, fraction: float, index: int, grid: np.ndarray) -> np.ndarray:
        """A class's sensitivity at each false positive rate of `grid`, over seeds and folds."""
        truth = grading.by_class(self._labels[split], len(self.classes))[:, index]
        folds, curves = self.splits[split].fold_numbers(), []
        for fit in (fit for fit in self.fits if fit.fraction == fraction):
            for mask in (folds == fold for fold in range(self.folds)):
                if {0, 1} <= set(truth[mask]):
                    score = fit.probabilities[split][mask, index]
                    cuts = np.append(np.unique(score), np.inf)[::-1]
                    sensitivity, specificity = grading.roc_points(truth[mask], score, cuts)
                    curves.append(np.interp(grid, 1 - specificity, sensitivity))
        return np.mean(curves, axis=0) if curves else np.full(len(grid), np.nan)

    def _describe(self, fit: Fit) -> dict[str, Any]:
        thresholds = self.thresholds(fit)
        described = dict(fraction=fit.fraction, seed=fit.seed, **fit.details)
        described['thresholds'] = None if thresholds is None else thresholds.tolist()
        for split in self.splits:
            scores = self._scores(fit, split)
            of_split: dict[str, Any] = {
                m: scores[m][0] for m in grading.METRIC_TITLES if m in scores
            }
            if not self.multi_label:
                of_split['confusion'] = self._confusion(fit, split).tolist()
            described[split] = of_split
        return described

    def save(self, folder: PathLike) -> list[dict[str, Any]]:
        """Write both files, and return the summary."""
        common = dict(format=FORMAT_VERSION, classes=self.classes, grades=self.grades)
        notes: dict[str, Any] = {name: list(getattr(self, name)) for name in _NOTES}
        notes['maps_used'] = self.maps_used
        header = dict(
            common,
            about=self.about,
            notes=notes,
            splits={split: vars(images) for split, images in self.splits.items()},
            fits=[[fit.fraction, fit.seed, fit.details, fit.has_thresholds] for fit in self.fits],
        )
        arrays: dict[str, Any] = {
            split: np.stack([fit.probabilities[split] for fit in self.fits])
            for split in self.splits
        }
        with (
            atomic_write(Path(folder, PREDICTIONS_FILE)) as temporary,
            temporary.open('wb') as file,
        ):
            np.savez_compressed(file, header=np.bytes_(json.dumps(header)), **arrays)
        content = dict(
            common | notes | self.about,
            by_patient=self.by_patient,
            multi_label=self.multi_label,
            folds=self.folds,
            majority_accuracy={split: self.majority(split) for split in self.splits},
            summary=self.summary(),
            by_class=self.summary(by_class=True),
            fits=[self._describe(fit) for fit in self.fits],
        )
        # JSON has no NaN: an undefined score is null.
        plain = json.loads(json.dumps(content), parse_constant=lambda _: None)
        write_text(Path(folder, RESULTS_FILE), json.dumps(plain, indent=1))
        return self.summary()

    @classmethod
    def load(cls, folder: PathLike) -> 'Results':
        path = Path(folder, PREDICTIONS_FILE)
        try:
            with np.load(path) as stored:
                header = json.loads(stored['header'].item())
                arrays = {split: stored[split] for split in header['splits']}
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise FocusError(f'{path} is damaged. Delete its folder and run again.') from error
        if header['format'] > FORMAT_VERSION:
            raise FocusError(f'{path} is from a later version of focus_plugin. Update it.')
        if header['format'] == 1:
            header['notes'] = dict(unchecked=[_OLD_CHECK])
            header['fits'] = [[*fit, False] for fit in header['fits']]
        fits = [
            Fit(fraction, seed, details, {s: array[index] for s, array in arrays.items()}, flag)
            for index, (fraction, seed, details, flag) in enumerate(header['fits'])
        ]
        splits = {split: ScoredImages(**images) for split, images in header['splits'].items()}
        classes, grades, about = header['classes'], header['grades'], header['about']
        return cls(classes, grades, splits, fits, about, **header['notes'])

    @classmethod
    def join(cls, parts: Sequence['Results']) -> 'Results':
        """Collect the fits of runs that were scored on the same images."""
        return _combined(parts, parts[0].splits, [fit for part in parts for fit in part.fits])

    @classmethod
    def pool(cls, folds: Sequence['Results']) -> 'Results':
        """Pool the held-out predictions of folds, whose fits must correspond one to one."""
        if len(folds) == 1:
            return folds[0]
        splits = {}
        for split in folds[0].splits:
            parts = [fold.splits[split] for fold in folds]
            known = all(part.patients is not None for part in parts)
            splits[split] = ScoredImages(
                _chain(part.paths for part in parts),
                _chain(part.labels for part in parts),
                _chain(part.patients or () for part in parts) if known else None,
                _chain([index] * len(part.paths) for index, part in enumerate(parts)),
            )
        fits = []
        for alike in zip(*(fold.fits for fold in folds), strict=True):
            assert len({(fit.fraction, fit.seed) for fit in alike}) == 1
            joined = {s: np.concatenate([fit.probabilities[s] for fit in alike]) for s in splits}
            details = dict(alike[0].details, folds=[fit.details for fit in alike])
            fits.append(replace(alike[0], details=details, probabilities=joined))
        return _combined(folds, splits, fits)


def _chain(lists: Iterable[Iterable[Any]]) -> list[Any]:
    return [item for items in lists for item in items]


def _combined(
    parts: Sequence[Results], splits: dict[str, ScoredImages], fits: list[Fit]
) -> Results:
    """With the notes of all the parts, and the most maps that any of them used."""
    notes: dict[str, Any] = {
        name: list(dict.fromkeys(_chain(getattr(part, name) for part in parts))) for name in _NOTES
    }
    maps = max((part.maps_used for part in parts if part.maps_used is not None), default=None)
    return replace(parts[0], splits=splits, fits=fits, maps_used=maps, **notes)
