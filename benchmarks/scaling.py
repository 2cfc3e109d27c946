"""Each command on an input and on one ten times as large: `python benchmarks/scaling.py`.

The networks are tiny, so that the work around them shows. It prints CPU seconds, start-up and
helper processes included, and the largest process's peak memory. The commands run in order and
share a cache, as a user's do. With `--slow`, each file access takes 5 ms: see slow_files.py.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pydicom

TINY = 'ResNet.depth=18 ResNet.base_channels=8 ResNet.stem_channels=8 train_cfg.max_epochs=1'
PRETRAIN = f'{TINY} model.neck.in_channels=64 model.neck.hid_channels=16 FocusViews.scale=32'
PRETRAIN += ' train_dataloader.batch_size={batch}'
CLASSIFY = f'{TINY} model.head.in_channels=64 RandomResizedCrop.scale=32 Resize.scale=32'
CLASSIFY += ' model.backbone.init_cfg=None model.head.num_classes=2'
UNET = 'model.width=2 PackGazeInputs.size=32 train_cfg.max_epochs=1'
COMMANDS = {
    'gaze import': 'gaze import gaze.csv --images data --out recorded --map-size 64',
    'gaze import (boxes)': 'gaze import boxes.csv --images data --out boxes --map-size 64',
    'gaze record (start)': 'gaze record --images data --reader a --out readings --no-browser',
    'train the predictor': 'train gaze_paper_knee --data-root data --gaze-root recorded '
    f'--work-dir unet --cfg-options {UNET}',
    'gaze predict': 'gaze predict unet/epoch_1.pth --images data --out maps --batch-size 64 '
    '--ignore-score',
    'gaze score': 'gaze score maps --recorded recorded --images data',
    'preview': 'preview simclr_focus_knee --data-root data --gaze-root maps',
    'pre-train an epoch': 'train simclr_focus_knee --data-root data --gaze-root maps '
    f'--work-dir simclr --cfg-options {PRETRAIN}',
    'probe': 'probe simclr/epoch_1.pth --data-root data --out probe --seeds 0',
    'probe --pool gaze': 'probe simclr/epoch_1.pth --data-root data --out pooled --seeds 0 '
    '--pool gaze --gaze-root recorded --fractions 1',
    'gaze fit': 'gaze fit --images data --recorded recorded --out fitted.pth '
    '--backbone simclr/epoch_1.pth',
    # Only a network of a standard width can be exported.
    'a ResNet-18 to export': 'train simclr_focus_knee --data-root data --gaze-root maps '
    '--work-dir wide --cfg-options ResNet.depth=18 model.neck.in_channels=512 FocusViews.scale=32 '
    'train_cfg.max_epochs=1 train_dataloader.dataset.indices=8 train_dataloader.batch_size=8',
    'export': 'export wide/epoch_1.pth --out backbone.safetensors',
    'fine-tune an epoch': 'train finetune_knee --data-root data --work-dir tuned '
    f'--cfg-options {CLASSIFY}',
    'test': f'test finetune_knee tuned/epoch_1.pth --data-root data --cfg-options {CLASSIFY}',
    'predict': 'predict tuned/epoch_1.pth data --out classes.csv',
    'cam (test split)': 'cam tuned/epoch_1.pth --images data/test --out cam',
    'study --dry-run': 'study controls --data-root data --gaze-root maps --out study --dry-run '
    '--cfg-options train_dataloader.batch_size={batch}',
    'study compare --dry-run': 'study compare --data-root data --gaze-root maps --out compare '
    '--dry-run --backbone resnet18 --imagenet simclr/epoch_1.pth',
    'split': 'split data',
}
SERVING = 'The station is at'


def write_dicom(path: Path, pixels: np.ndarray) -> None:
    dicom = pydicom.Dataset()
    dicom.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    dicom.set_pixel_data(pixels.astype(np.uint16) * 16, 'MONOCHROME2', 12)
    dicom.save_as(path, enforce_file_format=True)


def lay_out(root: Path, count: int, side: int) -> None:
    """Smooth noise in two classes, split 8:1:1, with gaze and a box on up to a twentieth."""
    rng, gaze, boxes = np.random.default_rng(0), ['image,x,y,duration_ms'], ['image,x,y,w,h']
    for index in range(count):
        split = ('val', 'test', *['train'] * 8)[index % 10]
        folder = root / 'data' / split / str(index // 10 % 2)
        folder.mkdir(parents=True, exist_ok=True)
        pixels = cv2.resize(rng.integers(0, 256, (8, 8), np.uint8), (side, side))
        if side > 100:
            write_dicom(folder / f'{index}.dcm', pixels)
        else:
            cv2.imwrite(str(folder / f'{index}.png'), pixels)
        if index < max(20, count // 20):
            gaze += [
                f'{index},{x:.0f},{y:.0f},200' for x, y in rng.uniform(0.2, 0.8, (8, 2)) * side
            ]
            boxes.append(f'{index},{index % 9},{side // 4},{side // 2},{side // 2}')
    (root / 'boxes.csv').write_text('\n'.join(boxes))
    (root / 'gaze.csv').write_text('\n'.join(gaze))


def measure(command: str, root: Path, slow: bool) -> str:
    env = {**os.environ, 'FOCUS_CACHE_DIR': str(root / 'cache'), 'OMP_NUM_THREADS': '1'}
    words = [sys.executable, '-m', 'focus_plugin', *command.split()]
    if slow:
        words[1:1] = [str(Path(__file__).with_name('slow_files.py').resolve()), str(root)]
    start, log = time.perf_counter(), []
    process = subprocess.Popen(
        words, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    for line in process.stdout:
        log.append(line)
        if SERVING in line:
            process.send_signal(signal.SIGTERM)
    _, status, usage = os.wait4(process.pid, 0)
    if status and not any(SERVING in line for line in log):
        raise SystemExit(f'{command} failed:\n{"".join(log[-30:])}')
    if slow:
        accesses = ''.join(line.strip() for line in log if line.startswith('File accesses'))
        return f'{time.perf_counter() - start:.0f} s on the clock. {accesses}'
    return f'{usage.ru_utime + usage.ru_stime:.0f} s, {usage.ru_maxrss / 2**20:.1f} GiB'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every = ['40x300', '40x3000', '6000x48', '60000x48']
    parser.add_argument('inputs', nargs='*', default=every, help='COUNTxSIDE; DICOM above 100 px')
    parser.add_argument('--slow', action='store_true', help='5 ms for each file access')
    args = parser.parse_args()
    for name in args.inputs:
        count, side = map(int, name.split('x'))
        with tempfile.TemporaryDirectory() as folder:
            lay_out(Path(folder), count, side)
            for title, command in COMMANDS.items():
                outcome = measure(
                    command.format(batch=min(64, count // 2)), Path(folder), args.slow
                )
                print(f'{name:10} {title:24} {outcome}', flush=True)


if __name__ == '__main__':
    main()
