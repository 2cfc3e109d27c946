"""Stand-ins for gaze, which tell whether the gaze helped or only the centring."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from ..errors import FocusError
from ..files import PathLike
from ..images import natural_key, resize
from .maps import read_map, which_exist
from .template import render_template

CONTROLS = ('centre', 'mean', 'shuffled')
_MEAN_SIDE = 112
_MEAN_OF = 1000


class Controls:
    """Made from the maps of the training images alone, so that no held-out image leaks in.

    Args:
        training_maps: The files of those maps, in any order. Absent ones are left out.
    """

    def __init__(self, training_maps: Iterable[PathLike]) -> None:
        files = list(set(map(Path, training_maps)))
        maps = list(compress(files, which_exist(files)))
        if len(maps) < 2:
            raise FocusError(
                f'This control needs maps of at least two training images, and found {len(maps)}. '
                'Check `--gaze-root`.'
            )
        maps.sort(key=lambda file: [natural_key(part) for part in file.parts])
        self._shuffled = [maps[index] for index in np.random.default_rng(0).permutation(len(maps))]
        self._next = dict(zip(self._shuffled, self._shuffled[1:] + self._shuffled[:1], strict=True))

    @staticmethod
    def centre() -> np.ndarray:
        return render_template('centre')

    def mean(self) -> np.ndarray:
        """The mean of a fixed sample of up to 1000 maps."""
        maps = self._shuffled[:_MEAN_OF]
        mean = np.mean([resize(read_map(file), _MEAN_SIDE, _MEAN_SIDE) for file in maps], axis=0)
        return mean / (mean.max() or 1)

    def other_than(self, file: Path) -> Path:
        """The map of another training image, the same one in every epoch."""
        if file in self._next:
            return self._next[file]
        return self._shuffled[xxh3_64_intdigest(ascii(file.name).encode()) % len(self._shuffled)]
