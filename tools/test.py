"""The same as `focus test`."""

import sys

from focus_plugin.cli import main

if __name__ == '__main__':
    sys.exit(main(['test', *sys.argv[1:]]))
