"""Keep a whole checkpoint on disk at every moment: write temporary, rename, delete old ones last.

It can go when `CheckpointHook` does the same.
"""

import os
from typing import Any

import torch
from wrapt import ObjectProxy, wrap_function_wrapper

from ..errors import FocusError
from ..files import atomic_write


class _LateRemoval(ObjectProxy):
    """A file backend that notes what to remove."""

    def __init__(self, backend: Any, doomed: list[str]) -> None:
        super().__init__(backend)
        self._self_doomed = doomed

    def remove(self, path: str) -> None:
        self._self_doomed.append(path)


def _remove_last(stock: Any, hook: Any, args: tuple, kwargs: dict) -> None:
    if not hasattr(hook, 'file_backend'):  # validation with no training
        return stock(*args, **kwargs)
    backend = hook.file_backend
    doomed: list[str] = []
    hook.file_backend = _LateRemoval(backend, doomed)
    try:
        stock(*args, **kwargs)
    finally:
        hook.file_backend = backend
    current = {hook.last_ckpt, getattr(hook, 'best_ckpt_path', None)}
    for path in set(doomed) - current:
        backend.remove(path)


def _save_aside(stock: Any, _: Any, args: tuple, kwargs: dict) -> None:
    checkpoint, path = args
    if '://' in path or any(kwargs.values()):  # remote stores write whole objects
        return stock(*args, **kwargs)
    with atomic_write(path) as temporary, temporary.open('wb') as file:
        try:
            torch.save(checkpoint, file)
        except RuntimeError as error:  # how torch reports a failed write
            raise FocusError(
                f'{path} could not be written. Free some disk space, then use --resume.'
            ) from error
        file.flush()
        os.fsync(file.fileno())


def apply(runners: Any) -> None:
    wrap_function_wrapper(runners.runner, 'save_checkpoint', _save_aside)
    for method in ('_save_checkpoint_with_step', '_save_best_checkpoint'):
        wrap_function_wrapper('mmengine.hooks', f'CheckpointHook.{method}', _remove_last)
