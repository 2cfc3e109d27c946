"""Plain training against GRM, cutout and mixup on the pneumonia X-rays, over several seeds.

Each run is the shipped recipe with fewer epochs. Its best epoch on the validation split, which
is held out by patient, is scored once on the test split. The JSON file is rewritten after each run.

    python benchmarks/grm_pneumonia.py --data-root data/pneumonia --epochs 4 --out pneumonia.json
"""

import argparse
import json
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from focus_plugin.files import write_text
from focus_plugin.parallel import usable_cores

RECIPE = Path(__file__).parents[1] / 'configs/grm/resnet50_pneumonia.py'
NO_GRM = {'GuidedRandomMaskHook.prob': 0}
METHODS = {
    'plain': NO_GRM,
    'grm': {},
    'cutout': {**NO_GRM, 'Cutout.prob': 1.0},
    'mixup': {**NO_GRM, 'model.train_cfg.augments': dict(type='Mixup', alpha=0.2)},
}
WEIGHTS = {18: 'hf://timm/resnet18.tv_in1k', 50: 'hf://timm/resnet50.tv_in1k'}


def run(args: argparse.Namespace, method: str, seed: int, work_dir: Path) -> dict:
    import torch

    from focus_plugin.apis.train import load_config, parse_options, train

    start = time.perf_counter()
    options = {
        'model.backbone.depth': args.depth,
        'model.backbone.init_cfg.checkpoint': args.weights or WEIGHTS[args.depth],
        'model.head.in_channels': 2048 if args.depth == 50 else 512,
        'train_cfg.max_epochs': args.epochs,
        'randomness.seed': seed,
        'Resize.scale': (args.size, args.size),
        'Cutout.shape': args.size // 4,
        'train_dataloader.num_workers': args.workers,
        'val_dataloader.num_workers': 0,
        'test_dataloader.num_workers': 0,
        # Runs that share a GPU repay neither tuning nor compiling, and need only their best epoch.
        'env_cfg.cudnn_benchmark': False,
        'FastTrainingHook.compile': False,
        'CheckpointHook.interval': -1,
        'CheckpointHook.save_last': False,
        'log_level': 'ERROR',
        **METHODS[method],
        **parse_options(args.cfg_options),
    }
    runner = train(load_config(RECIPE, args.data_root, work_dir=work_dir, cfg_options=options))
    hub = runner.message_hub
    validation = hub.get_scalar('val/accuracy/top1').data[0].tolist()
    shares = hub.log_scalars.get('train/masked_share')
    best = runner.load_checkpoint(hub.get_info('best_ckpt'))
    return {
        'method': method,
        'seed': seed,
        'validation by epoch': [round(accuracy, 2) for accuracy in validation],
        'best epoch': best['meta']['epoch'],
        'test': round(runner.test()['accuracy/top1'], 2),
        'masked share': round(float(shares.mean()), 4) if shares else 0,
        'images': [
            len(loader.dataset)
            for loader in (runner.train_dataloader, runner.val_dataloader, runner.test_dataloader)
        ],
        'device': torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU',
        'seconds': round(time.perf_counter() - start),
    }


def summary(runs: list[dict]) -> dict[str, dict]:
    scores = {
        method: [run['test'] for run in runs if run['method'] == method] for method in METHODS
    }
    return {
        method: {
            'runs': len(tests),
            'test mean': round(statistics.mean(tests), 2),
            'test sd': round(statistics.stdev(tests), 2) if len(tests) > 1 else None,
        }
        for method, tests in scores.items()
        if tests
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--data-root', default='data/pneumonia')
    parser.add_argument('--out', required=True, help='a JSON file')
    parser.add_argument('--weights', help="ImageNet weights; timm's by default")
    parser.add_argument('--depth', type=int, choices=WEIGHTS, default=50)
    parser.add_argument('--size', type=int, default=224)
    parser.add_argument('--epochs', type=int, default=4)
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS))
    parser.add_argument('--seeds', type=int, nargs='+', default=[0, 1, 2])
    parser.add_argument(
        '--parallel', type=int, default=min(12, usable_cores()), help='runs at once'
    )
    parser.add_argument('--workers', type=int, default=1, help='loader workers of each run')
    parser.add_argument('--work-dir', help='keep logs and checkpoints here')
    parser.add_argument('--cfg-options', nargs='+', metavar='KEY=VALUE')
    args = parser.parse_args()

    if args.parallel > 1:
        os.environ['OMP_NUM_THREADS'] = '1'
    runs = []
    spawn = multiprocessing.get_context('spawn')
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(args.parallel, spawn) as pool,
    ):
        pending = [
            pool.submit(run, args, method, seed, Path(args.work_dir or scratch, f'{method}_{seed}'))
            for seed in args.seeds
            for method in args.methods
        ]
        try:
            for finished in as_completed(pending):
                runs.append(finished.result())
                print(runs[-1], flush=True)
                result = {'settings': vars(args), 'summary': summary(runs), 'runs': runs}
                write_text(args.out, json.dumps(result, indent=1))
        except BaseException:
            for process in multiprocessing.active_children():
                process.kill()
            raise
    print(json.dumps(summary(runs), indent=1))


if __name__ == '__main__':
    main()
