"""`focus demo`, `focus preview`, `focus doctor` and `focus gpu-check`."""

import argparse
from pathlib import Path

from ..errors import FocusError
from .arguments import Commands, add_command, overwrite_argument, positive
from .training import add_config_arguments


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'demo',
        'compare guided with unguided accuracy on synthetic images',
        _demo_arguments,
        _demo,
        example='focus demo --out work_dirs/demo',
    )
    add_command(
        commands,
        'preview',
        "show a config's views on a contact sheet",
        _preview_arguments,
        _preview,
        example='focus preview byol_focus_knee --data-root data/knee --gaze-root data/maps',
    )
    add_command(
        commands, 'doctor', 'check the installation', lambda _: None, _doctor, 'focus doctor'
    )
    add_command(
        commands,
        'gpu-check',
        'compare every CUDA path with its result on the CPU, and time the GPU',
        _gpu_check_arguments,
        _gpu_check,
        example='srun --gres=gpu:2 --cpus-per-task=8 focus gpu-check',
    )


def _seed(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f'{text} is not a whole number of 0 or more')
    return int(text)


def _demo_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--out', type=Path, default='work_dirs/demo', metavar='DIR', help='default: %(default)s')
    add('--quick', action='store_true', help='only show that every step runs')
    add('--seed', type=_seed, default=0, help='for other images and another network')
    overwrite_argument(add)


def _demo(args: argparse.Namespace) -> None:
    from ..study.demo import run_demo

    run_demo(args.out, args.quick, args.seed, args.overwrite)


def _preview_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add = parser.add_argument
    add('--out', default='preview.png', metavar='FILE', help='default: %(default)s')
    add('--images', type=positive, default=6, help='the number of rows (default: %(default)s)')
    add('--views', type=positive, default=3, help='of each kind (default: %(default)s)')
    add('--seed', type=_seed, default=0, help='for other images and views')
    overwrite_argument(add)


def _preview(args: argparse.Namespace) -> None:
    from ..apis.train import load_config
    from ..engine.options import parse_options
    from ..images import write_png
    from ..outputs import claim_file
    from ..reports.preview import Preview

    if not args.out.lower().endswith('.png'):
        raise FocusError(f'--out {args.out} must end in .png.')
    options = parse_options(args.cfg_options)
    preview = Preview(load_config(args.config, args.data_root, args.gaze_root, cfg_options=options))
    print(preview.data_table(), end='\n\n')
    with claim_file(args.out, 'preview', overwrite=args.overwrite) as temporary:
        write_png(temporary, preview.sheet(args.images, args.views, args.seed))
    print(*preview.summaries(), f'Wrote {args.out}', sep='\n')


def _doctor(args: argparse.Namespace) -> int:
    from ..doctor import examine

    facts, problems = examine()
    print(*facts, '', *(problems or ['No problems found.']), sep='\n')
    return 1 if problems else 0


def _gpu_check_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('--cpu', action='store_true', help='let the CPU stand in for the GPU')


def _gpu_check(args: argparse.Namespace) -> int:
    from ..gpu_check.check import gpu_check

    return 0 if gpu_check(args.cpu) else 1
