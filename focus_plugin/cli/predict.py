"""`focus predict` and `focus export`."""

import argparse
from pathlib import Path

from .arguments import Commands, add_command


def add_commands(commands: Commands) -> None:
    add_command(
        commands, 'predict', "write a classifier's predictions as CSV", _predict_arguments, _predict
    )
    add_command(
        commands, 'export', 'write a backbone for timm and torchvision', _export_arguments, _export
    )


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='a trained classifier')
    add('images', help='a folder of images, searched at every depth')
    add('--out', required=True, metavar='FILE.csv')


def _predict(args: argparse.Namespace) -> None:
    from ..apis.predict import predict_folder

    print(f'Wrote {predict_folder(args.checkpoint, args.images, args.out)} rows to {args.out}.')


def _export_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='a pre-trained model or a classifier')
    add('--out', required=True, type=Path, metavar='FILE.safetensors')


def _export(args: argparse.Namespace) -> None:
    from ..apis.export import export_backbone

    architecture = export_backbone(args.checkpoint, args.out)['architecture']
    print(
        f'Wrote {architecture} to {args.out} and its settings to {args.out.with_suffix(".json")}.'
    )
