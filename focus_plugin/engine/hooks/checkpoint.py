"""Saving checkpoints so that a whole one is on disk at every moment."""

import os
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.registry import HOOKS
from wrapt import ObjectProxy


class _LateRemoval(ObjectProxy):
    """A file backend that only notes what to remove."""

    def __init__(self, backend: Any, outdated: list[str]) -> None:
        super().__init__(backend)
        self._self_outdated = outdated

    def remove(self, path: str) -> None:
        self._self_outdated.append(path)


@HOOKS.register_module()
class FocusCheckpointHook(CheckpointHook):
    """`CheckpointHook` that deletes an old checkpoint only once the new one is saved.

    A copy of a run never deletes the files of the original. `FocusRunner` uses this hook wherever
    a config says `CheckpointHook`.

    Args:
        **kwargs: `interval`, `save_best` and every other argument of `CheckpointHook`.

    Example:
        >>> default_hooks = dict(checkpoint=dict(type='FocusCheckpointHook', interval=10))
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._outdated: list[str] = []
        self._validating = False
        self._postponed: tuple[int, dict] | None = None

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        self.file_backend: Any = _LateRemoval(self.file_backend, self._outdated)

        def here(path: str | None) -> str | None:
            return path and self.file_backend.join_path(self.out_dir, os.path.basename(path))

        self.last_ckpt = here(runner.message_hub.get_info('last_ckpt'))
        if hasattr(self, 'best_ckpt_path'):
            self.best_ckpt_path: str | None = here(self.best_ckpt_path)
        for metric, path in getattr(self, 'best_ckpt_path_dict', {}).items():
            self.best_ckpt_path_dict[metric] = here(path)

    def after_val_epoch(self, runner: Any, metrics: dict) -> None:
        if not hasattr(self, 'file_backend'):
            return  # a validation with no training has nothing to save
        self._validating = True
        try:
            super().after_val_epoch(runner, metrics)
        finally:
            self._validating = False

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict) -> None:
        if self._validating:  # until early stopping, too, has seen the scores
            self._postponed = step, meta
            return
        super()._save_checkpoint_with_step(runner, step, meta)
        self._remove_outdated()

    def after_val(self, runner: Any) -> None:
        if self._postponed:
            (step, meta), self._postponed = self._postponed, None
            super()._save_checkpoint_with_step(runner, step, meta)
        self._remove_outdated()

    def _remove_outdated(self) -> None:
        best = getattr(self, 'best_ckpt_path_dict', {}).values()
        current = {self.last_ckpt, getattr(self, 'best_ckpt_path', None), *best}
        for path in set(self._outdated) - current:
            self.file_backend.__wrapped__.remove(path)
        self._outdated.clear()
