"""From a config and the command line's choices to a run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config, DictAction
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

from ..config_tree import datasets_in, dicts_in, of_type
from ..errors import FocusError
from ..files import PathLike
from ..parallel import usable_cores
from ..shipped import find_config

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def parse_options(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`KEY=VALUE` words, read as MMEngine's `--cfg-options` reads them."""
    options = {}
    for pair in pairs or ():
        key, equals, value = pair.partition('=')
        if not equals:
            raise FocusError(f'--cfg-options takes KEY=VALUE, and got {pair!r}.')
        options[key] = DictAction._parse_iterable(value)
    return options


def merge_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """Like `merge_from_dict`, and `FocusViews.crop.keep` reaches every item of that type."""
    for key, value in options.items():
        first, *rest = key.split('.')
        if not (rest and first[:1].isupper() and first not in cfg):
            try:
                cfg.merge_from_dict({key: value})
            except (KeyError, TypeError) as error:
                raise FocusError(f'{key} is no setting of {cfg.filename}. Check it.') from error
            continue
        if not (items := of_type(cfg._cfg_dict, first)):
            raise FocusError(f'{key} names {first}, which {cfg.filename} does not use.')
        for item in items:
            for name in rest[:-1]:
                if item.get(name) is None:
                    item[name] = {}
                item = item[name]
            item[rest[-1]] = value
    import_modules_from_strings(**cfg.get('custom_imports') or {'imports': None})


def _read(path: Path) -> Config:
    try:
        return Config.fromfile(path)
    except FocusError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        reason = str(error).strip().partition('\n')[0]
        raise FocusError(
            f'{path} cannot be read as a config: {type(error).__name__}: {reason}'
        ) from error


def load_config(
    name: PathLike,
    data_root: PathLike | None = None,
    gaze_root: PathLike | None = None,
    work_dir: PathLike | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Config:
    """Read a config file, or a shipped config by its name, and point it at the data."""
    path = find_config(name)
    cfg = _read(path)
    cfg.work_dir = os.fspath(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    for loader in filter(None, map(cfg.get, LOADERS)):
        loader.setdefault('pin_memory', True)
        loader.setdefault('persistent_workers', True)
        loader.setdefault('collate_fn', {'type': 'default_collate'})
        for dataset in datasets_in(loader) if data_root else ():
            dataset.setdefault('data_root', None)
    for step in of_type(cfg._cfg_dict, 'LoadGazeMap') if gaze_root else ():
        step.setdefault('gaze_root', None)
    for settings in dicts_in(cfg._cfg_dict):
        for key, root in (('data_root', data_root), ('gaze_root', gaze_root)):
            if root and key in settings:
                settings[key] = os.fspath(root)
    for dataset in datasets_in([cfg.get(name) for name in LOADERS]) if data_root else ():
        for step in of_type(dataset['pipeline'], 'LoadGazeMap'):
            # Stock data sets do not tell their samples the root.
            if not of_type(dataset, 'MedicalImageDataset'):
                step['img_root'] = dataset['data_root']
    merge_options(cfg, cfg_options or {})
    return cfg


def build_runner(cfg: Config) -> Runner:
    # What a batch holds does not depend on the number of workers, so this changes no result.
    cores = max(1, usable_cores() // int(os.environ.get('LOCAL_WORLD_SIZE', 1)))
    for loader in filter(None, map(cfg.get, LOADERS)):
        loader['num_workers'] = min(loader.get('num_workers', 0), cores)
        if not loader['num_workers']:
            loader['persistent_workers'] = False
            loader.pop('prefetch_factor', None)
        if not torch.cuda.is_available():
            loader['pin_memory'] = False
    for name in ('fast', 'knn'):  # the Runner lets None remove its own hooks only
        if (cfg.get('default_hooks') or {}).get(name, True) is None:
            del cfg.default_hooks[name]
    return RUNNERS.build(cfg) if 'runner_type' in cfg else Runner.from_cfg(cfg)


def train(cfg: Config) -> Runner:
    runner = build_runner(cfg)
    runner.train()
    return runner
