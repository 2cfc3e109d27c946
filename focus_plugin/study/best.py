"""The classifier that validation chooses among a study's arms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..checkpoints import read_checkpoint
from ..evaluation.data import LabelledData
from ..evaluation.grading import named_thresholds
from ..evaluation.results import Results
from ..reports.study_tables import ArmResults
from .index import runs_of
from .runs import Run


@dataclass
class Best:
    """`results` are those of the one run that scored `checkpoint`."""

    arm: str
    protocol: str
    checkpoint: Path
    results: Results

    def first_fold(self, split: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The checkpoint's own labels, probabilities and decisions on a split."""
        fit = max(self.results.fits, key=lambda fit: fit.fraction)
        images = self.results.splits[split]
        own = images.fold_numbers() == 0
        decided = self.results.decisions(fit, split)
        return np.array(images.labels)[own], fit.probabilities[split][own], decided[own]

    def save(self, path: Path) -> None:
        """Only what is needed to predict, with the thresholds that the tables used."""
        checkpoint, results = read_checkpoint(self.checkpoint), self.results
        labels, probabilities, _ = self.first_fold('val')
        thresholds = named_thresholds(labels, probabilities, results.classes, results.grades)
        checkpoint['meta'].setdefault('focus', {}).update(thresholds=thresholds, arm=self.arm)
        # A file object, or the archive inside would be named after the temporary file.
        with path.open('wb') as file:
            torch.save({key: checkpoint[key] for key in ('meta', 'state_dict')}, file)


def choose_best(
    out: Path, rows: Sequence[Mapping[str, Any]], arms: Sequence[ArmResults], data: LabelledData
) -> Best | None:
    """Of the arms on this data that are not controls, the best on validation with most labels.

    Of equals, the first is taken. The checkpoint is that of its first seed and first fold.
    """
    by_name = {(row['arm'], row['protocol']): row for row in rows}
    paths = data.splits['val'].paths
    candidates = []
    for arm in arms:
        row, results = by_name[arm.arm, arm.protocol], arm.results
        if row.get('is_control') or results.splits['val'].paths[: len(paths)] != paths:
            continue
        fraction = max(fit.fraction for fit in results.fits)
        score = results.estimates()['val', fraction, results.main_metric].summary()['mean']
        if best := _first_classifier(out, row, fraction):
            candidates.append((np.nan_to_num(score), best))
    return max(candidates, key=lambda pair: pair[0])[1] if candidates else None


def _first_classifier(out: Path, row: Mapping[str, Any], fraction: float) -> Best | None:
    first_fold = next(iter(row.get('folds', {}).values()), None)
    for run in runs_of(out, row):
        if run.is_finished() and row.get('folds', {}).get(run.title) == first_fold:
            results, trained = Results.load(run.folder), row.get('trainings', {}).get(run.title)
            checkpoint = (Run(run.title, out / trained) if trained else run).checkpoint()
            if checkpoint and any(fit.fraction == fraction for fit in results.fits):
                return Best(row['arm'], row['protocol'], checkpoint, results)
    return None
