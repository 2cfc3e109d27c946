"""`focus cam`."""

import argparse
from pathlib import Path


def add_commands(commands: 'argparse._SubParsersAction[argparse.ArgumentParser]') -> None:
    parser = commands.add_parser(
        'cam',
        help="write a classifier's class activation maps",
        description='Write class activation maps to OUT/maps, which serves as a --gaze-root, '
        'and pictures of them to OUT/overlays.',
    )
    parser.add_argument('checkpoint', type=Path, help='a trained classifier')
    parser.add_argument(
        'second', type=Path, nargs='?', help='another, drawn beside it; its maps go to OUT/maps_2'
    )
    parser.add_argument('--images', type=Path, required=True, help='a folder, read at any depth')
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument(
        '--class', dest='class_name', metavar='NAME', help='map this class, not the predicted one'
    )
    parser.add_argument('--method', choices=('cam', 'gradcam'), default='cam')
    parser.add_argument('--target-layer', metavar='NAME', help='found by default')
    parser.add_argument('--overwrite', action='store_true', help='replace an earlier result in OUT')
    parser.set_defaults(run=_cam)


def _cam(args: argparse.Namespace) -> None:
    from ..apis.cam import OVERLAYS, list_images, write_cams
    from ..apis.cam_maps import Explainer

    names = list_images(args.images, args.out, args.overwrite)
    explainers = [
        Explainer(checkpoint, args.target_layer, args.method, args.class_name)
        for checkpoint in (args.checkpoint, args.second)
        if checkpoint
    ]
    for folder, empty in write_cams(explainers, args.images, names, args.out).items():
        note = f' {empty} are empty: no place spoke for the class.' if empty else ''
        print(f'Wrote {len(names)} maps to {folder}.{note}')
    print(f'Overlays are in {args.out / OVERLAYS}.')
