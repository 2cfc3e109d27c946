"""A constructed test of guidance: each image off-centre on a larger canvas, its map moved along.

The rest of the canvas is a mosaic of patches from the top and bottom quarters of training images,
drawn without regard to any label. On knees that is bone shaft and soft tissue, with no joint.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.destination import replacing
from ..gaze.maps import NO_GAZE_FIX, map_path, map_paths, read_map, same_aspect, write_map
from ..images import content_digest, find_images, read_image, resize, write_png
from ..parallel import parallel_map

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
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FocusError(f'{out} exists already. Choose a new folder.')
    images = find_images(data_root)
    training = [image for image in images if image.startswith('train/')]
    if not training:
        raise FocusError(f'{data_root} has no images in train/. Name the folder that holds it.')
    maps = map_paths(gaze_root, images)
    if not gaze_root.is_file() and (missing := [path for path in maps if not path.is_file()]):
        raise FocusError(f'These maps are missing: {format_list(missing)}. {NO_GAZE_FIX}')
    donors = np.random.default_rng(seed).permutation(training)[:_DONORS]
    strips = np.concatenate([_end_strips(data_root / donor) for donor in donors])
    # One brightness for all, or the mosaic would be a chequerboard.
    strips = np.clip(strips - strips.mean(axis=(1, 2), keepdims=True) + strips.mean(), 0, 255)
    strips = np.rint(strips).astype(np.uint8)
    template = read_map(gaze_root) if gaze_root.is_file() else None
    with replacing(out) as draft:
        side = round(size / canvas)
        placer = _Placer(data_root, gaze_root, template, strips, draft, size, side, seed)
        parallel_map(placer, images, 'Placing images')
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
    gaze_root: Path
    template: np.ndarray | None
    strips: np.ndarray
    out: Path
    size: int
    image_side: int
    seed: int

    def __call__(self, name: str) -> None:
        path = self.data_root / name
        image = read_image(path, channels=1)[..., 0]
        heat = self.template
        if heat is None:
            heat = read_map(map_path(self.gaze_root, name))
            if not same_aspect(heat.shape, image.shape):
                raise FocusError(
                    f'{map_path(self.gaze_root, name)} has not the aspect ratio of {path}. '
                    'Make the map cover the whole image.'
                )
        height, width = (max(1, round(n * self.image_side / max(image.shape))) for n in image.shape)
        # Seeded by content, so that the leak check still finds an image that is in two splits.
        rng = np.random.default_rng([self.seed, int(content_digest(path), 16)])
        top, left = rng.integers([self.size - height + 1, self.size - width + 1])
        place = np.s_[top : top + height, left : left + width]

        picture = self._mosaic(rng)
        opacity = _fading_window(height, width, _FEATHER * self.image_side)
        picture[place] += opacity * (resize(image, height, width) - picture[place])
        write_png(map_path(self.out / 'images', name), np.rint(picture).astype(np.uint8))
        moved = np.zeros_like(picture)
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
