"""`focus train` and `focus test`, with MMPretrain's flags."""

import argparse
import os
from typing import Any

from ..errors import FocusError


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('config', help='a config file, or the name of a shipped one')
    parser.add_argument('--data-root', help='the folder that holds train/, val/ and test/')
    parser.add_argument('--gaze-root', help='a map folder that mirrors the data root, or one map')
    parser.add_argument(
        '--cfg-options',
        nargs='+',
        action='extend',
        metavar='KEY=VALUE',
        help='override settings by path (train_cfg.max_epochs=9) or by type (FocusViews.scale=96)',
    )


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_arguments(parser)
    parser.add_argument('--work-dir', help='where logs and checkpoints go')
    parser.add_argument('--amp', action='store_true', help='use mixed precision')
    parser.add_argument('--no-pin-memory', action='store_true', help="turn off loaders' pin_memory")
    parser.add_argument('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    parser.add_argument(
        '--local_rank', '--local-rank', type=int, default=0, help='set by launchers'
    )


def add_commands(commands: 'argparse._SubParsersAction[argparse.ArgumentParser]') -> None:
    train = commands.add_parser('train', help='train a model from a config')
    _add_run_arguments(train)
    train.add_argument(
        '--resume', nargs='?', const='auto', help="continue from a file, or the work dir's latest"
    )
    train.add_argument('--no-validate', action='store_true', help='skip validation')
    train.add_argument('--auto-scale-lr', action='store_true', help='scale it to the global batch')
    train.add_argument(
        '--no-persistent-workers', action='store_true', help='restart them each epoch'
    )
    train.set_defaults(run=_train)

    test = commands.add_parser('test', help='score a checkpoint on the test split')
    _add_run_arguments(test)
    test.add_argument('checkpoint')
    test.add_argument('--out', help='a file for the results')
    test.add_argument('--out-item', choices=['metrics', 'pred'], help='what --out gets (pred)')
    test.add_argument('--show', action='store_true', help='show predictions in a window')
    test.add_argument('--show-dir', help='save pictures of predictions here')
    test.add_argument('--interval', type=int, default=1, help='picture every Nth sample')
    test.add_argument('--wait-time', type=float, default=2, help='seconds to show each')
    test.add_argument('--tta', action='store_true', help='test-time augmentation')
    test.set_defaults(run=_test)


def _config(args: argparse.Namespace, flags: dict[str, Any]) -> Any:
    """The config with the flags' settings, then `--cfg-options`, which win."""
    from ..apis.train import LOADERS, load_config, merge_options, parse_options

    os.environ.setdefault('LOCAL_RANK', str(args.local_rank))
    cfg = load_config(args.config, args.data_root, args.gaze_root, args.work_dir)
    for loader in filter(None, map(cfg.get, LOADERS)):
        if args.no_pin_memory:
            loader.pin_memory = False
        if getattr(args, 'no_persistent_workers', False):
            loader.persistent_workers = False
    merge_options(cfg, {'launcher': args.launcher, **flags, **parse_options(args.cfg_options)})
    return cfg


def _train(args: argparse.Namespace) -> None:
    from ..apis.train import train

    flags: dict[str, Any] = {}
    if args.no_validate:
        flags |= dict.fromkeys(('val_cfg', 'val_dataloader', 'val_evaluator'))
    if args.resume:
        flags |= {'resume': True, 'load_from': None if args.resume == 'auto' else args.resume}
    if args.auto_scale_lr:
        flags['auto_scale_lr.enable'] = True
    cfg = _config(args, flags)
    if not cfg.get('train_dataloader'):
        raise FocusError(f'{args.config} has no `train_dataloader`. Give a training config.')
    if args.amp and cfg.optim_wrapper.get('type') != 'AutoAmpOptimWrapper':
        cfg.optim_wrapper.type = 'AmpOptimWrapper'
    train(cfg)


def _test(args: argparse.Namespace) -> None:
    from ..apis.test import add_flip_tta, test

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
    cfg = _config(args, flags)
    if not cfg.get('test_dataloader'):
        raise FocusError(
            f'{args.config} has no `test_dataloader`. Score a pre-trained backbone with '
            '`focus probe`.'
        )
    if args.tta:
        add_flip_tta(cfg)
    test(cfg, args.out, args.out_item or 'pred')
