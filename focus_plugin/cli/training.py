"""`focus train` and `focus test`, with MMPretrain's flags."""

import argparse
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import FocusError
from ..garbage import collector_paused
from ..shipped import shipped_configs
from .arguments import Commands, add_command, overwrite_argument
from .data import add_data_arguments, add_overlap_argument, data_options


def add_commands(commands: Commands) -> None:
    add_command(
        commands,
        'train',
        'train a model from a config',
        _train_arguments,
        _train,
        'focus train simclr_focus --data-root data/mine --gaze-root data/maps',
    )
    add_command(
        commands,
        'test',
        'score a checkpoint on the test split',
        _test_arguments,
        _test,
        'focus test finetune work_dirs/finetune/best_*.pth --data-root data/mine',
    )


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add('config', help=f'a config file, or a shipped one: {", ".join(shipped_configs())}')
    add('--data-root', metavar='DIR', help='the folder of images')
    add('--gaze-root', metavar='PATH', help='a map folder that mirrors the data root, or one map')
    add(
        '--cfg-options',
        nargs='+',
        action='extend',
        metavar='KEY=VALUE',
        help='override settings by path (train_cfg.max_epochs=9) or by type (FocusViews.scale=96)',
    )


def _run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    add = parser.add_argument
    add_data_arguments(parser)
    add('--fold', type=int, metavar='K', help='the fold of `focus split --folds` to hold out')
    add_overlap_argument(parser)
    add('--work-dir', metavar='DIR', help='where logs and checkpoints go')
    add('--amp', action='store_true', help='use mixed precision')
    add('--no-pin-memory', action='store_true', help="turn off the loaders' pin_memory")
    add('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    add('--local_rank', '--local-rank', type=int, default=0, help='set by launchers')


def _train_arguments(parser: argparse.ArgumentParser) -> None:
    _run_arguments(parser)
    add = parser.add_argument
    add(
        '--backbone',
        metavar='WEIGHTS',
        help='start from a checkpoint or hf://timm/NAME, with its architecture and normalisation',
    )
    add('--resume', nargs='?', const='auto', help="continue from a file, or the work dir's latest")
    add('--allow-changes', action='store_true', help='resume although settings have changed')
    add('--no-validate', action='store_true', help='skip validation')
    add('--auto-scale-lr', action='store_true', help='scale the learning rate to the global batch')
    add('--no-persistent-workers', action='store_true', help='restart the workers each epoch')


def _test_arguments(parser: argparse.ArgumentParser) -> None:
    _run_arguments(parser)
    add = parser.add_argument
    add('checkpoint')
    add('--out', metavar='FILE', help='a file for the results')
    add('--out-item', choices=['metrics', 'pred'], help='what --out gets (default: pred)')
    overwrite_argument(add)
    add('--show', action='store_true', help='show predictions in a window')
    add('--show-dir', metavar='DIR', help='save images of the predictions here')
    add('--interval', type=int, default=1, help='show or save every Nth sample')
    add('--wait-time', type=float, default=2, help='seconds to show each')
    add('--tta', action='store_true', help='use test-time augmentation')


def _config(args: argparse.Namespace, flags: dict[str, Any], backbone: str | None) -> Any:
    """The config with the flags' settings, then `--cfg-options`, which win."""
    from ..apis.train import LOADERS, load_config, set_data_options
    from ..engine.options import parse_options

    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    if args.allow_overlap:
        flags['allow_overlap'] = True
    options = {'launcher': args.launcher, **flags, **parse_options(args.cfg_options)}
    cfg = load_config(args.config, args.data_root, args.gaze_root, args.work_dir, options, backbone)
    set_data_options(cfg, **data_options(args), fold=args.fold)
    for loader in filter(None, map(cfg.get, LOADERS)):
        if args.no_pin_memory:
            loader.pin_memory = False
        if getattr(args, 'no_persistent_workers', False):
            loader.persistent_workers = False
    return cfg


@contextmanager
def _stack_imported() -> Iterator[None]:
    """The garbage collector would scan the modules again and again, for a second or more."""
    with collector_paused():
        import mmpretrain.datasets
        import mmpretrain.models  # noqa: F401

        from ..apis import train  # noqa: F401

        gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@_stack_imported()
def _train(args: argparse.Namespace) -> None:
    from ..apis.train import resume_if_begun, train

    flags: dict[str, Any] = {}
    if args.resume not in (None, 'auto'):
        flags |= {'resume': True, 'load_from': args.resume}
    if args.allow_changes:
        flags['allow_changes'] = True
    if args.auto_scale_lr:
        flags['auto_scale_lr.enable'] = True
    cfg = _config(args, flags, args.backbone)
    if not cfg.get('train_dataloader'):
        raise FocusError(f'{args.config} has no `train_dataloader`. Give a training config.')
    if args.no_validate:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    if args.resume == 'auto':
        resume_if_begun(cfg)
    if args.amp and cfg.optim_wrapper.get('type') != 'AutoAmpOptimWrapper':
        cfg.optim_wrapper.type = 'AmpOptimWrapper'
    train(cfg)


@_stack_imported()
def _test(args: argparse.Namespace) -> None:
    from ..apis.backbone import apply_backbone
    from ..apis.test import add_flip_tta, test
    from ..engine.options import merged_options

    if args.out_item and not args.out:
        raise FocusError('--out-item needs --out FILE.')
    flags: dict[str, Any] = {'load_from': args.checkpoint, 'resume': False}
    if args.amp:
        flags['test_cfg.fp16'] = True
    if args.show or args.show_dir:
        flags['default_hooks.visualization'] = {
            'type': 'VisualizationHook',
            'enable': True,
            'show': args.show,
            'wait_time': args.wait_time,
            'out_dir': args.show_dir,
            'interval': args.interval,
        }
    cfg = _config(args, flags, None)
    if not cfg.get('test_dataloader'):
        raise FocusError(
            f'{args.config} has no `test_dataloader`. Score a pre-trained backbone with '
            '`focus probe`.'
        )
    if cfg.model.get('backbone'):  # it may have been trained with --backbone
        apply_backbone(cfg, args.checkpoint, merged_options(cfg))
    if args.tta:
        add_flip_tta(cfg)
    test(cfg, args.out, args.out_item or 'pred', args.overwrite)
