"""Where the configs that come with the package are."""

from pathlib import Path

from .errors import FocusError, format_list
from .files import PathLike

_PACKAGE = Path(__file__).parent
# Inside the package once it is built, beside it in a checkout.
CONFIGS = _PACKAGE / 'configs' if (_PACKAGE / 'configs').is_dir() else _PACKAGE.parent / 'configs'


def shipped_configs() -> list[str]:
    return [
        path.relative_to(CONFIGS).with_suffix('').as_posix()
        for pattern in ('*.py', 'grm/*.py')
        for path in sorted(CONFIGS.glob(pattern))
    ]


def find_config(name: PathLike) -> Path:
    """A config file by its path, or a shipped one by its name."""
    bare = str(name).removeprefix('configs/').removesuffix('.py')
    for path in (Path(name), CONFIGS / f'{bare}.py'):
        if path.is_file():
            return path
    names = format_list(shipped_configs(), 30)
    raise FocusError(f'There is no config {name}. Give a file, or one of: {names}.')
