"""Stand-ins for gaze, which tell whether the gaze helped or only the centring."""

from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import FocusError
from ..images import find_images, resize
from .maps import read_map
from .template import draw_template

CONTROLS = ('centre', 'mean', 'shuffled')
_MEAN_SIDE = 112
_MEAN_OF = 1000


class Controls:
    """Made from the training maps of a folder alone, so that no test image leaks in."""

    def __init__(self, root: Path) -> None:
        self._folder = root / 'train' if (root / 'train').is_dir() else root

    @staticmethod
    def centre() -> np.ndarray:
        return draw_template('centre')

    @cached_property
    def _shuffled(self) -> list[Path]:
        maps = [self._folder / name for name in find_images(self._folder)]
        if len(maps) < 2:
            raise FocusError(f'This control needs at least two maps in {self._folder}.')
        return [maps[index] for index in np.random.default_rng(0).permutation(len(maps))]

    @cached_property
    def _next(self) -> dict[Path, Path]:
        return dict(zip(self._shuffled, self._shuffled[1:] + self._shuffled[:1], strict=True))

    def mean(self) -> np.ndarray:
        """The mean of a fixed sample of up to 1000 maps."""
        maps = self._shuffled[:_MEAN_OF]
        mean = np.mean([resize(read_map(file), _MEAN_SIDE, _MEAN_SIDE) for file in maps], axis=0)
        return mean / (mean.max() or 1)

    def other_than(self, file: Path) -> Path:
        """Another image's map, the same one in every epoch."""
        return self._next.get(file, self._shuffled[0])
