"""From checkpoints to results: `probe`, `study`, `off-centre`, `predict` and `export`."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import FocusError


def add_commands(commands: 'argparse._SubParsersAction[argparse.ArgumentParser]') -> None:
    for name, summary, add_arguments, run in (
        ('probe', 'score a backbone with linear probes', _probe_arguments, _probe),
        ('study', 'run arms, seeds and label fractions into one report', _study_arguments, _study),
        ('off-centre', 'make the off-centre test of guidance', _off_centre_arguments, _off_centre),
        ('predict', "write a classifier's predictions as CSV", _predict_arguments, _predict),
        ('export', 'write a backbone for timm and torchvision', _export_arguments, _export),
    ):
        parser = commands.add_parser(
            name, help=summary, description=f'{summary[0].upper()}{summary[1:]}.'
        )
        add_arguments(parser.add_argument)
        parser.set_defaults(run=run)


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text} is not a whole number above 0')
    return int(text)


def _scoring_arguments(add: Any) -> None:
    add('--out', required=True, type=Path, metavar='DIR', help='the folder to write')
    add('--fractions', nargs='+', type=float, metavar='F', help='default: 0.01 0.05 0.1 0.2 1')
    add('--seeds', nargs='+', type=int, metavar='N', help='default: 0 1 2')
    add('--balanced', type=float, metavar='F', help='the fraction with equally many of each class')
    add('--val-only', action='store_true', help='for tuning: never read the test split')
    add('--ann-file', metavar='TABLE', help='a table of labels, in place of class folders')
    add('--patient-pattern', metavar='REGEX', help=r"the patient in a file name, such as '^\d+'")
    add('--grades', nargs='+', metavar='CLASS', help='the classes in order, if not numbered')


def _probe_arguments(add: Any) -> None:
    add('checkpoint', help="a checkpoint, a file of plain weights, 'imagenet' or 'random'")
    add('--data-root', required=True, metavar='DIR', help='holds train/, val/ and test/')
    _scoring_arguments(add)
    add('--backbone', help='the timm network of a baseline or plain weights (default: resnet50)')
    add('--size', type=_positive, help="image side in pixels (default: the checkpoint's, or 224)")
    add('--gaze-root', metavar='DIR', help="the pre-training's maps, if moved, for the leak check")


def _given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _probe(args: argparse.Namespace) -> None:
    from ..evaluation.data import LabelledData

    data = LabelledData.of_folder(
        args.data_root, not args.val_only, args.ann_file, args.patient_pattern
    )
    from ..evaluation.probe import probe

    names = ('fractions', 'seeds', 'balanced', 'grades', 'backbone', 'size', 'gaze_root')
    print(probe(args.checkpoint, data, args.out, **_given(args, *names)))
    print(f'Results: {args.out / "results.json"}')


def _study_arguments(add: Any) -> None:
    pairs = dict(nargs='+', action='extend', metavar='KEY=VALUE')
    add('study', nargs='?', help="a study file, or a shipped study's name")
    add('--data-root', metavar='DIR', help='for arms that name none')
    add('--gaze-root', metavar='PATH', help='for arms that name none')
    _scoring_arguments(add)
    add('--arms', nargs='+', metavar='NAME', help='run only these')
    add('--protocols', nargs='+', choices=('probe', 'finetune'), help='how to score the arms')
    add('--imagenet', metavar='FILE', help="local weights for the arms with weights='imagenet'")
    add('--cfg-options', dest='options', **pairs, help='change every pre-training config')
    add('--finetune-options', **pairs, help='change every fine-tuning config')
    add('--jobs', type=_positive, default=1, metavar='N', help='runs at once on this machine')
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
    from ..engine.launch import parse_options
    from ..study.spec import load_study

    overrides = _given(args, 'data_root', 'gaze_root', 'ann_file', 'patient_pattern', 'grades')
    overrides |= _given(args, 'fractions', 'seeds', 'balanced', 'protocols', 'imagenet')
    overrides |= {
        k: parse_options(v) for k, v in _given(args, 'options', 'finetune_options').items()
    }
    study = load_study(args.study, overrides)

    from ..study.conduct import conduct
    from ..study.slurm import run_on_slurm
    from ..study.workers import run_locally

    execute = partial(run_locally, jobs=args.jobs)
    if args.slurm is not None:
        execute = partial(
            run_on_slurm, folder=args.out / 'slurm', options=parse_options(args.slurm)
        )
    if failed := conduct(study, args.out, execute, args.arms, not args.val_only, args.dry_run):
        raise FocusError(f'{len(failed)} runs failed. The same command tries them again.')


def _off_centre_arguments(add: Any) -> None:
    add('--data-root', required=True, metavar='DIR', help='holds train/, val/ and test/')
    add('--gaze-root', required=True, metavar='PATH', help='a map folder, or one map')
    add('--out', required=True, type=Path, metavar='DIR', help='a new folder')
    add('--canvas', type=float, help="the canvas's side over the image's (default: 2)")
    add('--size', type=_positive, help="the canvas's side in pixels (default: 448)")
    add('--seed', type=int, metavar='N', help='default: 0')


def _off_centre(args: argparse.Namespace) -> None:
    from ..datasets.off_centre import write_off_centre

    options = _given(args, 'canvas', 'size', 'seed')
    count = write_off_centre(args.data_root, args.gaze_root, args.out, **options)
    print(
        f'Wrote {count} constructed images to {args.out / "images"}, maps to {args.out / "maps"}.'
    )


def _predict_arguments(add: Any) -> None:
    add('checkpoint', help='a trained classifier')
    add('images', help='a folder of images, searched at every depth')
    add('--out', required=True, metavar='FILE.csv')


def _predict(args: argparse.Namespace) -> None:
    from ..evaluation.predict import predict_folder

    print(f'Wrote {predict_folder(args.checkpoint, args.images, args.out)} rows to {args.out}.')


def _export_arguments(add: Any) -> None:
    add('checkpoint', help='a pre-trained model or a classifier')
    add('--out', required=True, type=Path, metavar='FILE.safetensors')


def _export(args: argparse.Namespace) -> None:
    from ..models.export import export_backbone

    architecture = export_backbone(args.checkpoint, args.out)['architecture']
    print(
        f'Wrote {architecture} to {args.out} and its settings to {args.out.with_suffix(".json")}.'
    )
