import numpy as np
import pytest

from focus_plugin.images import hamming


def flipped(strings, distances, rng):
    flips = rng.random((len(strings), 512)).argsort(axis=1) < np.reshape(distances, (-1, 1))
    return strings ^ np.packbits(flips, axis=1)


def by_counting(queries, known, limit, most):
    pairs = []
    for row, query in enumerate(queries):
        others = queries[:row] if known is None else known
        distances = np.unpackbits(others ^ query, axis=1).sum(axis=1).tolist()
        near = sorted((d, column) for column, d in enumerate(distances) if d <= limit)
        pairs += [(row, column, distance) for distance, column in near[:most]]
    return pairs


@pytest.mark.parametrize('plan', [None, (10, 100)])
@pytest.mark.parametrize('is_one_set', [False, True])
def test_the_nearest_are_those_that_counting_finds(plan, is_one_set, monkeypatch):
    monkeypatch.setattr(hamming, '_hashing_plan', lambda *_: plan)
    monkeypatch.setattr(hamming, '_BLOCK', 2**12)
    rng = np.random.default_rng(0)
    families = np.repeat(rng.integers(0, 256, (40, 64), np.uint8), 10, axis=0)
    strings = rng.permutation(flipped(families, rng.choice([0, 30, 46, 76, 77], 400), rng))
    queries, known = (strings, None) if is_one_set else (strings[:150], strings[150:])
    found = list(zip(*hamming.nearest(queries, known, 76, 3), strict=True))
    assert found == by_counting(queries, known, 76, 3) and len(found) > 150


def test_many_strings_are_hashed_and_pairs_at_the_limit_are_still_found(monkeypatch):
    monkeypatch.setattr(hamming, '_by_product', None)
    rng = np.random.default_rng(0)
    known = rng.integers(0, 256, (30_000, 64), np.uint8)
    rows, columns, distances = hamming.nearest(flipped(known[:5000], 76, rng), known, 76, 3)
    assert len(rows) >= 4997 and (rows == columns).all() and (distances == 76).all()
