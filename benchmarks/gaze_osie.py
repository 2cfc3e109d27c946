"""Fit a gaze predictor to OSIE's recorded gaze, and score it beside the baselines.

    python benchmarks/gaze_osie.py data/osie work_dirs/gaze_osie

It learns from the first 354 photographs, is validated on the next 45, and is scored on the last
100. `--config gaze_unet_knee` trains a U-Net instead of running `focus gaze fit`.
"""

import argparse
from pathlib import Path

from focus_plugin.cli import main as focus
from focus_plugin.images import find_images

SPLITS = dict(train=slice(354), val=slice(354, 400), test=slice(400, 500))
# One degree, the field's custom: 12 px of 300.
SIGMA = 0.04
COPY = '1374.jpg'  # The same photograph as 1279.jpg, which is trained on.


def run(*words: object) -> None:
    if focus([str(word) for word in words]):
        raise SystemExit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('data', type=Path, help='holds images/ and fixations.csv')
    parser.add_argument('out', type=Path, help='a new folder')
    parser.add_argument('--config', help='the config of a U-Net')
    args, options = parser.parse_known_args()
    images, recorded, maps = (args.out / name for name in ('images', 'recorded', 'maps'))

    names = find_images(args.data / 'images')
    for split, members in SPLITS.items():
        (images / split).mkdir(parents=True)
        for name in set(names[members]) - {COPY}:
            (images / split / name).symlink_to((args.data / 'images' / name).resolve())
    fixations = args.data / 'fixations.csv'
    settings = ('--sigma', SIGMA, '--skip-unknown-images')
    run('gaze', 'import', fixations, '--images', images, '--out', recorded, *settings)

    if args.config:
        folders = ('--data-root', images, '--gaze-root', recorded, '--work-dir', args.out / 'run')
        run('train', args.config, *folders, *options)
        predictor = Path((args.out / 'run/last_checkpoint').read_text())
    else:
        predictor = args.out / 'predictor.pth'
        run('gaze', 'fit', '--images', images, '--recorded', recorded, '--out', predictor, *options)
    run('gaze', 'predict', predictor, '--images', images / 'test', '--out', maps)
    run('gaze', 'score', maps, '--recorded', recorded / 'test', '--images', images / 'test')


if __name__ == '__main__':
    main()
