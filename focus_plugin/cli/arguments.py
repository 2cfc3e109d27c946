"""What several commands' parsers share."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = 'argparse._SubParsersAction[argparse.ArgumentParser]'


def add_command(
    commands: Commands,
    name: str,
    summary: str,
    add_arguments: Callable[[argparse.ArgumentParser], None],
    run: Callable[[argparse.Namespace], int | None],
    example: str = '',
) -> None:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f'{summary[0].upper()}{summary[1:]}.',
        epilog=example and f'example:\n  {example}',
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_arguments(parser)
    parser.set_defaults(run=run)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text} is not a whole number above 0')
    return int(text)


def numbers(text: str, count: int, example: str) -> tuple[float, ...]:
    cells = re.split(r'\s*[x,\N{MULTIPLICATION SIGN}]\s*', text.strip().lower())
    if len(cells) != count or not all(re.fullmatch(r'-?\d+(\.\d*)?', cell) for cell in cells):
        raise argparse.ArgumentTypeError(f'write it as {example}')
    return tuple(map(float, cells))


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def overwrite_argument(add: Any) -> None:
    add(
        '--overwrite',
        action='store_true',
        help="also replace your own files, edited outputs and another model's results",
    )


def scoring_arguments(add: Any) -> None:
    add('--out', required=True, type=Path, metavar='DIR', help='the folder to write')
    add('--fractions', nargs='+', type=float, metavar='F', help='default: 0.01 0.05 0.1 0.2 1')
    add('--seeds', nargs='+', type=int, metavar='N', help='default: 0 1 2')
    add('--balanced', type=float, metavar='F', help='the fraction with equally many of each class')
    add('--val-only', action='store_true', help='for tuning: never read the test split')
    add('--grades', nargs='+', metavar='CLASS', help='the classes in order, if not numbered')
