"""Telling whether two files hold the same image, whatever their names, formats and sizes."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from ..errors import FocusError
from ..files import PathLike
from ..parallel import parallel_map
from . import cache, copies
from .finding import common_folder
from .reading import reference_pixels

# For so many files, the outcome is kept on disk too: about 100 bytes each.
_MANY_FILES = 100


class Identity(NamedTuple):
    """What identifies an image. None of it can be viewed."""

    digest: str  # of the grey pixels
    colour: str  # of the colours, or ''
    fingerprint: bytes
    side: int  # the shorter one, up to 255

    @classmethod
    def unpack(cls, data: bytes) -> 'Identity':
        colour = data[16:32].hex() if any(data[16:32]) else ''
        return cls(data[:16].hex(), colour, data[33:], data[32])

    def pack(self) -> bytes:
        digests = bytes.fromhex(self.digest + self.colour).ljust(32, b'\0')
        return digests + bytes([self.side]) + self.fingerprint


# Runs and studies ask for the same files several times.
_identities: dict[bytes, Identity] = {}
_comparisons: dict[tuple[Identity, Identity], bool] = {}


def _state(file: PathLike) -> bytes:
    """A key that changes with the file."""
    try:
        stat = os.stat(file)
    except OSError as error:
        raise FocusError(f'{file} cannot be read: {error.strerror}. Check its path.') from error
    state = (os.path.basename(file), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return xxh3_128_digest(ascii(state).encode())


def _identify(file: PathLike) -> Identity:
    pixels = reference_pixels(file)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    digest = xxh3_128_hexdigest(repr((*grey.shape, 1)).encode() + grey.tobytes())
    has_colour = pixels.ndim == 3 and (pixels != grey[..., None]).any()
    colour = xxh3_128_hexdigest(pixels.tobytes()) if has_colour else ''
    return Identity(digest, colour, copies.fingerprint(grey), min(*grey.shape, 255))


def _cache_key(files: Sequence[PathLike]) -> tuple:
    return 'identities', 1, os.path.realpath(common_folder(files))


def _stored(key: tuple) -> dict[bytes, bytes]:
    rows = cache.load(key)
    return {} if rows is None else {row[:16]: row[16:] for row in map(bytes, rows)}


def remember(files: Sequence[PathLike], identities: Sequence[Identity]) -> None:
    """Keep what `identify` found, here or in another process."""
    found = dict(zip(map(_state, files), identities, strict=True))
    _identities.update(found)
    if len(files) < _MANY_FILES:
        return
    stored = _stored(key := _cache_key(files))
    if new := {state: found[state].pack() for state in found if state not in stored}:
        rows = [state + packed for state, packed in (stored | new).items()]
        with suppress(FocusError):  # without a cache, the files are decoded each time
            cache.store(key, np.frombuffer(b''.join(rows), np.uint8).reshape(len(rows), -1))


def identify(files: Iterable[PathLike]) -> list[Identity]:
    """Decode the files that this process and the cache do not know yet. No pixels are cached."""
    files = list(files)
    states = list(map(_state, files))
    new = {
        state: file for state, file in zip(states, files, strict=True) if state not in _identities
    }
    stored = _stored(_cache_key(files)) if new else {}
    for state in stored.keys() & new.keys():
        _identities[state] = Identity.unpack(stored[state])
        del new[state]
    if new:
        found = parallel_map(_identify, list(new.values()), 'Checking images')
        _identities.update(zip(new, found, strict=True))
        remember(files, [_identities[state] for state in states])
    return [_identities[state] for state in states]


def content_digests(files: Iterable[PathLike]) -> list[str]:
    """The same for the same grey pixels, whatever the file's name, format or header."""
    return [identity.digest for identity in identify(files)]


def content_digest(file: PathLike) -> str:
    return _identify(file).digest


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
