"""Commands that prepare a data set, and the options that say how to read one."""

import argparse
from pathlib import Path
from typing import Any

from .arguments import Commands, add_command, given, overwrite_argument, positive


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        '--ann-file',
        metavar='TABLE',
        help='a table of labels in the data folder, if not labels.csv',
    )
    add('--patient-pattern', metavar='REGEX', help=r"the patient in a file name, such as '^\d+'")
    add(
        '--columns',
        nargs='+',
        type=_column,
        metavar='ROLE=NAME',
        help="the table's columns for image, label, patient, split or fold, such as label=Grade; "
        'label=A,B takes a column for each finding',
    )
    add(
        '--uncertain',
        choices=('absent', 'present', 'unlabelled'),
        help="what -1 in a finding's column means (default: absent)",
    )


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, as arguments for `load_index` and the data set classes."""
    options = given(args, 'ann_file', 'patient_pattern', 'uncertain')
    return options | ({'columns': dict(args.columns)} if args.columns else {})


def add_overlap_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        '--allow-overlap',
        action='store_true',
        help='go on although held-out images or patients were trained on; the results say so',
    )


def _column(text: str) -> tuple[str, str | list[str]]:
    role, equals, name = text.partition('=')
    if not equals:
        raise argparse.ArgumentTypeError(f'write {text} as ROLE=NAME, such as label={text}')
    return role, name.split(',') if role == 'label' else name


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'split',
        'divide a data set into train, val and test, or folds, by patient',
        _split_arguments,
        _split,
        example=r"focus split data/oct --patient-pattern '\w+-(\d+)'",
    )
    add_command(
        commands,
        'off-centre',
        'make the off-centre test of guidance',
        _off_centre_arguments,
        _off_centre,
        example='focus off-centre --data-root data/knee --gaze-root joint.png --out data/moved',
    )


def _split_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        'data_root', metavar='DIR', help='the images; splits.csv is written here, and nothing moves'
    )
    add('--folds', type=positive, metavar='K', help='make K folds for cross-validation')
    add('--val', type=float, metavar='F', help='the fraction for validation (default: 0.15)')
    add('--test', type=float, metavar='F', help='the fraction for the test (default: 0.15)')
    add('--seed', type=int, metavar='N', help='default: 0')
    add_data_arguments(parser)
    add('--overwrite', action='store_true', help='replace splits.csv, and divide the images anew')
    add('--keep-edits', action='store_true', help='add new images to a splits.csv that you edited')


def _split(args: argparse.Namespace) -> None:
    from ..apis.split import split

    settings = given(args, 'folds', 'val', 'test', 'seed', 'overwrite', 'keep_edits')
    print(split(args.data_root, **settings, **data_options(args)))


def _off_centre_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--data-root', required=True, metavar='DIR', help='holds train/, val/ and test/')
    add('--gaze-root', required=True, metavar='PATH', help='a map folder, or one map')
    add('--out', required=True, type=Path, metavar='DIR', help='a new folder')
    add('--canvas', type=float, help="the canvas's side over the image's (default: 2)")
    add('--size', type=positive, help="the canvas's side in pixels (default: 448)")
    add('--seed', type=int, metavar='N', help='default: 0')
    overwrite_argument(add)


def _off_centre(args: argparse.Namespace) -> None:
    from ..datasets.off_centre import write_off_centre

    options = given(args, 'canvas', 'size', 'seed', 'overwrite')
    count = write_off_centre(args.data_root, args.gaze_root, args.out, **options)
    print(
        f'Wrote {count} constructed images to {args.out / "images"}, maps to {args.out / "maps"}.'
    )
