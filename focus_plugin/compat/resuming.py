"""Resume the right file, in the right folder, with the right seed, and run none of it.

MMEngine executes `meta['config']`, follows absolute paths out of a moved work dir, shuffles
with a new seed and accepts weights that do not fit. Each part can go as that is fixed.
"""

import os
import re
from pathlib import Path
from typing import Any

from wrapt import wrap_function_wrapper

from ..checkpoints import check_fit, check_whole, state_dict_of
from ..errors import FocusError

INTERRUPTED = 'interrupted.pth'
_RESUMABLE = re.compile(rf'(epoch|iter)_\d+\.pth|{INTERRUPTED}')


def latest_checkpoint(work_dir: str) -> str | None:
    pointer = Path(work_dir, 'last_checkpoint')
    named = pointer.read_text().strip() if pointer.is_file() else ''
    if (inside := Path(work_dir, os.path.basename(named))).is_file():
        return str(inside)
    # A kill can leave a checkpoint that the pointer does not name yet.
    saved = [path for path in Path(work_dir).glob('*.pth') if _RESUMABLE.fullmatch(path.name)]
    if saved:
        return str(max(saved, key=os.path.getmtime))
    return named or None  # `CheckpointHook(out_dir=...)` saves elsewhere


def _load(stock: Any, runner: Any, args: tuple, kwargs: dict) -> dict[str, Any]:
    from mmengine.model import BaseTTAModel, is_model_wrapper

    checkpoint = stock(*args, **kwargs)
    source = args[0] if args else kwargs['filename']
    checkpoint.get('meta', {}).pop('config', None)
    model = runner.model
    while is_model_wrapper(model) or isinstance(model, BaseTTAModel):
        model = model.module
    if runner._resume and 'message_hub' not in checkpoint:
        raise FocusError(f'{source} holds no training state. Use it as `load_from`, not --resume.')
    if runner._resume or runner.cfg.get('load_whole'):
        check_whole(model, checkpoint, source)
    elif 'revise_keys' not in kwargs:
        check_fit(model, state_dict_of(checkpoint), source)
    return checkpoint


def _resume(stock: Any, runner: Any, args: tuple, kwargs: dict) -> None:
    fresh_seed = runner.seed
    stock(*args, **kwargs)
    loader = runner.train_dataloader
    for sampler in (loader.sampler, getattr(loader.batch_sampler, 'sampler', None)):
        if sampler is not None and getattr(sampler, 'seed', None) == fresh_seed:
            sampler.seed = runner.seed


def _before_train(stock: Any, hook: Any, args: tuple, kwargs: dict) -> None:
    """Keep a copied run from deleting the original's best checkpoint."""
    stock(*args, **kwargs)

    def here(path: str | None) -> str | None:
        return path and hook.file_backend.join_path(hook.out_dir, os.path.basename(path))

    if hasattr(hook, 'best_ckpt_path'):
        hook.best_ckpt_path = here(hook.best_ckpt_path)
    for metric, path in getattr(hook, 'best_ckpt_path_dict', {}).items():
        hook.best_ckpt_path_dict[metric] = here(path)


def apply(runners: Any) -> None:
    runners.runner.find_latest_checkpoint = latest_checkpoint
    wrap_function_wrapper(runners.Runner, 'load_checkpoint', _load)
    wrap_function_wrapper(runners.Runner, 'resume', _resume)
    wrap_function_wrapper('mmengine.hooks', 'CheckpointHook.before_train', _before_train)
