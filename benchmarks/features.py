"""Frozen features on a CPU, from files, beside plain timm loops.

    python benchmarks/features.py DATA_ROOT resnet50.tv_in1k

The arms take turns on each part of the images, with an empty cache. Each arm's mean features then
get the same probe, and its best validation accuracy. The test split is not read.
"""

import argparse
import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.ao.quantization import get_default_qconfig_mapping, quantize_dynamic, quantize_fx
from torchvision import transforms

from focus_plugin.evaluation.data import LabelledData
from focus_plugin.evaluation.features import Features
from focus_plugin.evaluation.linear_probe import ProbeFitter
from focus_plugin.models.backbones import load_backbone

Arm = Callable[[list[Path]], Tensor]
SIDE, BATCH, PART = 224, 32, 128


def plain_loops(name: str, calibration: list[Path]) -> dict[str, Arm]:
    is_vit = name.startswith('vit')
    size = dict(img_size=SIDE) if is_vit else {}
    model = timm.create_model(name, pretrained=True, num_classes=0, global_pool='', **size).eval()
    normalise = transforms.Normalize(model.pretrained_cfg['mean'], model.pretrained_cfg['std'])
    load = transforms.Compose([transforms.Resize((SIDE, SIDE)), transforms.ToTensor(), normalise])

    def batches(files: list[Path]) -> list[Tensor]:
        return torch.stack([load(Image.open(file).convert('RGB')) for file in files]).split(BATCH)

    def loop(network: nn.Module, layout: torch.memory_format, bfloat16: bool = True) -> Arm:
        def run(files: list[Path]) -> Tensor:
            with torch.autocast('cpu', torch.bfloat16, bfloat16):
                outputs = [network(b.contiguous(memory_format=layout)) for b in batches(files)]
            features = torch.cat(outputs).float()
            return features[:, 1:].mean(1) if is_vit else features.mean((2, 3))

        return run

    if is_vit:
        quantised = quantize_dynamic(model, {nn.Linear})
    else:
        (example,) = batches(calibration)
        mapping = get_default_qconfig_mapping('x86')
        observed = quantize_fx.prepare_fx(copy.deepcopy(model), mapping, (example,))
        observed(example)
        quantised = quantize_fx.convert_fx(observed)
    last = torch.channels_last
    return {
        'timm, bfloat16': loop(model, torch.contiguous_format),
        'timm, bfloat16, channels-last': loop(copy.deepcopy(model).to(memory_format=last), last),
        'timm, int8': loop(quantised, last, bfloat16=False),
    }


def ours(name: str) -> dict[str, Arm]:
    backbone = load_backbone(f'hf://timm/{name}', size=SIDE)

    def arm(layers: list[int]) -> Arm:
        features = Features(backbone, layers, name)
        return lambda files: features.read(files)[-1].float().mean((2, 3))

    middle, last = backbone.middle_layer, backbone.layer_count
    return {'ours, middle and last layer': arm([middle, last]), 'ours, middle layer': arm([middle])}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('data_root')
    parser.add_argument('name', help="timm's name for a ResNet or a ViT, with its tag")
    parser.add_argument('--images', type=int, default=768, help='of each split, at most')
    args = parser.parse_args()
    data, rng = LabelledData.of_folder(args.data_root, with_test=False), np.random.default_rng(0)
    splits = {
        name: split.select(rng.permutation(len(split))[: args.images])
        for name, split in data.splits.items()
    }
    files = [*splits['train'].files, *splits['val'].files]
    arms = plain_loops(args.name, files[:BATCH]) | ours(args.name)
    vectors, rates = ({name: [] for name in arms} for _ in range(2))
    for start in range(0, len(files), PART):
        part = files[start : start + PART]
        for name, arm in arms.items():
            with tempfile.TemporaryDirectory() as os.environ['FOCUS_CACHE_DIR']:
                began = time.perf_counter()
                vectors[name].append(arm(part))
                rates[name].append(len(part) / (time.perf_counter() - began))

    labels = {name: np.asarray(split.labels) for name, split in splits.items()}
    sizes = [len(split) for split in splits.values()]
    print(f'{sizes[0]} training and {sizes[1]} validation images')
    for name, each in rates.items():
        parts = dict(zip(splits, torch.cat(vectors[name]).split(sizes), strict=True))
        columns = {'all': torch.arange(parts['val'].shape[1])}
        probe = ProbeFitter(parts, labels, len(data.classes), columns).fit(np.arange(sizes[0]))
        accuracy = (probe.probabilities['val'].argmax(1) == labels['val']).mean()
        ratio = statistics.median(np.divide(each, rates['timm, bfloat16']))
        print(
            f'{name:32}{statistics.median(each):6.1f} ({min(each):.1f}-{max(each):.1f}) images a '
            f'second, {ratio:.2f}x; accuracy {100 * accuracy:.1f}'
        )


if __name__ == '__main__':
    main()
