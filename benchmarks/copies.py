"""Measure how many copies the leak check finds, and list the pairs that it finds in a folder.

python benchmarks/copies.py data/knee data/pneumonia data/brain/images data/polyps/images
"""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from focus_plugin.images import find_images, hamming
from focus_plugin.images.copies import CERTAIN_COPY, POSSIBLE_COPY, similar_pairs
from focus_plugin.images.digests import find_copies, identify

# The factor of the resizing, its method, and the JPEG quality (None for PNG).
CHANGES = {
    'JPEG 75': (1, cv2.INTER_AREA, 75),
    'JPEG 40': (1, cv2.INTER_AREA, 40),
    'x 1.7 cubic, JPEG 85': (1.7, cv2.INTER_CUBIC, 85),
    'x 0.75 linear': (0.75, cv2.INTER_LINEAR, None),
    'x 0.5 area, JPEG 80': (0.5, cv2.INTER_AREA, 80),
    'x 0.43 linear, JPEG 80': (0.43, cv2.INTER_LINEAR, 80),
    'x 0.6 nearest': (0.6, cv2.INTER_NEAREST, None),
}


def write_copy(file: Path, out: Path, factor: float, method: int, quality: int | None) -> Path:
    image = cv2.imread(str(file), cv2.IMREAD_ANYCOLOR)
    size = [round(side * factor) for side in image.shape[1::-1]]
    out = out.with_suffix('.jpg' if quality else '.png')
    settings = [cv2.IMWRITE_JPEG_QUALITY, quality] if quality else []
    cv2.imwrite(str(out), cv2.resize(image, size, interpolation=method), settings)
    return out


def lost_by_hashing(queries: list[bytes], known: list[bytes]) -> str:
    """These sets are small enough to compare all pairs, so the search for large ones is forced."""
    every = set(similar_pairs(queries, known, POSSIBLE_COPY))
    plan = 24, hamming.tables_needed(24, POSSIBLE_COPY / 512)
    with patch.object(hamming, '_hashing_plan', return_value=plan):
        lost = every - set(similar_pairs(queries, known, POSSIBLE_COPY))
    return f'hashing loses {len(lost)} of {len(every)} similar pairs'


def measure_growth() -> None:
    """Random fingerprints, which are less alike than those of one kind of scan."""
    for count in (20_000, 200_000):
        strings = np.random.default_rng(0).integers(0, 256, (count, 64), np.uint8)
        start = time.process_time()
        hamming.nearest(strings, None, POSSIBLE_COPY, 3)
        print(f'{count} random fingerprints: {time.process_time() - start:.1f} CPU s')


def measure(root: Path, count: int) -> None:
    paths = find_images(root)
    files = [root / path for path in paths]
    start = time.perf_counter()
    pairs = find_copies(files)
    exact = sum(is_exact for _, _, is_exact in pairs)
    print(f'{root}: {len(files)} images, {exact} exact copies, {time.perf_counter() - start:.0f} s')
    for index, other, is_exact in pairs:
        if not is_exact:
            print(f'  near: {paths[index]} = {paths[other]}')
    stored = [identity.fingerprint for identity in identify(files)]
    close = {index for index, _, _ in similar_pairs(stored, None, CERTAIN_COPY)}
    print(f'  by fingerprint alone, {len(close - {pair[0] for pair in pairs})} more')

    chosen = np.random.default_rng(1).choice(len(files), min(count, len(files)), replace=False)
    for name, change in CHANGES.items():
        with tempfile.TemporaryDirectory() as folder:
            copies = [write_copy(files[i], Path(folder, str(i)), *change) for i in chosen]
            found = {index for index, _, _ in find_copies(copies, files)}
            own = [identity.fingerprint for identity in identify(copies)]
        alone = {index for index, _, _ in similar_pairs(own, stored, CERTAIN_COPY)}
        print(f'  {name}: {len(found)} of {len(chosen)}, by fingerprint alone {len(alone)}')
        print(f'    {lost_by_hashing(own, stored)}')


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('roots', nargs='+', type=Path)
    parser.add_argument('--count', type=int, default=200, help='copies of each kind')
    args = parser.parse_args()
    for root in args.roots:
        measure(root, args.count)
    measure_growth()
