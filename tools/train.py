"""The same as `focus train`."""

import sys

from focus_plugin.cli import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
