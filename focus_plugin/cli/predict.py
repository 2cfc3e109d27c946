"""`focus predict` and `focus export`."""

import argparse
from pathlib import Path

from .arguments import Commands, add_command, overwrite_argument


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'predict',
        "write a classifier's predictions as CSV",
        _predict_arguments,
        _predict,
        example='focus predict result/best.pth new_images --out grades.csv',
    )
    add_command(
        commands,
        'export',
        'write a backbone for timm and torchvision',
        _export_arguments,
        _export,
        example='focus export work_dirs/simclr_focus/epoch_200.pth --out backbone.safetensors',
    )


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='a classifier from `focus train`, `probe` or `study`')
    add('images', help='a folder of images, searched at every depth')
    add('--out', required=True, metavar='FILE.csv', help='the table to write')
    overwrite_argument(add)


def _predict(args: argparse.Namespace) -> None:
    from ..apis.predict import predict_folder

    rows, thresholds = predict_folder(args.checkpoint, args.images, args.out, args.overwrite)
    print(f'Wrote {rows} rows to {args.out}.')
    if thresholds:
        listed = ', '.join(f'{name} from {value:.3g}' for name, value in thresholds.items())
        print(f'The thresholds of probability, chosen on validation, are: {listed}.')


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='a pre-trained model or a classifier')
    add(
        '--out',
        required=True,
        type=Path,
        metavar='FILE.safetensors',
        help='FILE.json is written too',
    )
    overwrite_argument(add)


def _export(args: argparse.Namespace) -> None:
    from ..apis.export import export_backbone

    architecture = export_backbone(args.checkpoint, args.out, args.overwrite)['architecture']
    print(
        f'Wrote {architecture} to {args.out} and its settings to {args.out.with_suffix(".json")}.'
    )
