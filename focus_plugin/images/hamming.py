"""Finding the pairs of bit strings that differ in few bits, without comparing all pairs."""

import math
from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

# The chance that hashing misses a pair at the limit. It is far lower for a closer pair.
MISSED = 1e-4
# What a string costs in one hash table, and a pair in one bucket, in pairs of the matrix product.
_HASH_COST, _BUCKET_COST = 4, 8
_FEW_PAIRS = 2**27  # about a second's work
_BLOCK = 2**24

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]  # the two rows of each, and their distance


def signs(packed: np.ndarray) -> np.ndarray:
    return np.unpackbits(packed, axis=1).astype(np.float32) * 2 - 1


def nearest(queries: np.ndarray, known: np.ndarray | None, limit: int, most: int) -> Pairs:
    """Each query's `most` nearest within `limit` bits, among `known` or the queries before it.

    The strings are rows of bytes. The pairs come in the order of query, distance and row.
    """
    others = queries if known is None else known
    plan = _hashing_plan(queries, others, limit, known is None)
    found = (
        _by_hashing(queries, known, limit, *plan) if plan else _by_product(queries, known, limit)
    )
    kept: list[Pairs] = [(np.zeros(0, np.int64),) * 3]
    size = 0
    for pairs in found:
        kept.append(pairs)
        if (size := size + len(pairs[0])) > _BLOCK // 8:
            kept, size = [_best(kept, most)], 0
    return _best(kept, most)


def _best(parts: list[Pairs], most: int) -> Pairs:
    rows, columns, distances = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort([columns, distances, rows])
    is_new = np.diff(rows[order], prepend=-1) | np.diff(columns[order], prepend=-1)
    order = order[is_new != 0]
    places = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    order = order[places < most]
    return rows[order], columns[order], distances[order]


def _steps(steps: range) -> tqdm:
    return tqdm(steps, 'Searching for copies', leave=False, disable=None, delay=1)


def _by_product(queries: np.ndarray, known: np.ndarray | None, limit: int) -> Iterator[Pairs]:
    others = signs(queries if known is None else known)
    step, bits = max(1, _BLOCK // len(others)), others.shape[1]
    for start in _steps(range(0, len(queries), step)):
        width = start + step if known is None else len(others)
        agreements = signs(queries[start : start + step]) @ others[:width].T
        rows, columns = np.divmod(
            np.flatnonzero(agreements >= bits - 2 * limit), agreements.shape[1]
        )
        distances = (bits - agreements[rows, columns]).astype(np.int64) // 2
        wanted = columns < rows + start if known is None else slice(None)
        yield rows[wanted] + start, columns[wanted], distances[wanted]


def tables_needed(width: int, differing: float) -> int:
    """For keys of `width` bits, and pairs that differ in this fraction of all bits."""
    return math.ceil(math.log(MISSED) / math.log1p(-((1 - differing) ** width)))


def _hashing_plan(
    queries: np.ndarray, others: np.ndarray, limit: int, is_one_set: bool
) -> tuple[int, int] | None:
    """The bits in a key and the number of tables, unless comparing all pairs is quicker.

    Strings that are much alike, as those of a video's frames are, crowd the buckets.
    """
    pairs = len(queries) * len(others) / (1 + is_one_set)
    if pairs < _FEW_PAIRS:
        return None
    rng = np.random.default_rng(0)
    first, second = (signs(rng.choice(strings, 1000)) for strings in (queries, others))
    bits = first.shape[1]
    agreements, counts = np.unique(first @ second.T, return_counts=True)
    alike = (1 + agreements.astype(float) / bits) / 2
    costs: dict[tuple[int, int] | None, float] = {None: pairs}
    for width in range(8, 33):
        tables = tables_needed(width, limit / bits)
        together = pairs * np.average(alike**width, weights=counts)
        hashed = len(queries) + len(others) * (not is_one_set)
        costs[width, tables] = tables * (_HASH_COST * hashed + _BUCKET_COST * together)
    return min(costs, key=costs.__getitem__)


def _by_hashing(
    queries: np.ndarray, known: np.ndarray | None, limit: int, width: int, tables: int
) -> Iterator[Pairs]:
    """Bit sampling (Indyk and Motwani, 1998): compare strings that agree in some random bits."""
    strings = queries if known is None else np.concatenate([known, queries])
    first_query = len(strings) - len(queries)
    bits, words = np.unpackbits(strings.T.copy(), axis=0), strings.view(np.uint64)
    rng, rows = np.random.default_rng(0), np.arange(len(strings), dtype=np.uint64)
    for _ in _steps(range(tables)):
        keys = np.zeros(len(strings), np.uint32)
        for bit in rng.integers(len(bits), size=width):
            keys <<= 1
            keys |= bits[bit]
        table = np.sort(keys.astype(np.uint64) << np.uint64(32) | rows)
        keys, order = table >> np.uint64(32), table.astype(np.uint32).astype(np.int64)
        # In a bucket, the known strings come first. Step k pairs each query with the k-th of them.
        is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
        places = np.flatnonzero(~is_first & (order >= first_query))
        partners = np.flatnonzero(is_first)[np.cumsum(is_first)[places] - 1]
        ours = order[places]
        while len(ours):
            theirs = order[partners]
            left = np.flatnonzero(theirs < (ours if known is None else first_query))
            ours, theirs, partners = ours[left], theirs[left], partners[left] + 1
            distances = _ones(words.take(ours, axis=0) ^ words.take(theirs, axis=0))
            if (near := distances <= limit).any():
                yield ours[near] - first_query, theirs[near], distances[near]


def _ones(words: np.ndarray) -> np.ndarray:
    """The bits that are set in each row. `np.bitwise_count` would need NumPy 2."""
    one, two, four = (np.uint64(byte * 0x0101010101010101) for byte in (0x55, 0x33, 0x0F))
    words -= words >> np.uint64(1) & one
    words = (words & two) + (words >> np.uint64(2) & two)
    in_bytes = np.einsum('ij->i', words + (words >> np.uint64(4)) & four)
    return np.einsum('ij->i', in_bytes.view(np.uint8).reshape(-1, 8), dtype=np.int64)
