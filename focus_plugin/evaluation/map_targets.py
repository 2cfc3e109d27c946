"""The maps that a gaze head learns from, laid over the network's input."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..datasets.split import Split
from ..errors import FocusError
from ..files import PathLike
from ..gaze.maps import no_maps_fix, read_map, which_exist
from ..images import resize
from ..models.gaze_head import TARGET_SIDE
from ..models.preprocessing import Preprocessing
from .inference import load_batches

# A head stops gaining at about this number, and their features must fit in memory.
MAX_MAPS = 1000


def read_targets(
    split: Split, gaze_root: PathLike, preprocessing: Preprocessing, most: int = MAX_MAPS
) -> tuple[Split, Tensor]:
    """Up to `most` of the split's images whose map is not empty, and those maps.

    The order is that of the images' digests. So it is random, the same on every machine, and a
    smaller sample lies inside a larger one.
    """
    if most < 1:
        raise FocusError(f'--max-maps is 1 or more, not {most}.')
    files = split.map_files(gaze_root)
    present = np.flatnonzero(which_exist(files)).tolist()
    maps = (
        (index, _small(read_map(files[index], split.files[index])))
        for _, index in sorted(zip(split.select(present).digests, present, strict=True))
    )
    chosen = dict(islice(((index, heat) for index, heat in maps if heat.any()), most))
    if not chosen:
        found = 'only empty maps' if present else f'no map, such as {files[0]},'
        raise FocusError(
            f'{gaze_root} has {found} for the training images of {split.root}. '
            f'{no_maps_fix(split.root)}'
        )
    mapped = split.select(chosen)
    return mapped, over_input(list(chosen.values()), mapped.files, preprocessing)


def over_input(
    maps: Sequence[np.ndarray], images: Sequence[Path], preprocessing: Preprocessing
) -> Tensor:
    """Crop and pad each map as its image is cropped and padded."""
    if not preprocessing.whole_image:
        batches = load_batches(images, preprocessing, torch.device('cpu'), None)
        placements = (placement for batch in batches for placement in batch.placements)
        pairs = zip(maps, placements, strict=True)
        maps = [placement.to_input(heat, (TARGET_SIDE, TARGET_SIDE)) for heat, placement in pairs]
    return torch.from_numpy(np.stack([_small(heat) for heat in maps])).float()


def _small(heat: np.ndarray) -> np.ndarray:
    return resize(heat, TARGET_SIDE, TARGET_SIDE)
