"""A folder of predicted maps: what it still lacks, without ever mixing two predictors."""

import filecmp
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import FocusError
from ..files import PathLike, atomic_write
from ..images import find_images, image_size
from ..images.finding import is_hidden
from .manifest import check_apart, read_manifest, recorded_maps, write_manifest
from .maps import map_paths, same_aspect


@dataclass(frozen=True)
class Plan:
    """`missing` pairs each image that still needs a prediction with its map's file."""

    missing: list[tuple[Path, Path]]
    earlier: int
    recorded: int


def check_destination(out: PathLike, images: PathLike, checkpoint_sha256: str) -> dict[str, Any]:
    """Return the manifest of an earlier run that this one may continue, or an empty one."""
    check_apart(out, images)
    manifest = read_manifest(out)
    if manifest is None:
        if Path(out).exists() and any(not is_hidden(name) for name in os.listdir(out)):
            raise FocusError(
                f'{out} holds files that `focus gaze predict` did not write. Choose another '
                f'--out; if those are recorded maps, keep them with --recorded {out}.'
            )
        return {}
    if manifest['source'] != 'predicted':
        raise FocusError(
            f'{out} holds {manifest["source"]} maps, which are never overwritten. Choose another '
            f'--out, and keep them with --recorded {out}.'
        )
    if manifest.get('checkpoint_sha256') != checkpoint_sha256:
        raise FocusError(
            f'{out} holds maps from another checkpoint. Choose another --out, or remove it.'
        )
    return manifest


def prepare(
    out: PathLike,
    images: PathLike,
    recorded: PathLike | None,
    checkpoint_sha256: str,
    training_images: Mapping[str, str] | None,
) -> Plan:
    """Start or continue the folder. From then on, any map in it is whole and current."""
    earlier = check_destination(out, images, checkpoint_sha256)
    root, names = Path(images), find_images(images)
    if not names:
        raise FocusError(f'{images} holds no images. Check --images.')
    files = dict(zip(names, map_paths(out, names), strict=True))
    kept = {Path(out, name) for name in earlier.get('recorded', ()) if Path(out, name).is_file()}
    sources = recorded_maps(recorded, names, root) if recorded else {}
    for name, source in sources.items():
        _check_recorded(source, root / name, files[name] if files[name] in kept else None)

    # Stale maps go before the manifest vouches for their replacements.
    stamps = dict(earlier.get('image_stamps', {}))
    for name, file in files.items():
        status = (root / name).stat()
        stamp = f'{status.st_size} {status.st_mtime_ns}'
        if file not in kept and (name in sources or stamps.get(name) != stamp):
            file.unlink(missing_ok=True)
        stamps[name] = stamp
    kept |= {files[name] for name in sources}
    write_manifest(
        out,
        'predicted',
        sorted(file.relative_to(out).as_posix() for file in kept),
        checkpoint_sha256=checkpoint_sha256,
        training_images=training_images,
        image_stamps=stamps,
    )
    for name, source in sources.items():
        if not files[name].exists():
            with atomic_write(files[name]) as temporary:
                shutil.copyfile(source, temporary)

    missing = [(root / name, file) for name, file in files.items() if not file.exists()]
    copies = len(kept.intersection(files.values()))
    return Plan(missing, len(files) - len(missing) - copies, copies)


def _check_recorded(source: Path, image: Path, earlier_copy: Path | None) -> None:
    if not same_aspect(image_size(source), image_size(image)):
        raise FocusError(
            f'{source} does not have the aspect ratio of {image}. Check --recorded and --images.'
        )
    if earlier_copy and not filecmp.cmp(source, earlier_copy, shallow=False):
        raise FocusError(
            f'{earlier_copy} is a recorded map that differs from {source}, and is never '
            'overwritten. Choose another --out.'
        )
