"""Images that have recorded gaze, for training the predictor."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmpretrain.registry import DATASETS, TRANSFORMS

from ..errors import FocusError
from ..gaze.manifest import recorded_maps
from ..images import resize
from ..ops.placement import require
from ..transforms.alignment import GAZE, aligned_gaze
from ..transforms.base import Transform
from .assignment import linked_groups
from .medical_images import MedicalImageDataset
from .split import Split


@DATASETS.register_module()
class GazeMapDataset(MedicalImageDataset):
    """The images of a split that have a recorded map. Labels are not needed.

    Where no image of `val` has a map, a part of `train` is held out in its place, by patient
    if they are known. Gaze on `test` images is never trained on.

    Args:
        data_root: The folder that holds `train/`, or just images.
        gaze_root: The map folder, which mirrors the data root or its `train/`.
        split: 'train', 'val' or 'test'.
        held_out: The fraction of `train` to hold out.
        **kwargs: As for `MedicalImageDataset`, such as `fold` and `patient_pattern`.

    Example:
        >>> dataset = GazeMapDataset('data/knee', 'gaze/recorded', split='val')
    """

    def __init__(
        self,
        data_root: str,
        gaze_root: str,
        split: str = 'train',
        held_out: float = 0.1,
        **kwargs: Any,
    ) -> None:
        require(0 < held_out < 1, f'`held_out` is a fraction between 0 and 1, not {held_out}.')
        require(
            bool(gaze_root) and os.path.isdir(os.path.expanduser(gaze_root)),
            f'There is no map folder at {gaze_root}. The predictor learns from recorded gaze: '
            'run `focus gaze import`, and pass the folder that it writes as `--gaze-root`.',
        )
        self.gaze_root, self.held_out = Path(gaze_root).expanduser(), held_out
        super().__init__(data_root, split, with_label=False, **kwargs)

    def find_split(self, name: str) -> Split:
        if name == 'test':
            return self._with_maps('test')
        training = self._with_maps('train')
        try:
            validation = self._with_maps('val')
        except FocusError:  # there is no such split, or no gaze on it
            training, validation = self._hold_out(training)
        return training if name == 'train' else validation

    def _with_maps(self, name: str) -> Split:
        images = super().find_split(name)
        # Maps that mirror `train/` say nothing about an image of the same name in `val/`.
        folder = self.index.split('train', self.fold, with_label=False).folders[0]
        prefix = '' if (self.gaze_root / folder).is_dir() else f'{folder}/'
        names = [path.removeprefix(prefix) for path in images.paths]
        found = recorded_maps(self.gaze_root, names, images.root / images.folders[0])
        return images.select(index for index, name in enumerate(names) if name in found)

    def _hold_out(self, images: Split) -> tuple[Split, Split]:
        groups = linked_groups(images)
        # By a hash, so that every rank and machine agrees and no class folder is favoured.
        order = sorted({*groups}, key=lambda name: hashlib.sha1(os.fsencode(name)).digest())
        require(
            len(order) > 1,
            f'{self.gaze_root} has gaze on one image or patient, which cannot both train and '
            'validate. Import gaze on more.',
        )
        held = set(order[: min(max(1, round(self.held_out * len(order))), len(order) - 1)])
        is_held = np.array([group in held for group in groups])
        return images.select(np.flatnonzero(~is_held)), images.select(np.flatnonzero(is_held))


@TRANSFORMS.register_module()
class PackGazeInputs(Transform):
    """Stretch the image and its map to the predictor's input, as tensors. It comes last.

    Required keys: img; gaze_map for training. Returns `inputs` and, with a map, `data_samples`.

    Args:
        size: A side in pixels, or (height, width).

    Example:
        >>> inputs = PackGazeInputs(size=224)(dict(img=image, gaze_map=gaze_map))['inputs']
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
