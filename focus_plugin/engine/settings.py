"""Comparing the settings of a resumed run with those that its checkpoint stores."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..checkpoints import stored_settings
from ..config_tree import parse_settings, type_name
from .options import merge_options, merged_options

# The parts of a config that decide the weights, or which checkpoint is the best.
_COMPARED = (
    *('model', 'data_preprocessor', 'train_dataloader', 'train_cfg', 'optim_wrapper'),
    *('param_scheduler', 'auto_scale_lr', 'randomness', 'default_hooks', 'custom_hooks'),
    *('val_dataloader', 'val_evaluator'),
)
# Settings that may differ, at any depth. The global batch is compared on its own.
_FREE = {
    *('data_root', 'gaze_root', 'img_root', 'ann_file', 'data_prefix', 'subset', 'out_dir'),
    *('init_cfg', 'pretrained', 'backend_args', 'file_client_args', '_scope_', 'with_cp'),
    *('num_workers', 'persistent_workers', 'pin_memory', 'prefetch_factor', 'timeout'),
    *('multiprocessing_context', 'batch_size', 'show_interval', 'max_epochs', 'max_iters'),
}
_FREE_IN = {
    'param_scheduler': {'end', 'T_max', 'total_steps'},  # they go with the run's length
    'train_cfg': {'type', 'by_epoch'},
}
# Hooks that only watch, log or speed up a run.
_WATCHERS = {
    *('LoggerHook', 'IterTimerHook', 'RuntimeInfoHook', 'VisualizationHook', 'ProfilerHook'),
    *('NaiveVisualizationHook', 'EmptyCacheHook', 'KnnHook', 'GazeLogHook', 'FastTrainingHook'),
    *('RunCheckHook', 'SafeStopHook', 'LineageHook', 'GazeScoreHook'),
}
_ABSENT: Any = object()


def _flat(node: Any, path: str, free: set[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict):
        for key, value in node.items():
            if key == 'type' and key not in free:
                yield f'{path}.type', type_name(node)
            elif key not in free:
                yield from _flat(value, f'{path}.{key}', free)
        if not node:  # `mask=dict()` asks for the default mask, and `mask=None` for none
            yield path, {}
    elif isinstance(node, list | tuple) and any(isinstance(n, dict | list | tuple) for n in node):
        for index, item in enumerate(node):
            yield from _flat(item, f'{path}.{index}', free)
    else:
        yield path, list(node) if isinstance(node, tuple) else node


def _decisive(settings: Mapping[str, Any], validates: bool) -> dict[str, Any]:
    """The settings that may not change, by their dotted paths."""
    parts = {name: settings.get(name) for name in _COMPARED if validates or 'val_' not in name}
    hooks = [*(parts.pop('default_hooks') or {}).values(), *(parts.pop('custom_hooks') or ())]
    for hook in filter(None, hooks):
        if type_name(hook).endswith('CheckpointHook'):
            hook = {'type': 'CheckpointHook', 'save_best': validates and hook.get('save_best')}
        if type_name(hook) not in _WATCHERS and hook.get('save_best', True):
            name = type_name(hook)
            while name in parts:
                name += '+'
            parts[name] = hook
    return {
        path: value
        for name, part in parts.items()
        if part is not None
        for path, value in _flat(part, name, _FREE | _FREE_IN.get(name, set()))
    }


def differences(stored: Mapping[str, Any], cfg: Config) -> list[str]:
    """One line for each setting that would make the resumed run another run."""
    current = parse_settings(cfg.pretty_text)  # as it would be stored
    validates = bool(stored.get('val_dataloader') and current.get('val_dataloader'))
    before, now = _decisive(stored, validates), _decisive(current, validates)

    def shown(values: dict[str, Any], path: str) -> str:
        return repr(values[path]) if path in values else 'not set'

    return [
        f'{path} was {shown(before, path)} and is now {shown(now, path)}'
        for path in {**before, **now}
        if shown(before, path) != shown(now, path)
        and before.get(path, _ABSENT) != now.get(path, _ABSENT)
    ]


def _with_free_settings(stored: Any, current: Any) -> Any:
    """`stored`, with the paths, workers, logging and length of `current`."""
    if isinstance(stored, dict) and isinstance(current, dict):
        kept = {k: _with_free_settings(v, current.get(k)) for k, v in stored.items()}
        if type_name(stored) != type_name(current):
            return kept
        return kept | {key: value for key, value in current.items() if key in _FREE}
    if isinstance(stored, list) and isinstance(current, list):
        rest = list(current)
        for index, item in enumerate(stored):  # by type, in case a transform has been added
            twins = [
                other
                for other in rest
                if isinstance(item, dict) and isinstance(other, dict)
                if type_name(other) == type_name(item)
            ]
            if twins:
                rest.remove(twins[0])
                stored[index] = _with_free_settings(item, twins[0])
    return stored


def adopt_stored_settings(cfg: Config, checkpoint: Mapping[str, Any], source: str) -> list[str]:
    """Let a run that an earlier version began go on as it was, as configs and defaults change.

    Options from the command line still apply. Returns what the config's file would have changed.
    """
    record = checkpoint.get('meta', {}).get('focus', {})
    name = Path(cfg.filename or '').stem
    same_file = checkpoint.get('meta', {}).get('experiment_name', '').startswith(name)
    if record.get('begun_in_format', record.get('format')) != 1 or not same_file:
        return []
    stored = stored_settings(checkpoint, source)
    if 'model' not in stored or not (changed := differences(stored, cfg)):
        return []
    current = cfg.to_dict()
    for part in _COMPARED:
        if part == 'default_hooks':
            if (saving := cfg.get(part, {}).get('checkpoint')) is not None:
                before = stored.get(part, {}).get('checkpoint') or {}
                saving.update({key: before.get(key) for key in ('save_best', 'rule')})
        elif current.get(part) is not None or 'val_' not in part:
            cfg[part] = _with_free_settings(copy.deepcopy(stored.get(part)), current.get(part))
    merge_options(cfg, merged_options(cfg))
    return changed
