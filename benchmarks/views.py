"""View pairs a second on one core, from decoded images: `python benchmarks/views.py DATA_ROOT`."""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

from focus_plugin.gaze.maps import read_map, write_map
from focus_plugin.gaze.template import render_template
from focus_plugin.images import find_images, read_image, resize
from focus_plugin.transforms.alignment import set_gaze

Arm = Callable[[np.ndarray], object]
BUILT_IN_BYOL = '_base_ = ["mmpretrain::_base_/datasets/imagenet_bs32_byol.py"]'
ROTATE = dict(
    type='Rotate', magnitude_range=(0, 30), magnitude_std='inf', prob=1, interpolation='bilinear'
)
FLIP = dict(type='RandomFlip', prob=0.5)
JITTER = dict(type='ColorJitter', brightness=0.4, contrast=0.4)
BUILT_IN_CROP = dict(type='RandomResizedCrop', scale=224, crop_ratio_range=(0.25, 1.0))
BUILT_IN_CUTOUT = dict(type='Cutout', shape=72, pad_val=0, prob=1.0)
CUTOUT_AND_MASK = [dict(type='FocusCutout'), dict(type='FocusMask')]


def pipeline(*transforms: dict, gaze: np.ndarray | None = None) -> Arm:
    """A writable map is prepared again for each image, as a folder of maps would be."""
    compose = Compose(list(transforms))

    def run(image: np.ndarray) -> object:
        sample = dict(img=image)
        if gaze is not None:
            set_gaze(sample, gaze)
        return compose(sample)

    return run


def pairs(*views: list[dict]) -> dict:
    return dict(type='MultiView', num_views=[2 // len(views)] * len(views), transforms=list(views))


def albumentations(gaze: np.ndarray) -> Arm:
    """The same transforms in one warp, placed at random, carrying the map, with no gaze mask."""
    transforms = A.Compose(
        [
            A.RandomBrightnessContrast(0.4, 0.4, p=1),
            A.HorizontalFlip(),
            A.Affine(
                scale=(1, 2), keep_ratio=True, rotate=(-30, 30), translate_percent=(-0.1, 0.1), p=1
            ),
            A.CoarseDropout((1, 1), (32, 112), (32, 112), p=1),
        ]
    )
    return lambda image: [transforms(image=image, mask=gaze) for _ in range(2)]


def arms(gaze: np.ndarray) -> dict[str, tuple[str, Arm]]:
    """Each arm with the kind of image that it gets."""
    template = gaze.copy()
    template.flags.writeable = False
    byol = Config.fromstring(BUILT_IN_BYOL, '.py')
    tails = [byol.view_pipeline1[1:], byol.view_pipeline2[1:]]
    cut_byol = [[BUILT_IN_CROP, *tail, BUILT_IN_CUTOUT] for tail in tails]
    focus_byol = [[dict(type='FocusCrop'), *tail, *CUTOUT_AND_MASK] for tail in tails]
    lean = [FLIP, ROTATE, BUILT_IN_CROP, JITTER, BUILT_IN_CUTOUT]
    focus_lean = [FLIP, ROTATE, dict(type='FocusCrop'), JITTER, *CUTOUT_AND_MASK]
    fused, unmasked = dict(type='FocusViews'), dict(type='FocusViews', mask=None)
    found = {
        'built-in BYOL views': ('grey in BGR', pipeline(byol.train_pipeline[1])),
        'built-in BYOL transforms, crop and cutout': ('grey in BGR', pipeline(pairs(*cut_byol))),
        'built-in BYOL transforms, three Focus transforms': (
            'grey in BGR',
            pipeline(pairs(*focus_byol), gaze=gaze),
        ),
        "built-in transforms, the paper's recipe without gaze": (
            'grey in BGR',
            pipeline(pairs(lean)),
        ),
        "built-in transforms, the paper's recipe, three Focus transforms": (
            'grey in BGR',
            pipeline(pairs(focus_lean), gaze=gaze),
        ),
    }
    for name in ('colour', 'grey in BGR', 'grey'):
        found[f'albumentations, {name}'] = name, albumentations(gaze)
        found[f'FocusViews without the mask, {name}'] = name, pipeline(unmasked, gaze=gaze)
        found[f'FocusViews, a map each, {name}'] = name, pipeline(fused, gaze=gaze)
        found[f'FocusViews, one template, {name}'] = name, pipeline(fused, gaze=template)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data_root', type=Path)
    parser.add_argument('--images', type=int, default=150)
    parser.add_argument('--rounds', type=int, default=9)
    args = parser.parse_args()
    warnings.simplefilter('ignore')
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    init_default_scope('mmpretrain')

    files = find_images(args.data_root)
    files = files[:: len(files) // args.images][: args.images]
    grey = [resize(read_image(args.data_root / file, 1), 224, 224) for file in files]
    images = {
        'grey': grey,
        'grey in BGR': [image.repeat(3, axis=2) for image in grey],
        'colour': [cv2.applyColorMap(image, cv2.COLORMAP_PINK) for image in grey],
    }
    with tempfile.TemporaryDirectory() as folder:  # through a file, for a real map's 256 values
        write_map(Path(folder, 'map.png'), render_template('knee'))
        timed = arms(read_map(Path(folder, 'map.png')))
    rates: dict[str, list[float]] = {name: [] for name in timed}
    for _ in range(args.rounds):
        for name, (kind, arm) in timed.items():
            start = time.process_time()
            for image in images[kind]:
                arm(image)
            rates[name].append(len(files) / (time.process_time() - start))
    built_in = statistics.median(rates['built-in BYOL views'])
    for name, each in rates.items():
        median = statistics.median(each)
        print(
            f'{name:66} {median:6.0f} ({min(each):.0f}-{max(each):.0f}) {median / built_in:5.1f}x'
        )


if __name__ == '__main__':
    main()
