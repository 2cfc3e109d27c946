"""The `focus` command: parsing and wiring only.

Commands import what they need when they run, so that `--help` is instant.
"""

import argparse
import errno
import sys
import warnings
from collections.abc import Sequence

from .. import __version__
from ..errors import FocusError
from . import (
    cam,
    data,
    gaze_import,
    gaze_predictor,
    gaze_record,
    predict,
    probe,
    starting,
    study,
    training,
)

OS_FIXES = {
    errno.ENOENT: 'Check the path.',
    errno.EACCES: 'Change its permissions or choose another place.',
    errno.EROFS: 'Choose a place that you can write to.',
    errno.ENOSPC: 'Free some space or choose another place.',
    errno.EDQUOT: 'Free some space or choose another place.',
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog='focus',
        description='Train on medical images with augmentation that knows where the lesion is.',
    )
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(title='commands', metavar='COMMAND', required=True)
    for module in (starting, data, training, probe, study, predict, cam):
        module.add_commands(commands)
    gaze = commands.add_parser('gaze', help='record gaze or marks, and make and score maps')
    gaze_commands = gaze.add_subparsers(title='commands', metavar='COMMAND', required=True)
    for module in (gaze_record, gaze_import, gaze_predictor):
        module.add_commands(gaze_commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    # mmcv-lite asks for an operator that nothing here uses, and its advice breaks the environment.
    warnings.filterwarnings('ignore', 'Fail to import ``MultiScaleDeformableAttention``')
    status = 1
    try:
        return args.run(args) or 0
    except FocusError as error:
        status = error.exit_status
        # A loader worker's error arrives with that worker's traceback in front of it.
        message = str(error).rpartition(f'{FocusError.__module__}.FocusError: ')[2].strip()
    except OSError as error:
        if error.filename is None and error.errno not in OS_FIXES:
            raise
        fix = OS_FIXES.get(error.errno or 0, 'Check the path.')
        message = f'{error.filename or "The output folder"}: {error.strerror}. {fix}'
    except KeyError as error:
        if ' registry. ' not in str(error):
            raise
        unknown = error.args[0].partition('. ')[0]
        message = f'{unknown}. Check that `type` in the config, and `custom_imports`.'
    except KeyboardInterrupt:
        print('Interrupted.', file=sys.stderr)
        return 130
    print(f'error: {message}', file=sys.stderr)
    return status
