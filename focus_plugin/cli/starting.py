"""`focus demo`, `focus preview` and `focus doctor`."""

import argparse
from pathlib import Path

from ..errors import FocusError
from .training import add_config_arguments


def add_commands(commands: 'argparse._SubParsersAction[argparse.ArgumentParser]') -> None:
    demo = commands.add_parser('demo', help='run the whole method on synthetic knees')
    demo.add_argument('--out', default='work_dirs/demo', help='default: %(default)s')
    demo.add_argument('--quick', action='store_true', help='only show that every step runs')
    demo.set_defaults(run=_demo)

    preview = commands.add_parser('preview', help="draw a config's views on a contact sheet")
    add_config_arguments(preview)
    preview.add_argument('--out', default='preview.png', help='default: %(default)s')
    preview.add_argument('--images', type=int, default=6, help='rows (default: %(default)s)')
    preview.add_argument('--views', type=int, default=3, help='of each kind (default: %(default)s)')
    preview.add_argument('--seed', type=int, default=0)
    preview.set_defaults(run=_preview)

    doctor = commands.add_parser('doctor', help='check the installation')
    doctor.set_defaults(run=_doctor)


def _demo(args: argparse.Namespace) -> None:
    from ..study.demo import run_demo

    run_demo(Path(args.out), args.quick)


def _preview(args: argparse.Namespace) -> None:
    from ..apis.train import load_config, parse_options
    from ..images import write_png
    from ..reports.preview import preview

    if not args.out.lower().endswith('.png'):
        raise FocusError(f'--out {args.out} must end in .png.')
    if min(args.images, args.views) < 1 or args.seed < 0:
        raise FocusError('--images and --views must be at least 1, and --seed at least 0.')
    options = parse_options(args.cfg_options)
    cfg = load_config(args.config, args.data_root, args.gaze_root, cfg_options=options)
    sheet, summaries = preview(cfg, args.images, args.views, args.seed)
    write_png(args.out, sheet)
    print(*summaries, f'Wrote {args.out}', sep='\n')


def _doctor(args: argparse.Namespace) -> int:
    from ..doctor import examine

    facts, problems = examine()
    print(*facts, '', *(problems or ['No problems found.']), sep='\n')
    return 1 if problems else 0
