"""`focus gaze predict` and `focus gaze score`."""

import argparse

from .arguments import Commands, add_command


def add_commands(commands: Commands) -> None:
    add_command(commands, 'predict', 'predict a map for every image', _predict_arguments, _predict)
    add_command(
        commands, 'score', 'compare map folders with recorded gaze', _score_arguments, _score
    )


def _predict_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('checkpoint', help='of a trained GazePredictor')
    add('--images', required=True, metavar='DIR', help='the images, at any depth')
    add('--out', required=True, metavar='DIR', help='the map folder to write or continue')
    add(
        '--recorded',
        metavar='DIR',
        help='a folder of recorded maps, copied in place of predictions',
    )
    add('--batch-size', type=int, metavar='N', help='default: 64 on a GPU, 4 on a CPU')


def _predict(args: argparse.Namespace) -> None:
    from ..apis.gaze_predict import predict_maps

    done = predict_maps(args.checkpoint, args.images, args.out, args.recorded, args.batch_size)
    print(
        f'Maps in {args.out}: {done.predicted} predicted now, {done.earlier} predicted earlier, '
        f'{done.recorded} recorded.'
    )


def _score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('maps', nargs='*', metavar='MAPS', help='map folders from any tool, or single maps')
    add('--recorded', required=True, metavar='DIR', help='the folder of recorded maps')
    add('--images', required=True, metavar='DIR', help='the images that the folders mirror')
    add('--only', metavar='SUBFOLDER', help='score just these images, such as test')
    add(
        '--stretch',
        action='store_true',
        help="accept maps of another aspect ratio than their image's",
    )
    add('--out', metavar='DIR', help='write scores.json and comparison.png here')


def _score(args: argparse.Namespace) -> None:
    from ..evaluation.saliency_scoring import score_folders
    from ..reports.gaze_scores import format_scores, write_scores

    scores = score_folders(args.maps, args.recorded, args.images, args.only, stretch=args.stretch)
    print(format_scores(scores))
    if args.out:
        write_scores(scores, args.out)
        print(f'Wrote scores.json and comparison.png to {args.out}.')
