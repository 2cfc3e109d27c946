"""`focus probe`."""

import argparse

from .arguments import Commands, add_command, given, positive, scoring_arguments


def add_commands(commands: Commands) -> None:
    add_command(commands, 'probe', 'score a backbone with linear probes', _probe_arguments, _probe)


def _probe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help="a checkpoint, a file of plain weights, 'imagenet' or 'random'")
    add('--data-root', required=True, metavar='DIR', help='holds train/, val/ and test/')
    scoring_arguments(add)
    add('--backbone', help='the timm network of a baseline or plain weights (default: resnet50)')
    add('--size', type=positive, help="image side in pixels (default: the checkpoint's, or 224)")
    add('--gaze-root', metavar='DIR', help="the pre-training's maps, if moved, for the leak check")


def _probe(args: argparse.Namespace) -> None:
    from ..evaluation.data import LabelledData

    data = LabelledData.of_folder(
        args.data_root, not args.val_only, args.ann_file, args.patient_pattern
    )
    from ..apis.probe import probe

    names = ('fractions', 'seeds', 'balanced', 'grades', 'backbone', 'size', 'gaze_root')
    print(probe(args.checkpoint, data, args.out, **given(args, *names)))
    print(f'Results: {args.out / "results.json"}')
