"""The grades from the reading station: a label table, and the agreement between readers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import FocusError, format_list
from ..evaluation.grading import grades_of
from ..evaluation.tables import as_spreadsheet_text
from ..gaze.station.reading import Reading
from ..images import natural_key

GRADES = 'grades.csv'


@dataclass(frozen=True)
class PairAgreement:
    """Two readers on the images that both graded. A kappa is None where it is undefined."""

    first: str
    second: str
    images: int
    same: float
    kappa: float | None
    quadratic_kappa: float | None

    def __str__(self) -> str:
        kappa = '' if self.kappa is None else f', kappa {self.kappa:.2f}'
        return f'{self.first} and {self.second}: {self.same:.0%} of {self.images} alike{kappa}'


class Grades:
    """Each reader's latest grade of each image."""

    def __init__(self, readings: Sequence[Reading]) -> None:
        graded = [r for r in readings if r.classes and (r.grades or r.multi_label)]
        scales = {(frozenset(reading.classes), reading.multi_label) for reading in graded}
        if len(scales) > 1:
            raise FocusError(
                'The readings were graded on different scales: '
                f'{"; ".join(sorted(format_list(sorted(names)) for names, _ in scales))}. '
                'Import each on its own.'
            )
        self.classes = graded[0].classes if graded else []
        self.multi_label = any(reading.multi_label for reading in graded)
        self.by_reader: dict[str, dict[str, list[str]]] = {}
        for reading in sorted(graded, key=lambda reading: reading.saved):
            self.by_reader.setdefault(reading.reader, {})[reading.image] = reading.grades
        self.readers = sorted(self.by_reader, key=natural_key)
        self.images = sorted({reading.image for reading in graded}, key=natural_key)

    def majority(self, image: str) -> list[str] | None:
        """The commonest grade, or the findings of most readers. None if the readers are tied."""
        given = [grades[image] for grades in self.by_reader.values() if image in grades]
        votes = Counter(name for names in given for name in names)
        if self.multi_label:
            is_tied = len(given) / 2 in votes.values()
            return None if is_tied else [c for c in self.classes if votes[c] > len(given) / 2]
        leaders = [name for name, count in votes.items() if count == max(votes.values())]
        return leaders if len(leaders) == 1 else None

    def count_tied(self) -> int:
        return sum(self.majority(image) is None for image in self.images)

    def write(self, path: Path) -> None:
        def cell(names: list[str] | None) -> str:
            return '' if names is None else as_spreadsheet_text('|'.join(names) or 'No Finding')

        # A spreadsheet would run a name such as =1.png as a formula.
        table = {'image': [name if name[0].isalnum() else f'./{name}' for name in self.images]}
        label = 'finding_labels' if self.multi_label else 'label'
        table[label] = [cell(self.majority(image)) for image in self.images]
        for reader in self.readers:
            table[f'reader {reader}'] = [cell(self.by_reader[reader].get(i)) for i in self.images]
        pd.DataFrame(table).to_csv(path, index=False, encoding='utf-8-sig', errors='replace')

    def agreements(self) -> list[PairAgreement]:
        scale = grades_of(self.classes) if len(self.classes) > 2 and not self.multi_label else None
        pairs = []
        for readers in combinations(self.readers, 2):
            own = [self.by_reader[reader] for reader in readers]
            if not (shared := [i for i in self.images if all(i in grades for grades in own)]):
                continue
            a, b = (np.array([[c in g[i] for c in self.classes] for i in shared]) for g in own)
            if self.multi_label:
                each = [_kappa(x, y, 1 - np.eye(2)) for x, y in zip(a.T, b.T, strict=True)]
                defined = [value for value in each if value is not None]
                kappa, quadratic = float(np.mean(defined)) if defined else None, None
            else:
                x, y = a.argmax(axis=1), b.argmax(axis=1)
                kappa = _kappa(x, y, 1 - np.eye(len(self.classes)))
                quadratic = _kappa(x, y, np.subtract.outer(scale, scale) ** 2) if scale else None
            same = float((a == b).all(axis=1).mean())
            pairs.append(PairAgreement(*readers, len(shared), same, kappa, quadratic))
        return pairs


def _kappa(first: np.ndarray, second: np.ndarray, cost: np.ndarray) -> float | None:
    """Cohen's kappa of two lists of class numbers, with a cost for each pair of classes."""
    first, second = first.astype(int), second.astype(int)
    x, y = (np.bincount(each, minlength=len(cost)) / len(each) for each in (first, second))
    by_chance = x @ cost @ y
    return float(1 - cost[first, second].mean() / by_chance) if by_chance else None
