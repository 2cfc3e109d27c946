"""Loading an image and its gaze map."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..gaze.controls import CONTROLS, Controls
from ..gaze.maps import NO_GAZE_FIX, map_path, read_map, same_aspect
from ..images import read_image, resize
from ..ops.placement import require
from .alignment import set_gaze
from .base import Step


@TRANSFORMS.register_module()
class LoadMedicalImage(Step):
    """Load a PNG, JPEG, TIFF, BMP or DICOM file. Stands in for `LoadImageFromFile`.

    Required keys: img_path. Added keys: img, img_shape, ori_shape.

    Args:
        channels: 3 for BGR, 1 for grey.
        to_float32: Give 0-255 floats that keep every grey level, instead of uint8.
        max_side: Shrink an original with a longer side to this, once, into a cache.
    """

    def __init__(
        self, channels: int = 3, to_float32: bool = False, max_side: int | None = None
    ) -> None:
        require(channels in (1, 3), f'LoadMedicalImage gives 1 or 3 `channels`, not {channels}.')
        require(max_side is None or max_side > 0, '`max_side` is a length in pixels, or None.')
        self.channels, self.to_float32, self.max_side = channels, to_float32, max_side

    def transform(self, results: dict) -> dict:
        image = read_image(results['img_path'], self.channels, self.to_float32, self.max_side)
        results['img'] = image
        results['img_shape'] = results['ori_shape'] = image.shape[:2]
        return results


def aspect_problem(map_file: object, map_size: tuple, image: object, size: tuple) -> str:
    return (
        f'The map {map_file} is {map_size[1]} x {map_size[0]}, which is not the aspect ratio of '
        f'{image} ({size[1]} x {size[0]}). A map must cover its whole image, and nothing else.'
    )


@TRANSFORMS.register_module()
class LoadGazeMap(Step):
    """Load the image's map, at the image's size. It goes right after the image loader.

    Required keys: img, img_path. Added keys: gaze_map (float32, 0-1).

    Args:
        gaze_root: A map folder, or one map for every image.
        img_root: The folder that the map folder mirrors. `MedicalImageDataset` supplies it.
        control: Replace the gaze, to test whether it matters: 'centre' (a centred blob), 'mean'
            (the folder's mean map) or 'shuffled' (another image's map).
    """

    keeps_gaze_aligned = True
    loads_gaze = True

    def __init__(
        self, gaze_root: str | None, img_root: str | None = None, control: str | None = None
    ) -> None:
        require(control in (None, *CONTROLS), f'`control` is one of {CONTROLS}, not {control!r}.')
        self.gaze_root = Path(gaze_root).expanduser() if gaze_root else None
        self.img_root = img_root and os.path.expanduser(img_root)
        self.control = control
        self._sized: np.ndarray | None = None

    @cached_property
    def root(self) -> Path:
        if self.gaze_root is None or not self.gaze_root.exists():
            where = f'at {self.gaze_root}' if self.gaze_root else 'named'
            raise FocusError(f'There are no gaze maps {where}. {NO_GAZE_FIX}')
        return self.gaze_root

    @cached_property
    def _controls(self) -> Controls:
        return Controls(self.root)

    @cached_property
    def shared_map(self) -> np.ndarray | None:
        """The map that serves every image, if there is one."""
        if self.control == 'centre':
            return Controls.centre()
        if self.root.is_file():
            return read_map(self.root)
        return self._controls.mean() if self.control == 'mean' else None

    def map_file(self, sample: dict) -> Path:
        """The sample's own map in the folder, which may mirror the data root or one split."""
        img_root = self.img_root or sample.get('img_root')
        if not img_root:
            raise FocusError(
                f'LoadGazeMap needs `img_root`: the folder of images that {self.root} mirrors.'
            )
        relative = Path(os.path.relpath(sample['img_path'], img_root))
        if relative.parts[0] == os.pardir:
            raise FocusError(
                f'{sample["img_path"]} is not under `img_root` ({img_root}). Set it to the folder '
                f'that {self.root} mirrors.'
            )
        split, *rest = relative.parts
        if split == sample.get('split_folder') and not (self.root / split).is_dir():
            relative = Path(*rest)
        return map_path(self.root, relative.as_posix())

    def _own_map(self, results: dict) -> np.ndarray:
        file = self.map_file(results)
        if not file.is_file():
            raise FocusError(f'{results["img_path"]} has no map at {file}. {NO_GAZE_FIX}')
        if self.control == 'shuffled':
            return read_map(self._controls.other_than(file))
        gaze, size = read_map(file), results['img'].shape[:2]
        if not same_aspect(gaze.shape, size):
            raise FocusError(aspect_problem(file, gaze.shape, results['img_path'], size))
        return gaze

    def transform(self, results: dict) -> dict:
        image = results.get('img')
        if not isinstance(image, np.ndarray):
            raise FocusError('LoadGazeMap needs `img`. Put it right after the image loader.')
        if self.shared_map is None:
            set_gaze(results, self._own_map(results))
            return results
        if self._sized is None or self._sized.shape != image.shape[:2]:
            self._sized = resize(self.shared_map, *image.shape[:2])
        self._sized.flags.writeable = False  # samples share it, and steps may remember it
        set_gaze(results, self._sized)
        return results
