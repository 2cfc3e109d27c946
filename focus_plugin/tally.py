"""Counts that pipeline steps keep for the training log.

Each process has its own; a loader worker's counts travel with its batch.
"""

from collections import defaultdict

Counts = dict[str, list[float]]
_counts: defaultdict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0, 0.0])


def record(step: str, kept: float | None, fell_back: bool = False) -> None:
    """Count one view. `kept` is None when the map was empty and could not guide."""
    counts = _counts[step]
    counts[0] += 1
    counts[1] += kept or 0
    counts[2] += fell_back
    counts[3] += kept is None


def drain() -> Counts:
    """Take the counts: views, gaze kept (summed), fallbacks and empty maps, for each step."""
    counts = dict(_counts)
    _counts.clear()
    return counts


def merge(counts: Counts) -> None:
    for step, more in counts.items():
        _counts[step] = [a + b for a, b in zip(_counts[step], more, strict=True)]
