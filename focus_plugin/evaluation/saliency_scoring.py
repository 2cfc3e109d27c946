"""`focus gaze score`: map folders against recorded gaze, beside the baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ..datasets.index import load_index
from ..datasets.leaks import LeakCheck, check_leaks
from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.heat import fitted_shape
from ..gaze.manifest import find_manifest, read_fixations, recorded_maps
from ..gaze.maps import covers, read_map
from ..images import find_images, read_image, resize, strip_image_suffix
from ..images.memory import unchanging_data
from ..images.reading import WORKING_SIDE
from ..lineage import Lineage
from .saliency import score_map
from .saliency_baselines import centre_bias, montabone, spectral_residual

BASELINES = ('Centre bias', 'Mean gaze', 'Spectral Residual', 'Montabone')
LONGEST_SIDE = 512
MEAN_GAZE_SIDE = 128
MOST_SHUFFLED_FIXATIONS = 20_000
EXAMPLES = 6


@dataclass(frozen=True)
class Example:
    name: str
    image: np.ndarray
    recorded: np.ndarray
    guesses: dict[str, np.ndarray]


@dataclass
class Scores:
    """`table` has a row for each (method, image). `left_out` were known to a predictor."""

    table: pd.DataFrame
    left_out: list[str]
    check: LeakCheck
    examples: list[Example] = field(default_factory=list)

    def means(self) -> pd.DataFrame:
        return self.table.groupby('method', sort=False).mean()

    def standard_errors(self) -> pd.DataFrame:
        return self.table.groupby('method', sort=False).sem()


class _Candidate:
    """A folder of maps in any image format, or one map for every image."""

    def __init__(self, root: PathLike, stretch: bool) -> None:
        self.root, self.stretch = Path(root), stretch
        self._files: dict[str, str] = {}
        for name in [] if self.root.is_file() else find_images(root):
            if (other := self._files.setdefault(strip_image_suffix(name), name)) != name:
                raise FocusError(f'{root} has two maps of one image: {other}, {name}. Keep one.')
        top, manifest = find_manifest(root)
        is_predicted = manifest.get('source') == 'predicted'
        self._copied = {top / name for name in manifest['recorded']} if is_predicted else set()
        self.lineage = Lineage.of_maps(root)

    def file(self, image: str) -> Path | None:
        if self.root.is_file():
            return self.root
        name = self._files.get(strip_image_suffix(image))
        return self.root / name if name else None

    def is_copy(self, image: str) -> bool:
        """Whether this is the image's recorded map, kept in place of a prediction."""
        name = self._files.get(strip_image_suffix(image))
        return bool(name) and self.root.resolve() / str(name) in self._copied

    def read(self, images: Path, image: str, shape: tuple[int, int]) -> np.ndarray:
        heat = read_map(file := self.file(image) or self.root)
        if not (self.stretch or file == self.root or covers(heat.shape, images / image)):
            raise FocusError(
                f'{file} does not have the aspect ratio of {image}. '
                'If it still covers the whole image, give --stretch.'
            )
        return resize(heat, *shape)


@unchanging_data()
def score_folders(
    folders: Sequence[PathLike],
    recorded: PathLike,
    images: PathLike,
    only: str | None = None,
    baselines: bool = True,
    stretch: bool = False,
    allow_overlap: bool = False,
    **data_options: Any,
) -> Scores:
    """Score every method on the same images: those with recorded gaze that no predictor knows.

    Args:
        folders: Map folders from any tool, or single maps that serve every image.
        recorded: The folder of recorded maps.
        images: The images that the folders mirror.
        only: Score just this split or subfolder of `images`, such as 'test'.
        baselines: Score the four baselines too.
        stretch: Accept maps whose aspect ratio is not their image's.
        allow_overlap: Score images although a predictor has learnt from their patient.
        data_options: How the data set is read, as for `load_index`.
    """
    root = Path(images)
    index = load_index(root, **data_options)
    everything = index.everything()
    truths = recorded_maps(recorded, everything.paths, root)
    candidates = {str(folder): _Candidate(folder, stretch) for folder in folders}
    asked = everything.select(
        position
        for position, (image, entry) in enumerate(zip(everything.paths, index.entries, strict=True))
        if image in truths
        and (only in (None, entry.split) or Path(image).is_relative_to(only or ''))
    )
    if not asked:
        raise FocusError(f'No image in {root / str(only)} has recorded gaze. Check --only.')
    lineage = reduce(or_, (candidate.lineage for candidate in candidates.values()), Lineage())
    unseen = asked.select(
        position
        for position, (image, digest) in enumerate(zip(asked.paths, asked.digests, strict=True))
        if digest not in lineage.digests and not any(c.is_copy(image) for c in candidates.values())
    )
    scored = unseen.paths
    if not scored:
        raise FocusError(
            f'All {len(asked)} images with recorded gaze trained the predictor or kept their '
            'recorded map. Predict without --recorded, and score images that it never saw.'
        )
    for candidate in candidates.values():
        if missing := [image for image in scored if candidate.file(image) is None]:
            raise FocusError(
                f'{candidate.root} has no map for {format_list(missing)}. It must mirror {root}; '
                'to score one subfolder, give --only.'
            )

    check = check_leaks(dict(scored=unseen), lineage, allow_overlap=allow_overlap)

    fixations = _Fixations(recorded)
    mean_gaze = _mean_gaze(list(truths.values())) if baselines else None
    shown = {scored[round(place)] for place in np.linspace(0, len(scored) - 1, EXAMPLES)}
    rows: dict[tuple[str, str], dict[str, float]] = {}
    examples = []
    for image in tqdm(scored, desc='Scoring', unit='image', leave=False, disable=None):
        pixels, truth = _read_pair(root / image, truths[image])
        guesses = {name: c.read(root, image, truth.shape) for name, c in candidates.items()}
        if mean_gaze:
            grey = read_image(root / image, 1, max_side=WORKING_SIDE, cache=False)
            grey = resize(grey[..., 0], *truth.shape)
            maps = centre_bias(grey), mean_gaze(truth), spectral_residual(grey), montabone(grey)
            guesses |= dict(zip(BASELINES, maps, strict=True))
        points = fixations.on_and_off(truths[image])
        rows |= {(name, image): score_map(heat, truth, *points) for name, heat in guesses.items()}
        if image in shown:
            examples.append(Example(image, pixels, truth, guesses))
    table = pd.DataFrame.from_dict(rows, orient='index').rename_axis(['method', 'image'])
    return Scores(table, sorted(set(asked.paths) - set(scored)), check, examples)


def _read_pair(image: Path, truth_file: Path) -> tuple[np.ndarray, np.ndarray]:
    pixels, truth = (
        read_image(image, max_side=WORKING_SIDE, cache=False),
        read_map(truth_file, image),
    )
    if not truth.any():
        raise FocusError(f'The recorded map {truth_file} is all black. Remove it, or import again.')
    return pixels, resize(truth, *fitted_shape(truth.shape, LONGEST_SIDE))


class _Fixations:
    def __init__(self, folder: PathLike) -> None:
        top, _ = find_manifest(folder)
        self._own = {(top / name).resolve(): points for name, points in read_fixations(top).items()}
        self._numbers = {file: number for number, file in enumerate(self._own)}
        owners = np.repeat(np.arange(len(self._own)), [len(p) for p in self._own.values()])
        sample = np.random.default_rng(0).permutation(len(owners))[:MOST_SHUFFLED_FIXATIONS]
        self._pool = np.concatenate([np.empty((0, 2)), *self._own.values()])[sample]
        self._owners = owners[sample]

    def on_and_off(self, map_file: Path) -> tuple[np.ndarray | None, np.ndarray | None]:
        """The fixations behind a recorded map, and a sample of those behind all others."""
        map_file = map_file.resolve()
        if map_file not in self._own:
            return None, None
        return self._own[map_file], self._pool[self._owners != self._numbers[map_file]]


def _mean_gaze(files: Sequence[Path]) -> Callable[[np.ndarray], np.ndarray]:
    """A function from one of the recorded maps to the mean of all the others."""

    def density(heat: np.ndarray) -> np.ndarray:
        small = resize(heat, MEAN_GAZE_SIDE, MEAN_GAZE_SIDE).astype(float)
        return small / max(small.sum(), 1e-12)

    def fitted(heat: np.ndarray) -> np.ndarray:
        return resize(heat, *fitted_shape(heat.shape, LONGEST_SIDE))

    total = sum(density(fitted(read_map(file))) for file in files)
    return lambda own: resize(np.maximum(total - density(own), 0), *own.shape)
