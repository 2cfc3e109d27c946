"""What KnnHook logs for healthy and collapsed backbones, and what a learning rate does to DINOv2.

    python benchmarks/backbones.py collapse --data-root data/knee
    python benchmarks/backbones.py rates --data-root data/brain/images --gaze-root data/brain/masks

Both use the training and validation splits only.
"""

import argparse
import tempfile

import numpy as np
import torch
from torch.nn.functional import cosine_similarity

from focus_plugin.apis.train import load_config, train
from focus_plugin.datasets.index import load_index
from focus_plugin.engine.hooks.knn import effective_rank, knn_accuracy, spread
from focus_plugin.evaluation.inference import device_of, load_batches, run_network
from focus_plugin.models.backbones import Backbone, load_backbone, pooled

DINOV2 = 'hf://timm/vit_small_patch14_dinov2.lvd142m'
SIZE = 112
RECKLESS = {'optim_wrapper.paramwise_cfg': None}
RATES = {
    'simclr_focus_vit': {},
    'the same, with 1e-3 for the backbone': RECKLESS,
    'the same, with no block frozen': RECKLESS | {'model.backbone.frozen_stages': -1},
}


class Sample:
    """A fixed sample of the training and validation images."""

    def __init__(self, data_root: str, images: int) -> None:
        splits = [load_index(data_root).split(name) for name in ('train', 'val')]
        self.splits = [
            split.select(np.random.default_rng(0).permutation(len(split))[:images])
            for split in splits
        ]

    def batches(self, backbone: Backbone, split: int) -> list:
        files, device = self.splits[split].files, device_of(backbone.module)
        return list(load_batches(files, backbone.preprocessing, device, None))

    def report(self, name: str, backbone: Backbone) -> None:
        module = backbone.module.eval()
        bank, queries = (
            torch.cat(
                [pooled(out) for _, out in run_network(module, part, device_of(module))]
            ).cpu()
            for part in (self.batches(backbone, 0), self.batches(backbone, 1))
        )
        labels = [torch.as_tensor(split.labels) for split in self.splits]
        accuracy = knn_accuracy(bank, labels[0], queries, labels[1], 20)
        scores = f'{accuracy:.1f} | {spread(bank):.4f} | {effective_rank(bank):.1f}'
        print(f'| {name} | {scores} |', flush=True)


def pull_together(backbone: Backbone, batches: list, steps: int, rate: float) -> None:
    """Train with no negative pairs, so that the best backbone gives every image one vector."""
    module = backbone.module.train()
    optimizer = torch.optim.AdamW(module.parameters(), rate)
    for step in range(steps):
        features = pooled(module(batches[step % len(batches)].inputs(device_of(module))))
        optimizer.zero_grad()
        (1 - cosine_similarity(features, features.roll(1, 0))).mean().backward()
        optimizer.step()


def collapse(args: argparse.Namespace) -> None:
    sample = Sample(args.data_root, 256)
    for source in ('hf://timm/resnet50', 'hf://timm/convnext_tiny.fb_in22k', DINOV2):
        sample.report(source, load_backbone(source, size=SIZE))
    for source, name in [('random', 'resnet18'), ('random', 'vit_tiny_patch16_224')]:
        backbone = load_backbone(source, name, SIZE)
        batches = sample.batches(backbone, 0)
        # The hook's first check comes after an epoch, when BatchNorm has seen the data.
        for layer in backbone.module.modules():
            layer.momentum = None
        list(run_network(backbone.module.train(), batches, device_of(backbone.module)))
        sample.report(f'{source} {name}', backbone)
    for source in ('hf://timm/resnet18', DINOV2):
        backbone = load_backbone(source, size=SIZE)
        if source != DINOV2:
            sample.report(source, backbone)
        steps = 8 if source == DINOV2 else 40
        pull_together(backbone, sample.batches(backbone, 0), steps, 1e-3)
        sample.report(f'{source} after {steps} steps with no negative pairs', backbone)


def rates(args: argparse.Namespace) -> None:
    sample = Sample(args.data_root, 1024)
    sample.report('DINOv2-S as published', load_backbone(DINOV2, size=SIZE).with_layers(['last']))
    short = {
        'FocusViews.scale': SIZE,
        'FocusViews.mask.keep': 0,
        'train_cfg.max_epochs': 1,
        'train_dataloader.batch_size': 32,
        'train_dataloader.num_workers': 0,
        'default_hooks.knn': None,
        'log_level': 'ERROR',
    }
    for name, options in RATES.items():
        with tempfile.TemporaryDirectory() as work_dir:
            roots = args.data_root, args.gaze_root, work_dir
            train(load_config('simclr_focus_vit', *roots, cfg_options=short | options))
            sample.report(name, load_backbone(f'{work_dir}/epoch_1.pth'))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('measure', choices=('collapse', 'rates'))
    parser.add_argument('--data-root', required=True)
    parser.add_argument('--gaze-root')
    arguments = parser.parse_args()
    print('| Backbone | knn/accuracy | knn/spread | knn/rank |\n|---|---|---|---|')
    dict(collapse=collapse, rates=rates)[arguments.measure](arguments)
