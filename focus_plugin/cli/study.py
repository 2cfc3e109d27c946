"""`focus study`."""

import argparse
import os
import textwrap
from functools import partial
from typing import Any

from ..errors import FocusError
from ..shipped import CONFIGS
from .arguments import Commands, add_command, given, overwrite_argument, positive, scoring_arguments
from .data import add_data_arguments, add_overlap_argument, data_options

_SETTINGS = (
    *('data_root', 'gaze_root', 'grades', 'fractions', 'seeds', 'balanced', 'protocols'),
    *('imagenet', 'size'),
)


def add_commands(commands: Commands) -> None:
    shipped = sorted(path.stem for path in (CONFIGS / 'studies').glob('[!_]*.py'))
    add_command(
        commands,
        'study',
        'compare methods on your data, in one report',
        _study_arguments,
        _study,
        example='focus study compare --data-root data/oct --gaze-root marks --out result\n\n'
        f'shipped studies:\n{textwrap.indent(textwrap.fill(", ".join(shipped), 76), "  ")}',
    )


def _study_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pairs: dict[str, Any] = dict(nargs='+', action='extend', metavar='KEY=VALUE')
    add('study', nargs='?', help="a study file, or a shipped study's name such as compare")
    add('--data-root', metavar='DIR', help='the data set, for arms that name none')
    add('--gaze-root', metavar='PATH', help='maps or one template, for arms that name none')
    scoring_arguments(add)
    add_data_arguments(parser)
    add_overlap_argument(parser)
    add('--full', action='store_true', help='add the slow arms, after an estimate of the time')
    add('--arms', nargs='+', metavar='NAME', help='run only these')
    add('--protocols', nargs='+', choices=('probe', 'finetune'), help='how to score the arms')
    add(
        '--backbone',
        metavar='NAME',
        help="the weights of arms that name none: hf://timm/NAME, a file, 'imagenet' or 'random'. "
        'A timm name, such as resnet18, gives the network of those that do not state theirs',
        action='append',
    )
    add('--size', type=positive, metavar='N', help="the probes' image side in pixels")
    add('--imagenet', metavar='FILE', help="local weights for the arms with weights='imagenet'")
    add('--cfg-options', dest='options', **pairs, help='change every pre-training config')
    add('--finetune-options', **pairs, help='change every fine-tuning config')
    add('--jobs', type=positive, default=1, metavar='N', help='runs at once on this machine')
    add('--slurm', **{**pairs, 'nargs': '*'}, help='submit jobs, with these submitit parameters')
    add('--dry-run', action='store_true', help='show the plan, and try the start of each run')
    add('--report-only', action='store_true', help='rebuild the report from the results in --out')
    overwrite_argument(add)


def _study(args: argparse.Namespace) -> None:
    if args.report_only:
        from ..study.index import rebuild_report

        print(f'{rebuild_report(args.out, args.overwrite)}\nReport: {args.out / "report.html"}')
        return
    if not args.study:
        raise FocusError('Name a study, such as compare, or give --report-only.')
    from ..engine.options import parse_options
    from ..study.spec import load_study

    overrides = given(args, *_SETTINGS) | data_options(args)
    overrides |= {
        k: parse_options(v) for k, v in given(args, 'options', 'finetune_options').items()
    }
    overrides['allow_overlap'] = args.allow_overlap or None
    for name in args.backbone or ():
        is_weights = name in ('imagenet', 'random') or '/' in name or os.path.exists(name)
        overrides['weights' if is_weights else 'backbone'] = name
    study = load_study(args.study, overrides, args.full)

    from ..study.running import run_study
    from ..study.slurm import run_on_slurm
    from ..study.workers import run_locally

    execute = partial(run_locally, jobs=args.jobs)
    if args.slurm is not None:
        execute = partial(
            run_on_slurm, folder=args.out / 'slurm', options=parse_options(args.slurm)
        )
    flags = dict(dry_run=args.dry_run, rehearse=args.full, overwrite=args.overwrite)
    if failed := run_study(study, args.out, execute, args.arms, not args.val_only, **flags):
        raise FocusError(f'{len(failed)} runs failed. The same command tries them again.')
