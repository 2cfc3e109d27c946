"""`focus gaze fit`, `focus gaze predict` and `focus gaze score`."""

import argparse
from contextlib import nullcontext

from .arguments import Commands, add_command, given, overwrite_argument
from .data import add_data_arguments, add_overlap_argument, data_options
from .probe import add_feature_arguments


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'fit',
        'fit a gaze predictor to the recorded maps',
        _fit_arguments,
        _fit,
        example='focus gaze fit --images data/polyps --recorded marks --out predictor.pth',
    )
    add_command(
        commands,
        'predict',
        'predict a map for every image',
        _predict_arguments,
        _predict,
        example='focus gaze predict predictor.pth --images data/polyps --recorded marks --out maps',
    )
    add_command(
        commands,
        'score',
        'compare map folders with recorded gaze',
        _score_arguments,
        _score,
        example='focus gaze score maps --recorded marks --images data/polyps --only test',
    )


def _fit_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--images', required=True, metavar='DIR', help='the images, with or without splits')
    add('--recorded', required=True, metavar='DIR', help='the maps of any number of them')
    add('--out', required=True, metavar='FILE', help='the predictor to write')
    add('--backbone', metavar='SOURCE', help='hf://timm/NAME or a checkpoint (default: DINOv2-S)')
    add('--seed', type=int, metavar='N', help='default: 0')
    add('--fold', type=int, metavar='K', help="learn only from this fold's training split")
    add_feature_arguments(parser)
    add_data_arguments(parser)


def _fit(args: argparse.Namespace) -> None:
    from ..apis.gaze_fit import fit_predictor

    names = ('backbone', 'size', 'max_maps', 'seed', 'fold', 'allow_overlap', 'overwrite')
    options = given(args, *names) | data_options(args)
    score = fit_predictor(args.images, args.recorded, args.out, report=print, **options)
    print(f'Wrote {args.out}. It has {score}.')
    if score.is_poor:
        print('That is no better, so `focus gaze predict` will refuse it. Record more maps.')


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='a file from `focus gaze fit`, or a checkpoint of a U-Net predictor')
    add('--images', required=True, metavar='DIR', help='the images, at any depth')
    add('--out', required=True, metavar='DIR', help='the map folder to write or continue')
    add(
        '--recorded',
        metavar='DIR',
        help='a folder of recorded maps, copied in place of predictions',
    )
    add('--batch-size', type=int, metavar='N', help='default: 64 on a GPU, 4 on a CPU')
    add('--ignore-score', action='store_true', help='use a predictor that the mean map beats')
    overwrite_argument(add)


def _predict(args: argparse.Namespace) -> None:
    from ..apis.gaze_predict import predict_maps

    options = given(args, 'recorded', 'batch_size', 'ignore_score', 'overwrite')
    done = predict_maps(args.checkpoint, args.images, args.out, **options)
    edited = f', {done.edited} edited by hand and kept' if done.edited else ''
    print(
        f'Maps in {args.out}: {done.predicted} predicted now, {done.earlier} predicted earlier, '
        f'{done.recorded} recorded{edited}.'
    )


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('maps', nargs='*', metavar='MAPS', help='map folders from any tool, or single maps')
    add('--recorded', required=True, metavar='DIR', help='the folder of recorded maps')
    add('--images', required=True, metavar='DIR', help='the images that the folders mirror')
    add('--only', metavar='SUBFOLDER', help='score just this split or subfolder, such as test')
    add(
        '--stretch',
        action='store_true',
        help="accept maps of another aspect ratio than their image's",
    )
    add('--out', metavar='DIR', help='write scores.json and comparison.png here')
    overwrite_argument(add)
    add_overlap_argument(parser)
    add_data_arguments(parser)


def _score(args: argparse.Namespace) -> None:
    from ..evaluation.saliency_scoring import score_folders
    from ..reports.gaze_scores import claim_scores, format_scores, write_scores

    with claim_scores(args.out, args.maps, args.overwrite) if args.out else nullcontext() as output:
        options = given(args, 'only', 'stretch', 'allow_overlap') | data_options(args)
        scores = score_folders(args.maps, args.recorded, args.images, **options)
        print(format_scores(scores))
        if output:
            with output.replacing() as draft:
                write_scores(scores, draft)
            print(f'Wrote scores.json and comparison.png to {args.out}.')
