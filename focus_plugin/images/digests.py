"""Telling whether two files hold the same image, whatever their names, formats and sizes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from ..errors import FocusError
from ..files import PathLike
from ..parallel import parallel_map
from . import cache, copies
from .reading import reference_pixels

# Decoding this many files of this size is slow enough to keep the outcome on disk.
_MANY_FILES = 100
_LARGE_FILE = 2**18

_State = tuple[str, int, int]


class Identity(NamedTuple):
    """What identifies an image. None of it can be viewed."""

    digest: str  # of the grey pixels
    colour: str  # of the colours, or ''
    fingerprint: bytes
    side: int


# Runs and studies ask for the same files several times. By path, size and time of change.
_identities: dict[_State, Identity] = {}
_comparisons: dict[tuple[Identity, Identity], bool] = {}


def _state(file: PathLike) -> _State:
    try:
        stat = os.stat(file)
    except OSError as error:
        raise FocusError(f'{file} cannot be read: {error.strerror}. Check its path.') from error
    return os.path.abspath(file), stat.st_size, stat.st_ctime_ns


def _measure(file: str) -> np.ndarray:
    pixels = reference_pixels(file)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    grey = np.ascontiguousarray(grey)
    digest = xxh3_128(repr((*grey.shape, 1)).encode())
    digest.update(grey.data)
    has_colour = pixels.ndim == 3 and (pixels != grey[..., None]).any()
    colour = xxh3_128_digest(pixels.tobytes()) if has_colour else bytes(16)
    side = bytes([min(*grey.shape, 255)])
    return np.frombuffer(digest.digest() + colour + side + copies.fingerprint(grey), np.uint8)


def _identify(file: str, remember: bool) -> Identity:
    if remember and os.path.getsize(file) > _LARGE_FILE:
        key = ('identity', 1, cache.file_key(file))
        if (measured := cache.load(key)) is None:
            measured = _measure(file)
            with suppress(FocusError):  # without a cache, the file is decoded each time
                cache.store(key, measured)
    else:
        measured = _measure(file)
    data = measured.tobytes()
    return Identity(data[:16].hex(), data[16:32].hex().lstrip('0'), data[33:], data[32])


def identify(files: Iterable[PathLike]) -> list[Identity]:
    states = [_state(file) for file in files]
    if new := [state for state in states if state not in _identities]:
        work = partial(_identify, remember=len(new) >= _MANY_FILES)
        found = parallel_map(work, [state[0] for state in new], 'Checking images')
        _identities.update(zip(new, found, strict=True))
    return [_identities[state] for state in states]


def content_digests(files: Iterable[PathLike]) -> list[str]:
    """The same for the same grey pixels, whatever the file's name, format or header."""
    return [identity.digest for identity in identify(files)]


def content_digest(file: PathLike) -> str:
    return _identify(os.fspath(file), remember=False).digest


def _same_image(files: tuple[PathLike, PathLike]) -> bool:
    return copies.same_image(*map(reference_pixels, files))


def find_copies(
    files: Sequence[PathLike], others: Sequence[PathLike] | None = None
) -> list[tuple[int, int, bool]]:
    """Pairs of a file and its copy among `others`, or among the files before it.

    The third item is True for the same pixels, and False for a resized or re-encoded copy.
    """
    mine = identify(files)
    theirs = mine if others is None else identify(others)
    by_digest: dict[str, dict[str, int]] = {}
    for index, identity in enumerate(theirs):
        by_digest.setdefault(identity.digest, {}).setdefault(identity.colour, index)
    exact = {}
    for index, identity in enumerate(mine):
        # Images that differ only in colour are different, but a grey copy of either is a copy.
        colours = by_digest.get(identity.digest, {})
        wanted = (identity.colour, '') if identity.colour else colours
        twin = min((colours[colour] for colour in wanted if colour in colours), default=None)
        if twin is not None and (others is not None or twin < index):
            exact[index] = twin

    fingerprints = None if others is None else [identity.fingerprint for identity in theirs]
    candidates = [
        (index, other)
        for index, other, distance in copies.similar_pairs(
            [identity.fingerprint for identity in mine], fingerprints, copies.POSSIBLE_TINY_COPY
        )
        if index not in exact
        and (
            distance <= copies.POSSIBLE_COPY
            or min(mine[index].side, theirs[other].side) < copies.TINY_SIDE
        )
    ]
    new = {(mine[i], theirs[j]): (files[i], (others or files)[j]) for i, j in candidates}
    new = {key: pair for key, pair in new.items() if key not in _comparisons}
    outcomes = parallel_map(_same_image, list(new.values()), 'Comparing similar images')
    _comparisons.update(zip(new, outcomes, strict=True))
    near = [(i, j, False) for i, j in candidates if _comparisons[mine[i], theirs[j]]]
    return sorted([*((i, j, True) for i, j in exact.items()), *near])
