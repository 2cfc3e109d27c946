"""Let `_base_` name `mmpretrain::` and `focus_plugin::` configs.

MMEngine finds packages with `pkg_resources`, which setuptools 82 removed; that half can go
when it uses importlib. It also knows OpenMMLab's packages only.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wrapt import wrap_function_wrapper

from ..shipped import CONFIGS


def _installed_path(package: str) -> str | None:
    spec = find_spec(package)
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def _config_path(upstream: Any, _: Any, args: tuple, kwargs: dict) -> tuple[str, str | None]:
    package, _, name = args[0].partition('::')
    return (str(CONFIGS / name), None) if package == 'focus_plugin' else upstream(*args, **kwargs)


def apply(config: Any) -> None:
    wrap_function_wrapper(config.Config, '_get_cfg_path', _config_path)
    if find_spec('pkg_resources') is None:
        config.is_installed = lambda package: _installed_path(package) is not None
        config.get_installed_path = _installed_path
