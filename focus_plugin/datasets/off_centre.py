"""A constructed test of guidance: each image off-centre on a larger canvas, its map moved along.

The rest of the canvas is a mosaic of patches from the top and bottom quarters of training images,
sampled without regard to any label. On knees that is bone shaft and soft tissue, with no joint.
"""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.maps import map_path, map_paths, no_maps_fix, read_map, write_map
from ..images import read_image, resize, write_png
from ..images.digests import content_digest
from ..outputs import claim_folder
from ..parallel import parallel_map
from .index import load_index

_DONORS = 256
_PATCH = 64
_PATCH_OVERLAP = 16
_FEATHER = 0.06
_MAP_SIDE = 128
_LARGEST_CANVAS = 4


def write_off_centre(
    data_root: PathLike,
    gaze_root: PathLike,
    out: PathLike,
    canvas: float = 2.0,
    size: int = 448,
    seed: int = 0,
    overwrite: bool = False,
) -> int:
    """Write `out/images` and `out/maps`, which mirror `data_root`. Returns the number of images.

    The canvas is a square of `size` pixels, `canvas` times the image's longer side.
    """
    data_root, gaze_root, out = Path(data_root), Path(gaze_root), Path(out)
    if not 1 < canvas <= _LARGEST_CANVAS or not _PATCH <= size <= 4096:
        raise FocusError(
            f'The canvas must be above 1 and at most {_LARGEST_CANVAS} times the image, and '
            f'{_PATCH} to 4096 pixels, not {canvas} times and {size} pixels.'
        )
    if seed < 0:
        raise FocusError(f'The seed is {seed}. Give 0 or more.')
    index = load_index(data_root)
    images, training = index.split('', with_label=False), index.split('train', with_label=False)
    map_paths(out, images.paths)  # refuses two images that would share a file
    maps = images.map_files(gaze_root)
    if missing := [path for path in maps if not path.is_file()]:
        raise FocusError(
            f'These maps are missing: {format_list(missing)}. {no_maps_fix(data_root)}'
        )
    with (
        claim_folder(out, 'off-centre', overwrite=overwrite) as output,
        output.replacing() as draft,
    ):
        donors = np.random.default_rng(seed).permutation(training.paths)[:_DONORS]
        strips = np.concatenate([_end_strips(data_root / donor) for donor in donors])
        # One brightness for all, or the mosaic would be a chequerboard.
        strips = np.clip(strips - strips.mean(axis=(1, 2), keepdims=True) + strips.mean(), 0, 255)
        strips = np.rint(strips).astype(np.uint8)
        template = read_map(gaze_root) if gaze_root.is_file() else None
        placer = _Placer(data_root, template, strips, draft, size, round(size / canvas), seed)
        parallel_map(placer, list(zip(images.paths, maps, strict=True)), 'Placing images')
        for table in filter(None, (index.table.path if index.table else None, index.splits_file)):
            shutil.copyfile(table, draft / 'images' / table.name)
    return len(images)


def _end_strips(path: Path) -> np.ndarray:
    image = resize(read_image(path, channels=1)[..., 0], 4 * _PATCH, 4 * _PATCH)
    return np.stack([image[:_PATCH], image[-_PATCH:]])


def _fading_window(height: int, width: int, margin: float) -> np.ndarray:
    """One in the middle, falling towards zero within `margin` pixels of the edge."""
    rows, columns = (
        np.minimum(np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5, margin) / margin
        for n in (height, width)
    )
    return np.outer(rows, columns).astype(np.float32)


@dataclass
class _Placer:
    data_root: Path
    template: np.ndarray | None
    strips: np.ndarray
    out: Path
    size: int
    image_side: int
    seed: int

    def __call__(self, job: tuple[str, Path]) -> None:
        name, map_file = job
        path = self.data_root / name
        image = read_image(path, channels=1)[..., 0]
        heat = read_map(map_file, path) if self.template is None else self.template
        height, width = (max(1, round(n * self.image_side / max(image.shape))) for n in image.shape)
        # Seeded by content, so that the leak check still finds an image that is in two splits.
        rng = np.random.default_rng([self.seed, int(content_digest(path), 16)])
        top, left = rng.integers([self.size - height + 1, self.size - width + 1])
        place = np.s_[top : top + height, left : left + width]

        canvas = self._mosaic(rng)
        opacity = _fading_window(height, width, _FEATHER * self.image_side)
        canvas[place] += opacity * (resize(image, height, width) - canvas[place])
        write_png(map_path(self.out / 'images', name), np.rint(canvas).astype(np.uint8))
        moved = np.zeros_like(canvas)
        moved[place] = resize(heat, height, width)
        map_side = min(self.size, _MAP_SIDE)
        write_map(map_path(self.out / 'maps', name), resize(moved, map_side, map_side))

    def _mosaic(self, rng: np.random.Generator) -> np.ndarray:
        """Overlapping patches at the image's own scale, whose windows add up to one."""
        side = round(self.size * 4 * _PATCH / self.image_side)
        starts = range(0, side + _PATCH_OVERLAP, _PATCH - _PATCH_OVERLAP)
        window = _fading_window(_PATCH, _PATCH, _PATCH_OVERLAP)
        mosaic = np.zeros((starts[-1] + _PATCH,) * 2, np.float32)
        for left in starts:
            # Patches in a column share their place in the strip, so they line up like a bone.
            x = rng.integers(3 * _PATCH + 1)
            for top in starts:
                patch = self.strips[rng.integers(len(self.strips)), :, x : x + _PATCH]
                mosaic[top : top + _PATCH, left : left + _PATCH] += window * patch
        inside = slice(_PATCH_OVERLAP, _PATCH_OVERLAP + side)
        return resize(mosaic[inside, inside], self.size, self.size).copy()
