"""`focus probe`."""

import argparse

from .arguments import (
    Commands,
    add_command,
    given,
    numbers,
    overwrite_argument,
    positive,
    scoring_arguments,
)
from .data import add_data_arguments, add_overlap_argument, data_options

_OPTIONS = (
    *('fractions', 'seeds', 'balanced', 'grades', 'backbone', 'size', 'layers'),
    *('pool', 'gaze_root', 'control', 'max_maps', 'allow_overlap', 'overwrite'),
)


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'probe',
        'fit and score linear classifiers on a frozen backbone',
        _probe_arguments,
        _probe,
        example='focus probe hf://timm/vit_small_patch14_dinov2.lvd142m --data-root data/brain \\\n'
        '      --pool gaze --gaze-root marks --out probes/guided',
    )


def input_size(text: str) -> int | tuple[int, int]:
    """A side, or WIDTHxHEIGHT as the height and width."""
    if text.isdecimal():
        return positive(text)
    width, height = (positive(f'{side:g}') for side in numbers(text, 2, '224 or 448x224'))
    return height, width


def add_feature_arguments(parser: argparse.ArgumentParser) -> None:
    """What `focus probe` and `focus gaze fit` share."""
    add = parser.add_argument
    add(
        '--size',
        type=input_size,
        help="image side in pixels, or WIDTHxHEIGHT (default: the checkpoint's, or 224)",
    )
    add('--max-maps', type=positive, metavar='N', help='learn from at most N maps (default: 1000)')
    add_overlap_argument(parser)
    overwrite_argument(add)


def _layer(text: str) -> int | str:
    return text if text in ('middle', 'last', 'auto') else positive(text)


def _probe_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help="hf://timm/NAME, a checkpoint, plain weights, 'imagenet' or 'random'")
    add('--data-root', required=True, metavar='DIR', help='a data set with splits or folds')
    scoring_arguments(add)
    add_data_arguments(parser)
    add('--backbone', help='the timm network of a baseline or plain weights (default: resnet50)')
    add(
        '--layers',
        nargs='+',
        type=_layer,
        metavar='N',
        help="the layers to pool: numbers from 1, 'middle' or 'last'; or 'auto' to choose on "
        'validation (default: auto for hf://timm/NAME and for --pool gaze, otherwise last)',
    )
    add('--pool', choices=('mean', 'gaze'), help='gaze: also pool by a predicted map')
    add('--gaze-root', metavar='PATH', help='maps of some training images, or one template')
    add('--control', choices=('mean', 'shuffled', 'centre'), help='replace the maps by a stand-in')
    add_feature_arguments(parser)


def _probe(args: argparse.Namespace) -> None:
    from ..evaluation.data import LabelledData

    folds = LabelledData.folds_of(args.data_root, not args.val_only, **data_options(args))
    print(folds[0].describe(), end='\n\n', flush=True)
    from ..apis.probe import CLASSIFIER_FILE, probe

    print(probe(args.checkpoint, folds, args.out, **given(args, *_OPTIONS)))
    print(f'Results: {args.out / "results.json"}\nClassifier: {args.out / CLASSIFIER_FILE}')
