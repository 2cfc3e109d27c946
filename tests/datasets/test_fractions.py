from itertools import pairwise

import numpy as np
import pytest

from focus_plugin.datasets.fractions import label_subset
from focus_plugin.errors import FocusError

KNEE_GRADES = np.repeat(range(5), [2286, 1046, 1516, 757, 173])


def counts(fraction, **options):
    return np.bincount(KNEE_GRADES[label_subset(KNEE_GRADES, fraction, 0, **options)]).tolist()


def test_subsets_are_stratified_and_keep_every_class():
    assert counts(0.1) == [229, 105, 152, 76, 17]
    assert counts(0.001) == [2, 1, 2, 1, 1]


def test_balanced_one_percent_is_the_papers():
    assert counts(0.01, balanced=0.01) == [11] * 5
    assert counts(0.1, balanced=0.01) == counts(0.1)


@pytest.mark.parametrize('balanced', [None, 0.01])
def test_subsets_are_nested(balanced):
    fractions = (0.005, 0.01, 0.05, 0.1, 1)
    subsets = [set(label_subset(KNEE_GRADES, f, 3, balanced)) for f in fractions]
    assert all(small < large for small, large in pairwise(subsets))
    assert len(subsets[-1]) == len(KNEE_GRADES)


def test_a_seed_repeats_and_another_differs():
    first, again, other = (label_subset(KNEE_GRADES, 0.1, seed).tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_impossible_subsets_are_refused():
    with pytest.raises(FocusError, match='for 10%'):
        counts(10)
    with pytest.raises(FocusError, match='rarest class has 173'):
        counts(0.5, balanced=0.5)
