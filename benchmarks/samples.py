"""Whole samples a second in one worker, from files, after the first epoch.

    python benchmarks/samples.py IMAGES MAPS

The images and their maps are saved again at several sizes. Ours is the data set of `byol_focus`,
a batch at a time. albumentations decodes each file and makes two random views as tensors. It does
less: it neither places them by the map nor masks, and it leaves hue and saturation alone.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import albumentations as A
import cv2
import numpy as np
import pydicom
import torch
from albumentations.pytorch import ToTensorV2
from mmengine.registry import init_default_scope
from mmpretrain.registry import DATASETS
from slow_files import slow_files
from torch.utils.data import DataLoader

from focus_plugin.apis.train import load_config
from focus_plugin.gaze.maps import map_path, read_map, write_map
from focus_plugin.images import find_images, read_image, resize

# The suffix, the height and width, how many images, and which folders take 5 ms for each access.
CASES = {
    'JPEG, 620 x 530': ('.jpg', (530, 620), 128, ()),
    'JPEG, 256 x 256': ('.jpg', (256, 256), 128, ()),
    'JPEG, 1920 x 1080': ('.jpg', (1080, 1920), 64, ()),
    'grey DICOM, 3000 x 3000': ('.dcm', (3000, 3000), 16, ()),
    'JPEG, 620 x 530, slow data': ('.jpg', (530, 620), 64, ('images', 'maps')),
    'JPEG, 620 x 530, slow data and cache': ('.jpg', (530, 620), 64, ('images', 'maps', 'cache')),
}
MAP_SIDE, BATCH = 512, 64


def lay_out(args: argparse.Namespace, root: Path, suffix: str, size: tuple, count: int) -> None:
    names = [name for name in find_images(args.images) if map_path(args.maps, name).exists()]
    (root / 'images/train').mkdir(parents=True)
    map_size = [round(side * min(1, MAP_SIDE / max(size))) for side in size]
    for index, name in enumerate(names[:count]):
        pixels = read_image(args.images / name, 1 if suffix == '.dcm' else 3)
        pixels = cv2.resize(pixels, size[::-1], interpolation=cv2.INTER_CUBIC)
        file = root / f'images/train/{index}{suffix}'
        if suffix == '.dcm':
            dicom = pydicom.Dataset()
            dicom.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
            dicom.set_pixel_data(pixels.astype(np.uint16) * 16, 'MONOCHROME2', 12)
            dicom.save_as(file, enforce_file_format=True)
        else:
            cv2.imwrite(file, pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])
        heat = resize(read_map(map_path(args.maps, name)), *map_size)
        write_map(root / f'maps/train/{index}.png', heat)


def albumentations(root: Path, with_map: bool) -> Callable[[], object]:
    transforms = A.Compose(
        [
            A.RandomResizedCrop((224, 224), scale=(0.25, 1)),
            A.HorizontalFlip(),
            A.Rotate(30, p=1),
            A.RandomBrightnessContrast(0.4, 0.4, p=1),
            A.CoarseDropout((1, 1), (32, 112), (32, 112), p=1),
            ToTensorV2(),
        ]
    )
    files = sorted(root.glob('images/train/*'))

    def decode(file: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
        if file.suffix == '.dcm':
            return cv2.convertScaleAbs(pydicom.dcmread(file).pixel_array, alpha=1 / 16)
        return cv2.imdecode(np.frombuffer(file.read_bytes(), np.uint8), flags)

    def sample(file: Path) -> object:
        data = dict(image=decode(file))
        if with_map:
            heat = decode(root / f'maps/train/{file.stem}.png', cv2.IMREAD_GRAYSCALE)
            data['mask'] = cv2.resize(heat, data['image'].shape[1::-1])
        return [transforms(**data) for _ in range(2)]

    return lambda: [len(batch) for batch in DataLoader(files, BATCH, collate_fn=samples(sample))]


def samples(make: Callable[[Path], object]) -> Callable[[list], list]:
    return lambda files: [make(file) for file in files]


def ours(root: Path, channels: int) -> Callable[[], object]:
    options = {'LoadMedicalImage.channels': channels}
    cfg = load_config('byol_focus', root / 'images', root / 'maps', cfg_options=options)
    loader = DataLoader(DATASETS.build(cfg.train_dataloader.dataset), BATCH, collate_fn=len)
    return lambda: list(loader)


def run_case(args: argparse.Namespace, root: Path, title: str) -> None:
    suffix, size, count, slow = CASES[title]
    os.environ['FOCUS_CACHE_DIR'] = str(root / 'cache')
    lay_out(args, root, suffix, size, count)
    arms = {
        'ours': ours(root, 1 if suffix == '.dcm' else 3),
        'albumentations, no map': albumentations(root, False),
        'albumentations with the map': albumentations(root, True),
    }
    rates: dict[str, list[float]] = {name: [] for name in arms}
    clock = time.perf_counter if slow else time.process_time
    with slow_files([root / name for name in slow]) if slow else nullcontext():
        for _ in range(1 + args.rounds):
            for name, epoch in arms.items():
                start = clock()
                epoch()
                rates[name].append(count / (clock() - start))
    print(title)
    for name, (first, *each) in rates.items():
        ratio = statistics.median(a / b for a, b in zip(rates['ours'][1:], each, strict=True))
        print(
            f'  {name:30}{statistics.median(each):6.0f} ({min(each):.0f}-{max(each):.0f}), '
            f'first epoch {first:.0f}; ours over it {ratio:.2f}x',
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('images', type=Path)
    parser.add_argument('maps', type=Path)
    parser.add_argument('--rounds', type=int, default=7)
    parser.add_argument('--cases', nargs='+', choices=CASES, default=CASES, metavar='TITLE')
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    init_default_scope('mmpretrain')
    for title in args.cases:
        with tempfile.TemporaryDirectory() as folder:
            run_case(args, Path(folder), title)


if __name__ == '__main__':
    main()
