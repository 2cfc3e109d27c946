"""Loading an image and its gaze map."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmpretrain.registry import TRANSFORMS

from ..errors import FocusError
from ..gaze.controls import CONTROLS, Controls
from ..gaze.maps import (
    aspect_problem,
    covers,
    map_name,
    map_path,
    missing_map_fix,
    no_maps_fix,
    read_map,
    require_guidance,
)
from ..images import DEFAULT_SCALING, cache, display_size, find_images, read_image, resize
from ..images.checks import Problem
from ..images.finding import files_under
from ..images.intensities import SCALINGS
from ..ops.placement import require
from ..parallel import overlapped
from .alignment import leaves, set_gaze
from .base import Transform

_MAP_CACHE_VERSION = 1  # raise it when `read_map` reads a file differently
_CACHED_PEAK = np.float32(2**16 - 1)


class _Loader(Transform):
    """Reads one array for a sample, which `read_ahead` may have done already."""

    _ahead: tuple[str, np.ndarray] | None = None

    def read(self, sample: dict) -> np.ndarray:
        raise NotImplementedError

    def _take(self, sample: dict) -> np.ndarray:
        ahead, self._ahead = self._ahead, None
        return ahead[1] if ahead and ahead[0] == sample.get('img_path') else self.read(sample)


@TRANSFORMS.register_module()
class LoadMedicalImage(_Loader):
    """Load a PNG, JPEG, TIFF, BMP or DICOM file. Use it in place of `LoadImageFromFile`.

    Required keys: img_path. Added keys: img, img_shape, ori_shape, max_side.

    Args:
        channels: 3 for BGR, 1 for grey. `FocusRunner` replaces 'auto' with 1 if the data has no
            colour; elsewhere 'auto' means 3.
        to_float32: Give 0-255 floats that keep every intensity of the file, instead of uint8.
        max_side: Shrink an original with a longer side to this, once, into the cache on disk.
            A data set then caches its small images and its maps too. With None, nothing is cached.
        scaling: How stored values become 0-255. 'robust' leaves hot pixels and burnt-in markers
            out of the range, and shows DICOM files as a viewer does. 'legacy' is for checkpoints
            that were trained before this argument existed, which select it themselves.

    Example:
        >>> pipeline = [dict(type='LoadMedicalImage', channels=1, max_side=448)]
    """

    def __init__(
        self,
        channels: int | str = 3,
        to_float32: bool = False,
        max_side: int | None = None,
        scaling: str = DEFAULT_SCALING,
    ) -> None:
        require(channels in (1, 3, 'auto'), f"`channels` is 1, 3 or 'auto', not {channels!r}.")
        require(max_side is None or max_side > 0, '`max_side` is a length in pixels, or None.')
        require(scaling in SCALINGS, f'`scaling` is one of {SCALINGS}, not {scaling!r}.')
        self.channels, self.to_float32 = 1 if channels == 1 else 3, to_float32
        self.max_side, self.scaling = max_side, scaling

    def read(self, sample: dict) -> np.ndarray:
        settings = self.channels, self.to_float32, self.max_side, self.scaling
        # A data set numbers its samples, and reads them again in every epoch.
        return read_image(sample['img_path'], *settings, often='sample_idx' in sample)

    def transform(self, results: dict) -> dict:
        image = self._take(results)
        results['img'], results['max_side'] = image, self.max_side
        results['img_shape'] = results['ori_shape'] = image.shape[:2]
        return results


@TRANSFORMS.register_module()
class LoadGazeMap(_Loader):
    """Load the image's map, at the image's size. It goes right after the image loader.

    Required keys: img, img_path. Added keys: gaze_map (float32, 0-1).

    Args:
        gaze_root: A map folder, or one map for every image.
        img_root: The folder that the map folder mirrors. `MedicalImageDataset` supplies it.
        control: Replace the gaze, to test whether it matters: 'centre' (a centred blob), 'mean'
            (the mean of the training maps) or 'shuffled' (another training image's map).
        allow_missing: Give an image that has no map an all-zero one, which means no guidance,
            also under a control. By default such an image is an error.

    Example:
        >>> pipeline = [
        ...     dict(type='LoadMedicalImage'),
        ...     dict(type='LoadGazeMap', gaze_root='data/maps', allow_missing=True),
        ... ]
    """

    keeps_gaze_aligned = True
    loads_gaze = True

    def __init__(
        self,
        gaze_root: str | None,
        img_root: str | None = None,
        control: str | None = None,
        allow_missing: bool = False,
    ) -> None:
        require(control in (None, *CONTROLS), f'`control` is one of {CONTROLS}, not {control!r}.')
        self.gaze_root = Path(gaze_root).expanduser() if gaze_root else None
        self.img_root = img_root and os.path.expanduser(img_root)
        self.control, self.allow_missing = control, allow_missing
        self.training_samples: list[dict] | None = None  # see `set_training_samples`
        self._sized: np.ndarray | None = None
        self._folders: dict[str, bool] = {}

    @cached_property
    def root(self) -> Path:
        if self.gaze_root is None or not self.gaze_root.exists():
            where = f'at {self.gaze_root}' if self.gaze_root else 'named'
            raise _NoMaps(f'There are no gaze maps {where}.')
        return self.gaze_root

    @cached_property
    def _controls(self) -> Controls:
        if self.training_samples is not None:
            return Controls(map(self.map_file, self.training_samples))
        for folder in (self.root / 'train', self.root):
            if folder.name == 'train' and folder.is_dir():
                return Controls(folder / name for name in find_images(folder))
        raise FocusError(
            f'The {self.control!r} control may use training maps only, and cannot tell which of '
            f"{self.root} those are. Use MedicalImageDataset, or `runner_type = 'FocusRunner'`."
        )

    @cached_property
    def shared_map(self) -> np.ndarray | None:
        """The map that serves every image, if there is one."""
        if self.control == 'centre':
            return Controls.centre()
        if self.root.is_file():
            return read_map(self.root)
        return self._controls.mean() if self.control == 'mean' else None

    @cached_property
    def _may_lack_maps(self) -> bool:
        return self.allow_missing and self.gaze_root is not None and self.gaze_root.is_dir()

    def _mirrored(self, sample: dict) -> tuple[str, str]:
        """The folder that the maps mirror (the data root or one split), and the path within it."""
        img_root = self.img_root or sample.get('img_root')
        if not img_root:
            raise FocusError(
                f'LoadGazeMap needs `img_root`: the folder of images that {self.root} mirrors.'
            )
        path = os.fspath(sample['img_path'])
        inside = path.removeprefix(f'{img_root}{os.sep}')
        if inside == path or inside.startswith(('.', os.sep)) or os.path.normpath(inside) != inside:
            inside = os.path.relpath(path, img_root)  # which is slow
        first, _, rest = inside.replace(os.sep, '/').partition('/')
        if first == os.pardir:
            raise FocusError(
                f'{sample["img_path"]} is not under `img_root` ({img_root}). Set it to the folder '
                f'that {self.root} mirrors.'
            )
        if first == sample.get('split_folder') and not self._has_folder(first):
            return os.path.join(img_root, first), rest
        return img_root, inside.replace(os.sep, '/')

    def _has_folder(self, name: str) -> bool:
        if name not in self._folders:
            self._folders[name] = (self.root / name).is_dir()
        return self._folders[name]

    def map_file(self, sample: dict) -> Path:
        """Where the sample's own map is, or would be."""
        return map_path(self.root, self._mirrored(sample)[1])

    def own_files(self, samples: Sequence[dict]) -> list[str]:
        """Each sample's `map_file` as text, or nothing if no sample has a map of its own."""
        if self.control == 'centre' or self.root.is_file():
            return []
        return files_under(self.root, (map_name(self._mirrored(each)[1]) for each in samples))

    def _missing(self, sample: dict) -> str:
        fix = missing_map_fix(self._mirrored(sample)[0], self.root)
        return f'{sample["img_path"]} has no map at {self.map_file(sample)}. {fix}'

    def _own_map(self, results: dict) -> np.ndarray:
        file, image, size = self.map_file(results), results['img_path'], results['img'].shape[:2]
        if self.control == 'shuffled':
            os.stat(file)
            file, image = self._controls.other_than(file), None
        if not results.get('max_side'):
            return read_map(file, image, size)

        def shrunk() -> np.ndarray:
            gaze = resize(read_map(file, image, size), *size)
            return np.rint(gaze * _CACHED_PEAK).astype(np.uint16)

        key = ('map', _MAP_CACHE_VERSION, cache.file_key(file), size, image is None)
        return cache.cached(key, shrunk) / _CACHED_PEAK

    def _map_for(self, results: dict) -> np.ndarray:
        size = results['img'].shape[:2]
        if self._may_lack_maps and not self.map_file(results).is_file():
            return np.zeros(size, np.float32)
        if self.shared_map is None:
            try:
                return self._own_map(results)
            except (FileNotFoundError, NotADirectoryError):
                raise FocusError(self._missing(results)) from None
        if (sized := self._sized) is None or sized.shape != size:
            sized = self._sized = resize(self.shared_map, *size)
        sized.flags.writeable = False  # samples share it, and transforms may remember it
        return sized

    def read(self, sample: dict) -> np.ndarray:
        try:
            return self._map_for(sample)
        except _NoMaps as error:
            raise FocusError(f'{error} {no_maps_fix(sample.get("img_path", ""))}') from None

    def transform(self, results: dict) -> dict:
        if not isinstance(results.get('img'), np.ndarray):
            raise FocusError('LoadGazeMap needs `img`. Put it right after the image loader.')
        set_gaze(results, self._take(results))
        return results

    def problem(self, sample: dict) -> Problem | None:
        """What is wrong with one sample's own map. `folder_problems` reports all else."""
        try:
            if self.control == 'centre' or self.root.is_file():
                return None
            file = self.map_file(sample)
        except FocusError:
            return None
        if not file.is_file():
            needed = not self.allow_missing and self.control != 'mean'
            return (self._missing(sample), 'no map') if needed else None
        try:
            size, image = read_map(file).shape, sample['img_path']
            if not covers(size, image):
                return aspect_problem(file, size, image, display_size(image)), 'aspect'
        except FocusError as error:
            return str(error), 'unreadable map'
        return None

    def folder_problems(self, samples: Sequence[dict], training: bool = True) -> list[Problem]:
        """What is wrong with the maps of a data set as a whole."""
        if self.control == 'centre' or not samples:
            return []
        try:
            if self.root.is_file():
                require_guidance([self.root])
                return self._template_problems(samples)
            files = self.own_files(samples)
            if training and not any(map(os.path.isfile, files)):
                raise _NoMaps(f'{self.root} has no map of any training image, such as {files[0]}.')
            if training:
                require_guidance(files)
            if self.control:
                self._controls.other_than(Path(files[0]))
        except _NoMaps as error:
            return [(f'{error} {no_maps_fix(samples[0]["img_path"])}', 'no map')]
        except FocusError as error:
            return [(str(error), 'unreadable map')]
        owners: dict[str, str] = {}
        return [
            (f'{owner} and {sample["img_path"]} share the map {file}. Rename one.', 'shared map')
            for file, sample in zip(files, samples, strict=True)
            if (owner := owners.setdefault(file, sample['img_path'])) != sample['img_path']
        ]

    def _template_problems(self, samples: Sequence[dict]) -> list[Problem]:
        """One map stretches over images of mixed shapes, but must be made for some of them."""
        shape = read_map(self.root).shape
        images = [sample['img_path'] for sample in samples[:: len(samples) // 50 + 1]]
        if self.control or any(covers(shape, image) for image in images):
            return []
        height, width = size = display_size(images[0])
        message = aspect_problem(self.root, shape, images[0], size)
        return [(f'{message} For a template, add `--size {width}x{height}`.', 'aspect')]


class _NoMaps(FocusError):
    """Lacks its fix, which depends on the images."""


def read_ahead(dataset: Any, indices: Sequence[int]) -> Iterator[int]:
    """Yield each index once the loaders that begin the pipeline hold that sample's arrays.

    On a slow file system, they then wait for many files at once. No random number is used.
    """
    transforms = iter(getattr(dataset.pipeline, 'transforms', ()))
    first, second = next(transforms, None), next(transforms, None)
    if type(first) is not LoadMedicalImage:
        yield from indices
        return

    def read(index: int) -> list[tuple[_Loader, tuple[str, np.ndarray]]]:
        sample = dataset.get_data_info(index)
        path, image = sample['img_path'], first.read(sample)
        if type(second) is not LoadGazeMap:
            return [(first, (path, image))]
        gaze = second.read({**sample, 'img': image, 'max_side': first.max_side})
        return [(first, (path, image)), (second, (path, gaze))]

    for index, arrays in zip(indices, overlapped(read, indices), strict=True):
        for loader, ahead in arrays:
            loader._ahead = ahead
        yield index


def set_training_samples(
    pipeline: Any, samples: Iterable[dict] | Callable[[], Iterable[dict]]
) -> None:
    """Tell each `LoadGazeMap` in a built pipeline which images' maps its control may use.

    Args:
        pipeline: A transform, a container of transforms or a list.
        samples: The training split's samples, or a function that is called if they are needed.
    """
    for loader in leaves(pipeline):
        needed = isinstance(loader, LoadGazeMap) and loader.control in ('mean', 'shuffled')
        if needed and loader.training_samples is None:
            loader.training_samples = list(samples() if callable(samples) else samples)
