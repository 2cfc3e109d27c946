"""`focus study`."""

import argparse
from functools import partial

from ..errors import FocusError
from .arguments import Commands, add_command, given, positive, scoring_arguments


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'study',
        'run arms, seeds and label fractions into one report',
        _study_arguments,
        _study,
    )


def _study_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pairs = dict(nargs='+', action='extend', metavar='KEY=VALUE')
    add('study', nargs='?', help="a study file, or a shipped study's name")
    add('--data-root', metavar='DIR', help='for arms that name none')
    add('--gaze-root', metavar='PATH', help='for arms that name none')
    scoring_arguments(add)
    add('--arms', nargs='+', metavar='NAME', help='run only these')
    add('--protocols', nargs='+', choices=('probe', 'finetune'), help='how to score the arms')
    add('--imagenet', metavar='FILE', help="local weights for the arms with weights='imagenet'")
    add('--cfg-options', dest='options', **pairs, help='change every pre-training config')
    add('--finetune-options', **pairs, help='change every fine-tuning config')
    add('--jobs', type=positive, default=1, metavar='N', help='runs at once on this machine')
    add('--slurm', **{**pairs, 'nargs': '*'}, help='submit jobs, with these submitit parameters')
    add('--dry-run', action='store_true', help='check the data and show the plan')
    add('--report-only', action='store_true', help='rebuild the report from the results in --out')


def _study(args: argparse.Namespace) -> None:
    if args.report_only:
        from ..study.index import report

        print(f'{report(args.out)}\nReport: {args.out / "report.html"}')
        return
    if not args.study:
        raise FocusError('Name a study, or give --report-only.')
    from ..apis.train import parse_options
    from ..study.spec import load_study

    overrides = given(args, 'data_root', 'gaze_root', 'ann_file', 'patient_pattern', 'grades')
    overrides |= given(args, 'fractions', 'seeds', 'balanced', 'protocols', 'imagenet')
    overrides |= {
        k: parse_options(v) for k, v in given(args, 'options', 'finetune_options').items()
    }
    study = load_study(args.study, overrides)

    from ..study.running import run_study
    from ..study.slurm import run_on_slurm
    from ..study.workers import run_locally

    execute = partial(run_locally, jobs=args.jobs)
    if args.slurm is not None:
        execute = partial(
            run_on_slurm, folder=args.out / 'slurm', options=parse_options(args.slurm)
        )
    if failed := run_study(study, args.out, execute, args.arms, not args.val_only, args.dry_run):
        raise FocusError(f'{len(failed)} runs failed. The same command tries them again.')
