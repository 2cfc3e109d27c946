"""`focus gaze import` and `focus gaze template`."""

import argparse
import dataclasses
from pathlib import Path

from ..errors import FocusError, format_list
from ..gaze.trackers import options as known
from .arguments import Commands, add_command, numbers, overwrite_argument


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'import',
        "turn the station's readings, tracker exports, boxes or polygons into a map folder",
        _import_arguments,
        _import,
        example='focus gaze import anna.tsv ben.tsv --images data/oct --out data/oct_gaze',
    )
    add_command(
        commands,
        'template',
        'make one map for every image',
        _template_arguments,
        _template,
        example='focus gaze template centre --out data/centre.png',
    )


def screen_size(text: str) -> tuple[float, ...]:
    return numbers(text, 2, '1920x1080')


def _sides(text: str) -> tuple[float, ...]:
    return (int(text),) * 2 if text.isdecimal() else numbers(text, 2, '224 or 200x250')


def _placement(text: str) -> str | tuple[float, ...]:
    name = text.replace('center', 'centre')
    return (
        name
        if name in known.PLACEMENTS
        else numbers(text, 4, 'fit, centre, stretch or 560,140,800,800')
    )


def _role_and_name(text: str) -> tuple[str, str]:
    role, _, name = text.partition('=')
    if not name:
        raise argparse.ArgumentTypeError('write it as image=page_name')
    return role, name


def _import_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        'files', nargs='+', metavar='FILE', help='folders of readings, exports, boxes or COCO files'
    )
    parser.add_argument('--images', required=True, metavar='DIR', help='the images that were shown')
    parser.add_argument('--out', required=True, metavar='DIR', help='the map folder to write')
    parser.add_argument(
        '--replace', action='store_true', help="discard an earlier import's other maps"
    )
    overwrite_argument(parser.add_argument)

    add = parser.add_argument_group('reading the files').add_argument
    add(
        '--format', choices=known.FORMAT_NAMES, metavar='NAME', help='skip recognition: %(choices)s'
    )
    add(
        '--column',
        dest='columns',
        action='append',
        default=[],
        type=_role_and_name,
        metavar='ROLE=NAME',
        help=f'the column that holds one of {", ".join(known.COLUMN_ROLES)}',
    )
    add(
        '--coordinates',
        choices=known.COORDINATES,
        metavar='UNIT',
        help='of a plain table or boxes: %(choices)s (default: the first)',
    )
    add(
        '--reader',
        metavar='NAME',
        help="one reader for all the files (default: a column, else each file's name)",
    )
    add('--image', metavar='NAME', help='the image, for files that name none')
    add(
        '--image-table',
        metavar='FILE',
        help='a table of image, and file or trial; it may have image_width and image_height',
    )
    add(
        '--skip-unknown-images',
        action='store_true',
        help='leave out gaze on images that are not in --images',
    )

    add = parser.add_argument_group('the display, where a file does not give it').add_argument
    add('--screen', type=screen_size, metavar='WxH', help="the screen's size in pixels")
    add(
        '--placement',
        type=_placement,
        metavar='HOW',
        help='fit, centre (at its own size), stretch, or LEFT,TOP,WIDTH,HEIGHT in pixels',
    )
    add(
        '--shown-height',
        type=float,
        metavar='PIXELS',
        help='the height at which MicEye showed the images',
    )

    add = parser.add_argument_group('raw samples').add_argument
    add(
        '--filter', choices=known.FILTERS, help='auto: steps for MicEye, ivt for samples with times'
    )
    add(
        '--velocity',
        type=float,
        help='I-VT limit in image heights a second (default: 1, or more if the noise needs it)',
    )
    add(
        '--dispersion',
        type=float,
        help=f'I-DT limit in image heights (default: {known.ImportOptions.dispersion})',
    )

    maps = parser.add_argument_group('the maps')
    add = maps.add_mutually_exclusive_group().add_argument
    add(
        '--sigma',
        type=float,
        metavar='FRACTION',
        help=f"the Gaussian's sigma over the image's height (default: {known.PAPER_SIGMA}, and "
        f'{known.CLICK_SIGMA} for clicks)',
    )
    add('--sigma-degrees', type=float, metavar='DEGREES', help='sigma as a visual angle')
    add = maps.add_argument
    add('--distance-cm', type=float, metavar='CM', help='from the eyes to the screen')
    add('--image-height-cm', type=float, metavar='CM', help='of the image as shown')
    add(
        '--screen-height-cm', type=float, metavar='CM', help="of the screen, instead of the image's"
    )
    add(
        '--weight',
        choices=known.WEIGHTS,
        help='count each reader equally (default), or by viewing time',
    )
    add(
        '--map-size',
        type=int,
        metavar='PIXELS',
        help=f"a map's longest side at most (default: {known.ImportOptions.map_size})",
    )


def _import(args: argparse.Namespace) -> None:
    from ..gaze.manifest import REPORT
    from ..gaze.trackers.importing import import_gaze
    from ..gaze.trackers.readings import RowStatus
    from ..reports.gaze_import import doubts, write_import_report
    from ..reports.grades import GRADES, Grades

    values = {
        field.name: getattr(args, field.name) for field in dataclasses.fields(known.ImportOptions)
    }
    values['columns'] = dict(args.columns)
    options = known.ImportOptions(
        **{name: value for name, value in values.items() if value is not None}
    )
    result = import_gaze(args.files, args.images, args.out, options, write_import_report)
    recording = result.recording
    dropped = recording.describe_dropped() or 'none'
    print(f'Wrote maps for {len(result.maps)} of {len(recording.images)} images to {args.out}.')
    print(f'Rows kept: {recording.count(RowStatus.KEPT)}. Dropped: {dropped}.')
    used = {file.path for file in recording.files if file.counts[RowStatus.KEPT]}
    if unused := dict.fromkeys(file.path for file in recording.files if file.path not in used):
        print(f'Nothing was kept from {format_list(unused)}.')
    if doubted := doubts(result):
        print(f'Readings that look miscalibrated: {len(doubted)}.')
    if (grades := Grades(recording.readings)).images:
        print(f'Grades of {len(grades.images)} images: {Path(args.out, GRADES)}')
        for pair in grades.agreements()[:3]:
            print(f'Grades of {pair}.')
    print(f'Report: {Path(args.out, REPORT)}')


def _template_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('name', help='knee (the joint line) or centre')
    parser.add_argument('--out', required=True, metavar='FILE', help='the PNG file to write')
    parser.add_argument(
        '--size', type=_sides, default=(224, 224), help='its side (224), or WIDTHxHEIGHT'
    )
    overwrite_argument(parser.add_argument)


def _template(args: argparse.Namespace) -> None:
    from ..gaze.maps import write_map
    from ..gaze.template import render_template
    from ..outputs import claim_file

    if not args.out.lower().endswith('.png'):
        raise FocusError(f'{args.out} is not the name of a PNG file. End --out with .png.')
    if not all(16 <= side <= known.MAX_MAP_SIZE for side in args.size):
        raise FocusError(f'Each side of --size goes from 16 to {known.MAX_MAP_SIZE}.')
    width, height = map(round, args.size)
    heat = render_template(args.name, (height, width))
    overwrite = args.overwrite or _is_unedited_template(args.out)
    with claim_file(args.out, 'gaze template', overwrite=overwrite) as temporary:
        write_map(temporary, heat)
    print(f'Wrote {args.out}. It is a template, not recorded gaze. Pass it as --gaze-root.')


def _is_unedited_template(path: str) -> bool:
    """Tell by its pixels, because a template from version 0.1 has no record beside it."""
    from ..gaze.maps import read_map
    from ..gaze.template import TEMPLATES, render_template

    try:
        heat = read_map(path)
    except (FocusError, OSError):
        return False
    height, width = heat.shape
    differences = (abs(heat - render_template(name, (height, width))).max() for name in TEMPLATES)
    return min(differences) < 1 / 255
