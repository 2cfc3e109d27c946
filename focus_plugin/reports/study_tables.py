"""A study's scores and paired differences, as tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import pandas as pd

from ..datasets.fractions import percent
from ..evaluation.bootstrap import ranks
from ..evaluation.grading import METRIC_TITLES
from ..evaluation.results import Results
from ..evaluation.tables import MAJORITY_TITLE, score_cell
from ..images import strip_image_suffix

PROTOCOL_TITLES = {'probe': 'Linear probe', 'finetune': 'Fine-tuning'}
_KEY = ['protocol', 'split', 'metric', 'fraction']
_VALUES = ['mean', 'low', 'high', 'seeds']


@dataclass
class ArmResults:
    arm: str
    protocol: str
    results: Results

    @property
    def fraction(self) -> float:
        """The most labels that the arm was given."""
        return max(fit.fraction for fit in self.results.fits)


def score_frames(
    arms: Sequence[ArmResults], pairs: Iterable[Sequence[str]] | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores, and the difference of each pair of arms that was scored on the same images.

    Without `pairs`, every arm is compared with each one before it.
    """
    estimates = {(a.arm, a.protocol): a.results.estimates() for a in arms}
    images = {(a.arm, a.protocol): _scored_images(a.results) for a in arms}
    scores = [
        dict(
            row, arm=a.arm, protocol=a.protocol, majority_accuracy=a.results.majority(row['split'])
        )
        for a in arms
        for row in a.results.summary()
    ]
    if pairs is None:
        pairs = [pair[::-1] for pair in combinations(dict.fromkeys(a.arm for a in arms), 2)]
    differences: list[dict[str, Any]] = []
    for arm, baseline in pairs:
        for protocol in PROTOCOL_TITLES:
            ours, theirs = (estimates.get((name, protocol), {}) for name in (arm, baseline))
            for split, fraction, metric in (
                k for k in ours if k in theirs and k[2] in METRIC_TITLES
            ):
                difference = ours[split, fraction, metric] - theirs[split, fraction, metric]
                paired = images[arm, protocol][split] == images[baseline, protocol][split]
                if paired and difference.by_seed:
                    key = dict(protocol=protocol, split=split, metric=metric, fraction=fraction)
                    differences.append(dict(key, arm=arm, minus=baseline, **difference.summary()))
    return (
        pd.DataFrame(scores, columns=['arm', *_KEY, *_VALUES, 'majority_accuracy']),
        pd.DataFrame(differences, columns=['arm', 'minus', *_KEY, *_VALUES]),
    )


def _scored_images(results: Results) -> dict[str, tuple]:
    return {
        split: (
            [strip_image_suffix(p) for p in images.paths],
            images.labels,
            ranks(images.patients),
        )
        for split, images in results.splits.items()
    }


def overview(arms: Sequence[ArmResults], split: str) -> pd.DataFrame:
    """Each arm's main scores with the most labels, beside what guessing would give."""
    rows = []
    for arm in arms:
        cells = {'Arm': arm.arm, 'Method': PROTOCOL_TITLES[arm.protocol]}
        cells |= {'Labels': percent(arm.fraction), 'Maps': _count(arm.results.maps_used)}
        for row in arm.results.summary():
            if (row['split'], row['fraction']) == (split, arm.fraction):
                cells[METRIC_TITLES[row['metric']]] = score_cell(row)
        rows.append(cells | {MAJORITY_TITLE: f'{arm.results.majority(split):.1f}'})
    table = pd.DataFrame(rows).fillna('')
    shown = ['accuracy', 'balanced_accuracy', 'auc']
    if arms[0].results.main_metric == 'auc':
        shown[1:] = ['auc', 'sensitivity', 'specificity']
    columns = ['Arm', 'Method', 'Labels', 'Maps', *map(METRIC_TITLES.get, shown), MAJORITY_TITLE]
    return table[[column for column in columns if column in table]]


def _count(maps: int | None) -> str:
    return '' if maps is None else str(maps)


def by_fraction(rows: pd.DataFrame) -> pd.DataFrame:
    """One metric's rows as text: arms or pairs down, label fractions across.

    A star marks a difference whose interval leaves out zero.
    """
    paired = 'minus' in rows
    fractions = [percent(fraction) for fraction in sorted(set(rows['fraction']))]
    cells: dict[str, dict[str, str]] = {}
    seeds: dict[str, set[int]] = {}
    for row in rows.to_dict('records'):
        name = f'{row["arm"]} minus {row["minus"]}' if paired else row['arm']
        star = ' *' if paired and (row['low'] > 0 or row['high'] < 0) else ''
        cells.setdefault(name, {})[percent(row['fraction'])] = score_cell(row, paired) + star
        seeds.setdefault(name, set()).add(row['seeds'])
    return pd.DataFrame(
        [
            [name, '/'.join(map(str, sorted(seeds[name]))), *(row.get(f, '') for f in fractions)]
            for name, row in cells.items()
        ],
        columns=['Difference' if paired else 'Arm', 'Seeds', *(f'{f} labels' for f in fractions)],
    )
