"""A config that a Windows editor saved with a byte-order mark is valid Python, but not to MMEngine.

It can go when MMEngine reads configs as `utf-8-sig`.
"""

from typing import Any


def _open(file: Any, mode: str = 'r', encoding: str | None = None, **options: Any) -> Any:
    return open(file, mode, encoding='utf-8-sig' if mode == 'r' else encoding, **options)


def apply(config: Any) -> None:
    config.open = _open
