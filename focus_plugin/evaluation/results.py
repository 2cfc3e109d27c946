"""What a probe or a fine-tuned model predicted, and the scores that follow from it.

`predictions.npz` holds all that a paired comparison needs. `results.json` is derived from it.
"""

import json
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError
from ..files import PathLike, atomic_write, write_text
from .bootstrap import interval, patient_weights, weighted_scores
from .grading import confusion_matrix, grading_scores

FORMAT_VERSION = 1
PREDICTIONS_FILE = 'predictions.npz'
RESULTS_FILE = 'results.json'


@dataclass
class ScoredImages:
    """One split. Patients are numbers, so that no identifier from a table is passed on."""

    paths: list[str]
    labels: list[int]
    patients: list[int] | None

    def resamples(self) -> np.ndarray:
        return patient_weights(range(len(self.paths)) if self.patients is None else self.patients)


@dataclass
class Fit:
    """One classifier: its labels, what was chosen on validation, and its output by split."""

    fraction: float
    seed: int
    details: dict[str, Any]
    probabilities: dict[str, np.ndarray]
    scores: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass
class Estimate:
    """A score for each seed, and for each seed and resample."""

    by_seed: dict[int, float] = field(default_factory=dict)
    draws: dict[int, np.ndarray] = field(default_factory=dict)

    def add(self, seed: int, score: float, draws: np.ndarray) -> None:
        self.by_seed[seed] = self.by_seed.get(seed, 0) + score
        self.draws[seed] = self.draws.get(seed, 0) + draws

    def __sub__(self, other: 'Estimate') -> 'Estimate':
        """The paired difference, on the seeds that both have."""
        seeds = [seed for seed in self.by_seed if seed in other.by_seed]
        return Estimate(
            {seed: self.by_seed[seed] - other.by_seed[seed] for seed in seeds},
            {seed: self.draws[seed] - other.draws[seed] for seed in seeds},
        )

    def summary(self) -> dict[str, Any]:
        low, high = interval(np.stack([self.draws[seed] for seed in sorted(self.draws)]))
        mean = float(np.mean(list(self.by_seed.values())))
        return dict(mean=mean, low=low, high=high, seeds=len(self.by_seed))


@dataclass
class Results:
    classes: list[str]
    grades: list[int] | None
    splits: dict[str, ScoredImages]
    fits: list[Fit]
    about: dict[str, Any] = field(default_factory=dict)

    def estimates(self) -> dict[tuple[str, float, str], Estimate]:
        """The scores by split, label fraction and metric. Fits that share a seed are averaged."""
        estimates: dict[tuple[str, float, str], Estimate] = {}
        alike = Counter((fit.fraction, fit.seed) for fit in self.fits)
        for split, images in self.splits.items():
            labels, weights = np.array(images.labels), images.resamples()
            for fit in self.fits:
                share = 1 / alike[fit.fraction, fit.seed]
                draws = weighted_scores(labels, fit.probabilities[split], self.grades, weights)
                for metric, score in self._scores(fit, split).items():
                    estimate = estimates.setdefault((split, fit.fraction, metric), Estimate())
                    estimate.add(fit.seed, share * score, share * draws[metric])
        return estimates

    def _scores(self, fit: Fit, split: str) -> dict[str, float]:
        if split not in fit.scores:
            labels = np.array(self.splits[split].labels)
            fit.scores[split] = grading_scores(labels, fit.probabilities[split], self.grades)
        return fit.scores[split]

    def confusion(self, split: str, fraction: float) -> np.ndarray:
        """The confusion matrix, summed over the seeds."""
        fits = [fit for fit in self.fits if fit.fraction == fraction]
        return np.sum([self._confusion(fit, split) for fit in fits], axis=0)

    def _confusion(self, fit: Fit, split: str) -> np.ndarray:
        return confusion_matrix(np.array(self.splits[split].labels), fit.probabilities[split])

    def save(self, folder: PathLike) -> list[dict[str, Any]]:
        """Write both files, and return the summary: a row for each split, fraction and metric."""
        summary = [
            dict(split=split, fraction=fraction, metric=metric, **estimate.summary())
            for (split, fraction, metric), estimate in self.estimates().items()
        ]
        fits = []
        for fit in self.fits:
            scores = {
                split: dict(
                    self._scores(fit, split), confusion=self._confusion(fit, split).tolist()
                )
                for split in self.splits
            }
            fits.append(dict(fraction=fit.fraction, seed=fit.seed, **fit.details, **scores))
        common = dict(format=FORMAT_VERSION, classes=self.classes, grades=self.grades)
        header = dict(
            common,
            about=self.about,
            splits={split: vars(images) for split, images in self.splits.items()},
            fits=[[fit.fraction, fit.seed, fit.details] for fit in self.fits],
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
        by_patient = all(images.patients is not None for images in self.splits.values())
        content = dict(common, **self.about, by_patient=by_patient, summary=summary, fits=fits)
        # JSON has no NaN: an undefined score is null.
        content = json.loads(json.dumps(content), parse_constant=lambda _: None)
        write_text(Path(folder, RESULTS_FILE), json.dumps(content, indent=1))
        return summary

    @classmethod
    def load(cls, folder: PathLike) -> 'Results':
        path = Path(folder, PREDICTIONS_FILE)
        try:
            with np.load(path) as stored:
                header = json.loads(stored['header'].item())
                arrays = {split: stored[split] for split in header['splits']}
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise FocusError(f'{path} is damaged. Delete its folder and run again.') from error
        if header['format'] != FORMAT_VERSION:
            raise FocusError(f'{path} is from another version of focus_plugin. Read it with that.')
        fits = [
            Fit(fraction, seed, details, {split: array[index] for split, array in arrays.items()})
            for index, (fraction, seed, details) in enumerate(header['fits'])
        ]
        splits = {split: ScoredImages(**images) for split, images in header['splits'].items()}
        return cls(header['classes'], header['grades'], splits, fits, header['about'])

    @classmethod
    def join(cls, parts: Sequence['Results']) -> 'Results':
        """Pool the fits of runs that were scored on the same images."""
        first = parts[0]
        return cls(first.classes, first.grades, first.splits, [f for p in parts for f in p.fits])
