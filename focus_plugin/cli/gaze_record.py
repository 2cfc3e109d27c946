"""`focus gaze record`."""

import argparse
from pathlib import Path

from ..errors import FocusError
from .arguments import Commands, add_command, given, positive
from .data import add_data_arguments, data_options
from .gaze_import import screen_size


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'record',
        'show images to a reader, and record marks or gaze, and grades',
        _arguments,
        _record,
        example='focus gaze record --images data/oct --reader anna --out data/oct_readings',
    )


def _eye(text: str) -> tuple[str, ...]:
    if len(labels := tuple(label.strip() for label in text.split(','))) not in (2, 3):
        raise argparse.ArgumentTypeError('write it as gaze_x,gaze_y or gaze_x,gaze_y,valid')
    return labels


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**16:
        raise argparse.ArgumentTypeError(f'{text} is not a number from 0 to 65535')
    return int(text)


def _arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('--images', required=True, metavar='DIR', help='the data set')
    add('--reader', required=True, metavar='NAME', help="the reader's name or code")
    add('--out', required=True, metavar='DIR', help='the folder of readings, for all readers')
    add('--count', type=positive, metavar='N', help='how many images to read (default: 200)')
    add('--split', metavar='NAME', help='the split to sample from, or all (default: train)')
    add('--seed', type=int, metavar='N', help='decides the sample and its order (default: 0)')
    add(
        '--grades',
        nargs='*',
        metavar='NAME',
        help='what the reader chooses from (default: the classes); with no names, no grading',
    )
    add('--port', type=_port, metavar='N', help='on 127.0.0.1 (default: a free one)')
    add('--no-browser', action='store_true', help='only print the address')
    add_data_arguments(parser)

    add = parser.add_argument_group('an eye tracker').add_argument
    add('--tracker', choices=['lsl'], help='record gaze from Lab Streaming Layer, and no marks')
    add('--lsl-stream', metavar='NAME', help='default: the only stream of gaze')
    add(
        '--lsl-channels',
        nargs='+',
        type=_eye,
        metavar='X,Y[,VALID]',
        help='the channels of each eye, for a bridge that is not recognised',
    )
    add(
        '--lsl-unit',
        choices=('fractions', 'fractions-up', 'pixels'),
        help='of those channels, on the screen; fractions-up counts from the bottom',
    )
    add(
        '--lsl-screen',
        type=screen_size,
        metavar='WxH',
        help="the screen in the tracker's pixels, if they are not the display's",
    )
    add(
        '--lsl-config',
        type=Path,
        metavar='FILE',
        help='a liblsl configuration, to search the network (default: this machine only)',
    )


def _record(args: argparse.Namespace) -> None:
    from ..apis.gaze_record import record
    from ..gaze.station.bridges import Bridge
    from ..gaze.station.lsl import Tracker

    if not args.tracker and any(value for key, value in vars(args).items() if 'lsl_' in key):
        raise FocusError('The --lsl options are only used with a tracker. Add `--tracker lsl`.')
    if bool(args.lsl_channels) != bool(args.lsl_unit):
        raise FocusError('--lsl-channels and --lsl-unit go together. Give both.')
    if args.lsl_screen and min(args.lsl_screen) <= 0:
        raise FocusError('--lsl-screen needs a width and a height above 0.')
    bridge = args.lsl_channels and Bridge(tuple(args.lsl_channels), args.lsl_unit)
    record(
        args.images,
        args.reader,
        args.out,
        tracker=args.tracker and Tracker(args.lsl_stream, bridge, args.lsl_screen, args.lsl_config),
        browser=not args.no_browser,
        **given(args, 'split', 'count', 'seed', 'grades', 'port'),
        **data_options(args),
    )
