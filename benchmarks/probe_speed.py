"""`focus probe` against MMPretrain's own 100-epoch linear-probe config, on one ResNet-50.

    python benchmarks/probe_speed.py data/knee resnet50.safetensors

The probe does its whole job: leak check, features, five fractions, three seeds and intervals. The
upstream config (MoCo v2's) trains on all the labels, with validation after each epoch as shipped, a
batch of 256 and every core. It runs for `--epochs` of its 100; nothing is extrapolated. With
`--epochs 100` the ratio of the two times is the full one for a single fraction and seed. Imports
are outside both timings.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from focus_plugin.apis.probe import probe
from focus_plugin.evaluation.data import LabelledData
from focus_plugin.parallel import usable_cores

UPSTREAM = 'mocov2/benchmarks/resnet50_8xb32-linear-steplr-100e_in1k.py'


class EpochClock(Hook):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def after_val_epoch(self, runner: Runner, metrics: dict | None = None) -> None:
        self.ends.append(time.perf_counter())


def run_upstream(args: argparse.Namespace, folder: str) -> list[float]:
    """Returns the seconds of each epoch after the first."""
    import mmpretrain

    config = Config.fromfile(Path(mmpretrain.__file__).parent / '.mim/configs' / UPSTREAM)
    classes = len(list(Path(args.data_root, 'train').iterdir()))
    config.model.backbone.init_cfg = dict(type='Pretrained', checkpoint=args.weights)
    config.model.head.update(num_classes=classes, topk=(1,))
    config.data_preprocessor.num_classes = classes
    for split in ('train', 'val'):
        loader = config[f'{split}_dataloader']
        loader.update(batch_size=args.batch_size, num_workers=max(1, usable_cores() - 1))
        # What MMPretrain's tools/train.py adds.
        loader.update(pin_memory=True, persistent_workers=True)
        loader.collate_fn = dict(type='default_collate')
        loader.dataset = dict(
            type='CustomDataset',
            data_root=f'{args.data_root}/{split}',
            pipeline=loader.dataset.pipeline,
        )
    config.val_evaluator.topk = (1,)
    config.train_cfg.max_epochs = args.epochs
    config.update(work_dir=folder, log_level='ERROR')
    # The upstream config saves every tenth epoch, so a short run should not pay for a save.
    config.default_hooks.checkpoint.save_last = False
    runner, clock = Runner.from_cfg(config), EpochClock()
    runner.register_hook(clock)
    runner.train()
    # Stop the loaders now: the garbage collector would wait for them inside a later timing.
    runner.train_dataloader._iterator = runner.val_dataloader._iterator = None
    return [end - start for start, end in pairwise(clock.ends)]


def run_probe(args: argparse.Namespace, folder: str) -> None:
    os.environ['FOCUS_CACHE_DIR'] = f'{folder}/cache'  # so that each repeat extracts the features
    data = LabelledData.of_folder(args.data_root, patient_pattern=args.patient_pattern)
    probe(args.weights, data, folder)


def spread(seconds: list[float]) -> dict[str, float]:
    values = dict(median=statistics.median(seconds), min=min(seconds), max=max(seconds))
    return {name: round(value, 2) for name, value in values.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('data_root', help='train/, val/ and test/, with class folders')
    parser.add_argument('weights', help='ResNet-50 weights: a file, or hf://timm/resnet50.tv_in1k')
    parser.add_argument('--epochs', type=int, default=2, help='of the upstream config; at least 2')
    parser.add_argument('--repeats', type=int, default=3)
    parser.add_argument('--batch-size', type=int, default=256)
    parser.add_argument('--patient-pattern', default=r'^\d+')
    args = parser.parse_args()
    if args.epochs < 2:
        parser.error('--epochs must be at least 2, as the first epoch includes the start')
    import mmpretrain.models  # noqa: F401
    import sklearn.metrics  # noqa: F401
    import timm  # noqa: F401

    probes, upstream, epochs = [], [], []
    for _ in range(args.repeats):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            run_probe(args, folder)
            middle = time.perf_counter()
            epochs += run_upstream(args, folder)
            probes.append(middle - start)
            upstream.append(time.perf_counter() - middle)
        print(f'probe {probes[-1]:.1f} s, upstream {upstream[-1]:.1f} s', flush=True)
    report = {
        'device': torch.cuda.get_device_name() if torch.cuda.is_available() else 'CPU',
        'cores': usable_cores(),
        'probe_seconds': spread(probes),
        f'upstream_seconds_for_{args.epochs}_of_100_epochs': spread(upstream),
        'upstream_seconds_an_epoch_after_the_first': spread(epochs),
        'probe_costs_as_many_upstream_epochs': round(
            statistics.median(probes) / statistics.median(epochs), 2
        ),
    }
    print(json.dumps(report, indent=1))


if __name__ == '__main__':
    main()
