"""Telling whether two files hold the same image, whatever their names, formats and sizes."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import cv2
from xxhash import xxh3_128_hexdigest

from ..files import PathLike
from ..parallel import parallel_map
from . import copies
from .memory import Facts, file_states, remembered
from .reading import reference_pixels

_IDENTITIES = ('identities', 1)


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
_comparisons: dict[tuple[Identity, Identity], bool] = {}


def _identify(file: PathLike) -> bytes:
    pixels = reference_pixels(file)
    grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    digest = xxh3_128_hexdigest(repr((*grey.shape, 1)).encode() + grey.tobytes())
    has_colour = pixels.ndim == 3 and (pixels != grey[..., None]).any()
    colour = xxh3_128_hexdigest(pixels.tobytes()) if has_colour else ''
    return Identity(digest, colour, copies.fingerprint(grey), min(*grey.shape, 255)).pack()


def packed_identities(files: Iterable[PathLike]) -> list[bytes]:
    """Decode the files that this process and the cache do not know yet. No pixels are cached."""
    files = list(files)
    decode = partial(parallel_map, _identify, title='Checking images')
    return Facts(_IDENTITIES, files).of(file_states(files), decode)


def remember(files: Sequence[PathLike], packed: Sequence[bytes]) -> None:
    """Keep what `packed_identities` found in another process."""
    Facts(_IDENTITIES, files).add(dict(zip(file_states(files), packed, strict=True)))


def identify(files: Iterable[PathLike]) -> list[Identity]:
    return list(map(Identity.unpack, packed_identities(files)))


def content_digests(files: Iterable[PathLike]) -> list[str]:
    """The same for the same grey pixels, whatever the file's name, format or header."""
    return [packed[:16].hex() for packed in packed_identities(files)]


def fingerprints_by_digest(files: Iterable[PathLike]) -> dict[str, bytes]:
    return {packed[:16].hex(): packed[33:] for packed in packed_identities(files)}


def content_digest(file: PathLike) -> str:
    return Identity.unpack(_identify(file)).digest


def _same_image(files: tuple[PathLike, PathLike]) -> bool:
    return copies.same_image(*map(reference_pixels, files))


def find_copies(
    files: Sequence[PathLike], others: Sequence[PathLike] | None = None
) -> list[tuple[int, int, bool]]:
    """Pairs of a file and its copy among `others`, or among the files before it.

    The third item is True for the same pixels, and False for a resized or re-encoded copy.
    """
    inputs = [packed_identities(part) for part in (files, others) if part is not None]
    pairs = remembered(('copies', copies.VERSION), inputs, partial(_find_copies, files, others))
    return [(index, twin, bool(is_exact)) for index, twin, is_exact in pairs]


def _find_copies(
    files: Sequence[PathLike], others: Sequence[PathLike] | None
) -> list[tuple[int, int, bool]]:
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
    has_tiny = any(identity.side < copies.TINY_SIDE for identity in (*mine, *theirs))
    limit = copies.POSSIBLE_TINY_COPY if has_tiny else copies.POSSIBLE_COPY
    candidates = [
        (index, other)
        for index, other, distance in copies.similar_pairs(
            [identity.fingerprint for identity in mine], fingerprints, limit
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
