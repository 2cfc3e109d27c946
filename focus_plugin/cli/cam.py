"""`focus cam`."""

import argparse
from pathlib import Path

from .arguments import Commands, add_command, given, overwrite_argument
from .data import add_data_arguments, data_options


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'cam',
        "write a classifier's activation maps, and overlays of them",
        _arguments,
        _cam,
        example='focus cam result/best.pth --images data/oct --out cams',
    )


def _arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', type=Path, help='a classifier from `focus train`, `probe` or `study`')
    add('second', type=Path, nargs='?', help='another, shown beside it; its maps go to OUT/maps_2')
    add('--images', type=Path, required=True, metavar='DIR', help='a folder, read at any depth')
    add('--out', type=Path, required=True, help='gets maps/, which is a --gaze-root, and overlays/')
    add('--class', dest='class_name', metavar='NAME', help='map this class, not the predicted one')
    add(
        '--method',
        choices=('cam', 'gradcam', 'pooling'),
        help='default: cam. pooling shows the map by which GazePooling pools',
    )
    add('--target-layer', metavar='NAME', help='found by default')
    add('--names', nargs='+', metavar='NAME', help='what the overlays call each checkpoint')
    add('--data-root', metavar='DIR', help='the data set with the true labels; default: --images')
    add_data_arguments(parser)
    overwrite_argument(add)


def _cam(args: argparse.Namespace) -> None:
    from ..apis.cam import OVERLAYS, write_cams

    checkpoints = [path for path in (args.checkpoint, args.second) if path]
    names = ('method', 'class_name', 'target_layer', 'names', 'data_root', 'overwrite')
    options = given(args, *names) | data_options(args)
    for folder, (count, empty) in write_cams(checkpoints, args.images, args.out, **options).items():
        note = f' {empty} are empty: no region has a positive activation for the class.'
        print(f'Wrote {count} maps to {folder}.{note if empty else ""}')
    print(f'Overlays are in {args.out / OVERLAYS}.')
