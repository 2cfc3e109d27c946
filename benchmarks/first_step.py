"""The time from `tools/train.py` to its first step: `python benchmarks/first_step.py`.

The images are generated, small, and listed in a table with labels, patients and splits. Each config
starts with an empty cache, and then again. The networks are tiny, so that the checks show.
"""

import argparse
import csv
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from scaling import CLASSIFY, PRETRAIN

HERE = Path(__file__).resolve().parent
LAYOUTS = {
    'flat': 'images/{patient:08}_{view:03}.png',  # as NIH ChestX-ray14
    'nested': 'patient{patient}/study{view}/view1.png',  # as CheXpert
}
RUNS = {
    'finetune': f'finetune --cfg-options {CLASSIFY}',
    'pretrain': f'simclr_focus --gaze-root maps --cfg-options {PRETRAIN.format(batch=64)}',
}
STEP = 'The first step is done.'
HOOK = f"""
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

@HOOKS.register_module()
class FirstStep(Hook):
    def after_train_iter(self, runner, **_):
        print({STEP!r}, flush=True)
        raise SystemExit
"""


def lay_out(root: Path, count: int, layout: str) -> None:
    """Smooth noise with a map, four images for each patient, split 8:1:1."""
    rng = np.random.default_rng(0)
    rows = [('image', 'label', 'patient', 'split')]
    for index in range(count):
        patient, view = divmod(index, 4)
        name = LAYOUTS[layout].format(patient=patient, view=view)
        for folder, cells in (('data', 16), ('maps', 4)):
            (root / folder / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = cv2.resize(rng.integers(0, 256, (cells, cells), np.uint8), (48, 48))
            cv2.imwrite(str(root / folder / name), pixels)
        rows.append((name, index % 2, patient, ('val', 'test', *['train'] * 8)[patient % 10]))
    with open(root / 'data/labels.csv', 'w', newline='') as file:
        csv.writer(file).writerows(rows)


def cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure(run: str, root: Path, slow: bool) -> str:
    shutil.rmtree(root / 'run', ignore_errors=True)
    (root / 'first_step_hook.py').write_text(HOOK)
    words = [sys.executable, *([HERE / 'slow_files.py', 'data,maps,cache'] if slow else [])]
    words += [HERE.parent / 'tools/train.py', '--data-root', 'data', '--work-dir', 'run']
    words += [*run.split(), 'default_hooks.first_step.type=FirstStep']
    words += ['custom_imports.imports=[focus_plugin,first_step_hook]']
    env = {**os.environ, 'FOCUS_CACHE_DIR': str(root / 'cache')}
    env['PYTHONPATH'] = os.pathsep.join([str(root), str(HERE.parent)])
    start, cpu, seconds, log = time.perf_counter(), cpu_seconds(), None, []
    with subprocess.Popen(
        words, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        for line in process.stdout:
            log.append(line)
            if STEP in line:
                seconds = time.perf_counter() - start
    if seconds is None:
        raise SystemExit(f'{run} failed:\n{"".join(log[-30:])}')
    accesses = [line.strip() for line in log if line.startswith('File accesses')]
    return ', '.join([f'{seconds:.1f} s', f'{cpu_seconds() - cpu:.1f} CPU s', *accesses])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--count', type=int, default=200_000)
    parser.add_argument('--layouts', nargs='+', choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument('--runs', nargs='+', choices=RUNS, default=list(RUNS))
    parser.add_argument('--slow', action='store_true', help='5 ms for each file access')
    parser.add_argument('--rounds', type=int, default=3, help='starts after the first')
    parser.add_argument('--keep', type=Path, help='a folder that keeps the images for next time')
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for layout in args.layouts:
            root = Path(args.keep or scratch, f'{layout}{args.count}').absolute()
            if not (root / 'data/labels.csv').exists():
                lay_out(root, args.count, layout)
            for run in args.runs:
                shutil.rmtree(root / 'cache', ignore_errors=True)
                for start in ['first', *['again'] * args.rounds]:
                    print(
                        f'{layout}, {run}, {start}: {measure(RUNS[run], root, args.slow)}',
                        flush=True,
                    )


if __name__ == '__main__':
    main()
