"""A folder of predicted maps: which maps it lacks, and which belong to a replaced image."""

import filecmp
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..images import find_images, resize
from ..images.cache import file_key
from ..images.finding import files_under
from ..outputs import Output, claim_folder
from ..parallel import thread_map
from .manifest import (
    MANIFEST,
    check_apart,
    find_manifest,
    manifest_text,
    read_manifest,
    recorded_maps,
)
from .maps import map_paths, read_map, write_map

# Another device or precision changes a prediction by less than this fraction of its peak.
_SAME_PREDICTION = 0.08


@dataclass(frozen=True)
class Predicted:
    """How many maps were predicted now, were there already, are recorded, or were edited."""

    predicted: int
    earlier: int
    recorded: int
    edited: int = 0


class PredictedFolder:
    """Plans the work without changing anything. Maps are named by their relative paths."""

    def __init__(
        self, output: Output, out: PathLike, images: PathLike, recorded: PathLike | None
    ) -> None:
        self._output, self._out, self._root = output, Path(out), Path(images)
        names = find_images(images)
        if not names:
            raise FocusError(f'{images} holds no images. Check --images.')
        self._maps = dict(zip(names, (p.as_posix() for p in map_paths('', names)), strict=True))
        self._present = (output.earlier | output.edited) - {MANIFEST}
        manifest = (read_manifest(out) if self._present else None) or {}
        self._copies = self._present.intersection(manifest.get('recorded', ()))
        self._sources = recorded_maps(recorded, names, self._root) if recorded else {}
        thread_map(self._check_recorded, list(self._sources), 'Checking maps')

        stamps = manifest.get('image_stamps', {})
        keys = thread_map(file_key, files_under(images, names), 'Reading images')
        current = dict(zip(names, keys, strict=True))
        self._stamps = stamps | current
        self._stale: set[str] = set()
        self._doubtful: list[str] = []
        for name, file in self._maps.items():
            if file in self._present and file not in self._copies:
                self._compare(name, stamps.get(name, ''), current[name])
        self._refuse(
            self._stale & output.edited,
            'that were edited, but their image was replaced or now has a recorded map',
        )

    def _check_recorded(self, name: str) -> None:
        source = self._sources[name]
        read_map(source, self._root / name)  # Refuses a map of another shape.
        copy = self._maps[name]
        is_unedited_copy = copy in self._copies and copy not in self._output.edited
        if is_unedited_copy and not filecmp.cmp(source, self._out / copy, shallow=False):
            raise FocusError(
                f'{self._out / copy} is a recorded map that differs from {source}. Choose another '
                '--out, or add --overwrite to replace it.'
            )

    def _compare(self, name: str, before: str, now: str) -> None:
        # Format 1 knew an image by its size and its time, which a copy of the data set changes.
        size, _, time = before.partition(' ')
        status = (self._root / name).stat() if time else None
        if name in self._sources or (size != str(status.st_size) if status else before != now):
            self._stale.add(self._maps[name])
        elif status and time != str(status.st_mtime_ns):
            self._doubtful.append(name)

    def settle_doubts(self, predict: Callable[[Sequence[Path]], Iterable[np.ndarray]]) -> None:
        """Predict again where format 1 cannot say whether the image is still the same."""
        changed = set()
        maps = predict([self._root / name for name in self._doubtful])
        for name, heat in zip(self._doubtful, maps, strict=True):
            stored = resize(read_map(self._out / self._maps[name]), *heat.shape)
            if np.abs(stored - heat / heat.max()).max() > _SAME_PREDICTION:
                changed.add(self._maps[name])
        self._refuse(changed, 'that were edited, or whose image was replaced')

    def _refuse(self, maps: set[str], which: str) -> None:
        if maps:
            raise FocusError(
                f'{self._out} has maps {which}: {format_list(sorted(maps), 3)}. Move them out of '
                'the folder and run again, or add --overwrite to replace them.'
            )

    def begin(self, **details: Any) -> list[str]:
        """Write the manifest and copy the recorded maps. Returns the images that lack a map."""
        # Stale maps go before the manifest vouches for their replacements.
        for file in self._stale:
            self._output.remove(file)
        self._present -= self._stale
        self._copies |= {self._maps[name] for name in self._sources}
        text = manifest_text(
            'predicted', sorted(self._copies), **details, image_stamps=self._stamps
        )
        with self._output.write(MANIFEST) as temporary:
            temporary.write_text(text, encoding='utf-8')
        for name, source in self._sources.items():
            if self._maps[name] not in self._present:
                with self._output.write(self._maps[name]) as temporary:
                    shutil.copyfile(source, temporary)
        done = self._present | self._copies
        return [name for name, file in self._maps.items() if file not in done]

    def write(self, image: str, heat: np.ndarray) -> None:
        with self._output.write(self._maps[image]) as temporary:
            write_map(temporary, heat)

    def counts(self, predicted: int) -> Predicted:
        maps = set(self._maps.values())
        edited = maps & self._output.edited
        recorded = len(maps & self._copies - edited)
        return Predicted(
            predicted, len(maps - edited) - predicted - recorded, recorded, len(edited)
        )


@contextmanager
def claim_predicted_folder(
    out: PathLike,
    images: PathLike,
    recorded: PathLike | None,
    checkpoint: PathLike,
    overwrite: bool,
) -> Iterator[PredictedFolder]:
    """Lock `out`, which only ever holds the maps of one predictor."""
    check_apart(out, images)
    _, manifest = find_manifest(out)
    is_source = recorded and Path(out).resolve().is_relative_to(Path(recorded).resolve())
    if is_source or manifest.get('source') == 'recorded':
        raise FocusError(
            f'{out} holds recorded maps, which predictions never replace. Choose another --out, '
            f'and keep them with --recorded {out}.'
        )
    source = dict(model=checkpoint)
    with claim_folder(
        out, 'gaze predict', source=source, overwrite=overwrite, keep_edited=True
    ) as output:
        if overwrite:  # Start anew.
            output.earlier.clear()
        yield PredictedFolder(output, out, images, recorded)
