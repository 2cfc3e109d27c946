"""The `focus` command: parsing and wiring only.

Commands import what they need when they run, so that `--help` is instant.
"""

import argparse
import errno
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import FocusError
from . import cam, gaze, results, starting, training

OS_MENDS = {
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
    for module in (starting, training, gaze, cam, results):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    try:
        return args.run(args) or 0
    except FocusError as error:
        # A loader worker's error arrives with that worker's traceback in front of it.
        message = str(error).rpartition(f'{FocusError.__module__}.FocusError: ')[2].strip()
    except OSError as error:
        if error.filename is None and error.errno not in OS_MENDS:
            raise
        mend = OS_MENDS.get(error.errno or 0, 'Check the path.')
        message = f'{error.filename or "The output folder"}: {error.strerror}. {mend}'
    except KeyError as error:
        if ' registry. ' not in str(error):
            raise
        unknown = error.args[0].partition('. ')[0]
        message = f'{unknown}. Check that `type` in the config, and `custom_imports`.'
    except KeyboardInterrupt:
        print('Interrupted.', file=sys.stderr)
        return 130
    print(f'error: {message}', file=sys.stderr)
    return 1
