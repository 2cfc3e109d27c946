"""Commands that prepare a data set."""

import argparse
from pathlib import Path

from .arguments import Commands, add_command, given, positive


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'off-centre',
        'make the off-centre test of guidance',
        _off_centre_arguments,
        _off_centre,
    )


def _off_centre_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--data-root', required=True, metavar='DIR', help='holds train/, val/ and test/')
    add('--gaze-root', required=True, metavar='PATH', help='a map folder, or one map')
    add('--out', required=True, type=Path, metavar='DIR', help='a new folder')
    add('--canvas', type=float, help="the canvas's side over the image's (default: 2)")
    add('--size', type=positive, help="the canvas's side in pixels (default: 448)")
    add('--seed', type=int, metavar='N', help='default: 0')


def _off_centre(args: argparse.Namespace) -> None:
    from ..datasets.off_centre import write_off_centre

    options = given(args, 'canvas', 'size', 'seed')
    count = write_off_centre(args.data_root, args.gaze_root, args.out, **options)
    print(
        f'Wrote {count} constructed images to {args.out / "images"}, maps to {args.out / "maps"}.'
    )
