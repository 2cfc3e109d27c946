"""Images that have recorded gaze, for training the predictor."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpretrain.datasets import BaseDataset
from mmpretrain.registry import DATASETS, TRANSFORMS

from ..errors import FocusError
from ..gaze.manifest import recorded_maps
from ..images import resize
from ..ops.placement import require
from ..transforms.alignment import GAZE, aligned_gaze
from ..transforms.base import Step
from .listing import Listing, list_split


@DATASETS.register_module()
class GazeMapDataset(BaseDataset):
    """The images of a split that have a recorded map. Labels are not needed.

    Where no image of `val` has a map, a part of `train` is held out in its place, by patient
    if the label table names them. Gaze on `test` images is never trained on.

    Args:
        data_root: The folder that holds `train/`, or just images.
        gaze_root: The map folder, which mirrors the data root or its `train/`.
        split: 'train', 'val' or 'test'.
        held_out: The share of `train` to hold out.
    """

    def __init__(
        self,
        data_root: str,
        gaze_root: str,
        split: str = 'train',
        held_out: float = 0.1,
        **kwargs: Any,
    ) -> None:
        require(0 < held_out < 1, f'`held_out` is a share between 0 and 1, not {held_out}.')
        require(
            bool(gaze_root) and os.path.isdir(os.path.expanduser(gaze_root)),
            f'There is no map folder at {gaze_root}. The predictor learns from recorded gaze: '
            'run `focus gaze import`, and pass the folder that it writes as `--gaze-root`.',
        )
        self.gaze_root, self.split, self.held_out = Path(gaze_root).expanduser(), split, held_out
        super().__init__(ann_file='', data_root=os.path.expanduser(data_root), **kwargs)

    def load_data_list(self) -> list[dict[str, Any]]:
        if self.split == 'test':
            listing = self._with_maps('test')
        else:
            training, validation = self._with_maps('train'), None
            with suppress(FocusError):  # there is no such split, or no gaze on it
                validation = self._with_maps('val')
            if validation is None:
                training, validation = self._hold_out(training)
            listing = training if self.split == 'train' else validation
        return [
            dict(
                img_path=os.path.join(self.data_root, path),
                img_root=self.data_root,
                split_folder=listing.folder,
            )
            for path in listing.paths
        ]

    def _with_maps(self, split: str) -> Listing:
        listing = list_split(self.data_root, split, with_label=False)
        is_inside = split == 'train' and not (self.gaze_root / listing.folder).is_dir()
        prefix = f'{listing.folder}/' if is_inside else ''
        names = [path.removeprefix(prefix) for path in listing.paths]
        found = recorded_maps(self.gaze_root, names, Path(self.data_root, listing.folder))
        places = [place for place, name in enumerate(names) if name in found]
        patients = [(listing.patients or listing.paths)[place] for place in places]
        return Listing([listing.paths[p] for p in places], patients=patients, folder=listing.folder)

    def _hold_out(self, listing: Listing) -> tuple[Listing, Listing]:
        owners = dict(zip(listing.paths, listing.patients or (), strict=True))
        # By a hash, so that every rank and machine agrees and no class folder is favoured.
        order = sorted(
            {*owners.values()}, key=lambda name: hashlib.sha1(os.fsencode(name)).digest()
        )
        require(
            len(order) > 1,
            f'{self.gaze_root} has gaze on one image or patient, which cannot both train and '
            'validate. Import gaze on more.',
        )
        held = set(order[: min(max(1, round(self.held_out * len(order))), len(order) - 1)])
        return (
            Listing([path for path in owners if owners[path] not in held], folder=listing.folder),
            Listing([path for path in owners if owners[path] in held], folder=listing.folder),
        )


@TRANSFORMS.register_module()
class PackGazeInputs(Step):
    """Stretch the image and its map to the predictor's input, as tensors. It comes last.

    Required keys: img; gaze_map for training. Returns `inputs` and, with a map, `data_samples`.

    Args:
        size: A side in pixels, or (height, width).
    """

    keeps_gaze_aligned = True

    def __init__(self, size: int | tuple[int, int] = 224) -> None:
        self.size = (size, size) if isinstance(size, int) else tuple(size)
        require(len(self.size) == 2 and min(self.size) >= 32, '`size` is 32 pixels or more.')

    def transform(self, results: dict) -> dict:
        image = np.atleast_3d(resize(results['img'], *self.size))
        planes = np.broadcast_to(image.transpose(2, 0, 1), (3, *self.size))
        packed = dict(inputs=torch.from_numpy(planes.copy()))
        if GAZE in results:
            gaze = resize(aligned_gaze(results, 'PackGazeInputs'), *self.size)
            packed['data_samples'] = torch.from_numpy(gaze / (gaze.max() or 1))
        return packed
