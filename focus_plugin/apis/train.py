"""From a config and the command line's choices to a run."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS
from mmengine.runner import Runner

from ..config_tree import datasets_in, dicts_in, of_type, type_name
from ..engine.from_data import OUR_DATASETS
from ..engine.options import merge_options
from ..engine.work_dir import latest_checkpoint
from ..errors import FocusError
from ..files import PathLike
from ..images.memory import unchanging_data
from ..parallel import usable_cores
from ..shipped import find_config
from .backbone import apply_backbone

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')


def _read(path: Path) -> Config:
    # Last, so that `custom_imports` finds a module beside the config, which hides no other.
    if (folder := str(path.parent.absolute())) not in sys.path:
        sys.path.append(folder)
    try:
        return Config.fromfile(path)
    except FocusError:
        raise
    except Exception as error:  # a config is a program, and can fail in any way
        if isinstance(error, ImportError) and 'custom modules' in str(error):
            raise FocusError(
                f'{path}: `custom_imports` failed ({error.__cause__}). Install that module, or '
                'put it beside the config or on PYTHONPATH.'
            ) from error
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
    backbone: str | None = None,
) -> Config:
    """Read a config file, or a shipped config by its name, and point it at the data.

    Args:
        name: A config's path, or a shipped config's name.
        data_root: The folder of images, for every data set in the config.
        gaze_root: A map folder or one map, for every transform that loads maps.
        work_dir: Where logs and checkpoints go. By default, `work_dirs/` and the config's name.
        cfg_options: Settings by their path or type, as `--cfg-options` takes them.
        backbone: Weights to start from, which bring their architecture and normalisation.
    """
    path = find_config(name)
    cfg = _read(path)
    cfg.work_dir = os.fspath(work_dir or cfg.get('work_dir') or Path('work_dirs', path.stem))
    for loader in filter(None, map(cfg.get, LOADERS)):
        loader.setdefault('pin_memory', True)
        loader.setdefault('persistent_workers', True)
        loader.setdefault('collate_fn', {'type': 'default_collate'})
        for dataset in datasets_in(loader) if data_root else ():
            dataset.setdefault('data_root', None)
    for transform in of_type(cfg._cfg_dict, 'LoadGazeMap') if gaze_root else ():
        transform.setdefault('gaze_root', None)
    for settings in dicts_in(cfg._cfg_dict):
        for key, root in (('data_root', data_root), ('gaze_root', gaze_root)):
            if root and key in settings:
                settings[key] = os.fspath(root)
    for dataset in datasets_in([cfg.get(name) for name in LOADERS]) if data_root else ():
        for transform in of_type(dataset['pipeline'], 'LoadGazeMap'):
            # Upstream data sets do not tell their samples the root.
            if not of_type(dataset, 'MedicalImageDataset'):
                transform['img_root'] = dataset['data_root']
    merge_options(cfg, cfg_options or {})
    apply_backbone(cfg, backbone, cfg_options or ())
    return cfg


def set_data_options(cfg: Config, **options: Any) -> None:
    """Give every data set the `fold` and the options of `load_index` that are not None."""
    options = {key: value for key, value in options.items() if value is not None}
    for dataset in datasets_in([cfg.get(name) for name in LOADERS]):
        ours = type_name(dataset) in OUR_DATASETS
        if not ours and (unknown := options.keys() - {'ann_file', 'patient_pattern'}):
            raise FocusError(
                f'--{min(unknown)} needs MedicalImageDataset, and {cfg.filename} uses '
                f'{type_name(dataset)}. Change its `type`.'
            )
        dataset.update({k: v for k, v in options.items() if ours or k == 'ann_file'})
        if not ours and 'patient_pattern' in options:
            merge_options(
                cfg, {'default_hooks.lineage.patient_pattern': options['patient_pattern']}
            )


def resume_if_begun(cfg: Config) -> None:
    """Continue from the work dir's latest checkpoint. With none, start as the config says."""
    cfg.resume = latest_checkpoint(cfg.work_dir) is not None
    if cfg.resume:
        cfg.load_from = None


def build_runner(cfg: Config) -> Runner:
    """The runner that the config names, or else `FocusRunner`."""
    cfg.setdefault('runner_type', 'FocusRunner')
    # Under FocusRunner a batch does not depend on the number of workers, so no result changes.
    cores = max(1, usable_cores() // int(os.environ.get('LOCAL_WORLD_SIZE', 1)))
    for loader in filter(None, map(cfg.get, LOADERS)):
        if cfg.runner_type == 'FocusRunner':
            loader['num_workers'] = min(loader.get('num_workers', 0), cores)
        if not loader.get('num_workers'):
            loader['persistent_workers'] = False
            loader.pop('prefetch_factor', None)
        if not torch.cuda.is_available():
            loader['pin_memory'] = False
    return RUNNERS.build(cfg)


def train(cfg: Config, hooks: Iterable[Hook] = ()) -> Runner:
    """Train a config. `hooks` are added to the runner, and are no part of the stored config."""
    with unchanging_data():
        runner = build_runner(cfg)
        for hook in hooks:
            runner.register_hook(hook)
        runner.train()
    return runner


__all__ = [
    *('LOADERS', 'build_runner', 'load_config', 'merge_options', 'parse_options'),
    *('resume_if_begun', 'set_data_options', 'train'),
]
