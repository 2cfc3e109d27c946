"""The record of what weights or maps have learnt from, which all that is made of them inherits."""

import base64
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from xxhash import xxh3_128_hexdigest

from .errors import FocusError
from .files import PathLike
from .gaze.manifest import find_manifest
from .images.copies import FINGERPRINT_BYTES
from .images.digests import fingerprints_by_digest
from .images.finding import common_folder

FORMAT = 1
_NO_FINGERPRINT = bytes(FINGERPRINT_BYTES)


@dataclass(frozen=True)
class Source:
    """The images of one training run.

    Attributes:
        what: Names the run in messages, such as 'pre-training'.
        images: The fingerprint for each content digest.
        labels: Whether their labels were learnt too.
        maps: Whether their maps were learnt too.
        origins: The folders that held them, with the options that they were read with.
        names: The digest for each file name that an old record lists. Never stored again.
    """

    what: str
    images: Mapping[str, bytes] = field(repr=False)
    labels: bool = False
    maps: bool = False
    origins: Sequence[Mapping[str, Any]] = ()
    names: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def order(self) -> list[str]:
        return sorted(self.images)

    @cached_property
    def key(self) -> str:
        return xxh3_128_hexdigest(json.dumps([self.order, self.labels, self.maps]).encode())


@dataclass(frozen=True)
class Lineage:
    """Which images something has learnt from, and what is not known about that.

    It holds no file names, patient ids or pixels. `a | b` merges two records.

    Args:
        sources: One for each training run.
        unchecked: Sentences that say what a leak check cannot cover.

    Example:
        >>> earlier = Lineage.of_checkpoint(checkpoint, 'epoch_200.pth') | Lineage.of_maps('maps')
        >>> meta['lineage'] = (earlier | Lineage.of_files(files, 'fine-tuning', True)).to_dict()
    """

    sources: tuple[Source, ...] = ()
    unchecked: tuple[str, ...] = ()

    def __or__(self, other: 'Lineage') -> 'Lineage':
        unchecked = (*dict.fromkeys(self.unchecked + other.unchecked),)
        if len(every := self.sources + other.sources) < 2:  # a key takes a while to compute
            return Lineage(every, unchecked)
        sources: dict[str, Source] = {}
        for source in every:
            if first := sources.get(source.key):  # as after resuming; the data may have moved
                origins = [*source.origins, *(o for o in first.origins if o not in source.origins)]
                source = replace(source, what=first.what, origins=origins)
            sources[source.key] = source
        return Lineage((*sources.values(),), unchecked)

    @cached_property
    def digests(self) -> set[str]:
        return {digest for source in self.sources for digest in source.images}

    @cached_property
    def label_digests(self) -> set[str]:
        return {digest for source in self.sources if source.labels for digest in source.images}

    @cached_property
    def map_digests(self) -> set[str]:
        return {digest for source in self.sources if source.maps for digest in source.images}

    @property
    def key(self) -> str:
        """The same for the same images, labels and maps, wherever they lie."""
        return xxh3_128_hexdigest(' '.join(sorted(s.key for s in self.sources)).encode())

    @classmethod
    def unknown(cls, reason: str) -> 'Lineage':
        """For something that has learnt from unknown images. `reason` is a clause."""
        return cls(unchecked=(f'A leak cannot be ruled out, because {reason}.',))

    @classmethod
    def of_files(
        cls,
        files: Sequence[PathLike],
        what: str,
        labels: bool = False,
        maps: bool = False,
        origins: Sequence[Mapping[str, Any]] | None = None,
    ) -> 'Lineage':
        if not files:
            return cls()
        images = fingerprints_by_digest(files)
        origins = [dict(data_root=common_folder(files))] if origins is None else origins
        return cls((Source(what, images, labels, maps, list(origins)),))

    @classmethod
    def of_checkpoint(cls, checkpoint: Mapping[str, Any], name: PathLike) -> 'Lineage':
        """The record in a loaded checkpoint. `name` is its file, for messages."""
        meta = checkpoint.get('meta')
        meta = meta if isinstance(meta, Mapping) else {}
        record, name = meta.get('focus') or {}, os.path.basename(name)
        if 'lineage' in record:
            return cls.from_dict(record['lineage'], name)
        has_labels = 'ImageClassifier' in str(meta.get('cfg'))
        return cls._of_old_record(record.get('images'), name, f'training of {name}', has_labels)

    @classmethod
    def of_maps(cls, gaze_root: PathLike) -> 'Lineage':
        """The record of the map folder that `gaze_root` is, or lies in."""
        path = Path(gaze_root).expanduser()
        manifest = find_manifest(path)[1]
        if not manifest:
            unknown = f'the maps in {gaze_root} do not say how they were made'
            return cls() if path.is_file() else cls.unknown(unknown)
        if 'lineage' in manifest:
            return cls.from_dict(manifest['lineage'], gaze_root)
        if manifest['source'] not in ('predicted', 'cam'):
            return cls()
        name, is_cam = f'the model that made {gaze_root}', manifest['source'] == 'cam'
        images = manifest.get('training_images')
        return cls._of_old_record(images, name, f'training of {name}', is_cam, not is_cam)

    @classmethod
    def _of_old_record(
        cls, names: Mapping[str, str] | None, name: str, what: str, labels: bool, maps: bool = False
    ) -> 'Lineage':
        if not names:
            return cls.unknown(f'{name} does not list the images that it was trained on')
        images = dict.fromkeys(names.values(), _NO_FINGERPRINT)
        partial = (
            f'The lineage of {name} is partial: an earlier version listed only the images of its '
            'last run, so earlier runs, and resized or re-encoded copies, may be missed.'
        )
        return cls((Source(what, images, labels, maps, names=names),), (partial,))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON or a checkpoint."""
        sources = [
            dict(
                what=source.what,
                labels=source.labels,
                maps=source.maps,
                origins=[dict(origin) for origin in source.origins],
                digests=' '.join(source.order),
                fingerprints=_encode(map(source.images.__getitem__, source.order)),
            )
            for source in self.sources
        ]
        return dict(format=FORMAT, sources=sources, unchecked=list(self.unchecked))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], name: PathLike = 'A file') -> 'Lineage':
        try:
            if stored['format'] == FORMAT:
                return cls((*map(_source, stored['sources']),), (*stored['unchecked'],))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise FocusError(f'{name} has a damaged lineage record. Make it again.') from error
        raise FocusError(f'{name} has a lineage record of a newer format. Update focus_plugin.')


def _encode(fingerprints: Iterable[bytes]) -> str:
    return base64.b64encode(b''.join(fingerprints)).decode()


def _source(stored: Mapping[str, Any]) -> Source:
    data, size = base64.b64decode(stored['fingerprints']), FINGERPRINT_BYTES
    fingerprints = (data[start : start + size] for start in range(0, len(data), size))
    images = dict(zip(stored['digests'].split(), fingerprints, strict=True))
    return Source(stored['what'], images, stored['labels'], stored['maps'], stored['origins'])
