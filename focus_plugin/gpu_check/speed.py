"""Training images a second through the runner, from files, with the shipped configs."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mmengine.hooks import Hook

from ..apis.train import train
from .runs import Options, config, small_config, write_data

_IMAGES, _SIDE, _EPOCHS, _WARM_EPOCHS = 384, 224, 8, 3
_PRETRAINING = {'train_dataloader.batch_size': 64, 'default_hooks.knn': None}
_CLASSIFIER = {'train_dataloader.batch_size': 128, 'ResNet.init_cfg': None}
_ROWS: dict[str, tuple[str, Options]] = {
    'BYOL': ('byol_focus', _PRETRAINING),
    'MoCo v2': ('mocov2_focus', _PRETRAINING),
    'SimCLR': ('simclr_focus', _PRETRAINING),
    'Fine-tuning': ('finetune', _CLASSIFIER),
    'GRM': ('finetune_grm', _CLASSIFIER),
}


class _Clock(Hook):
    def __init__(self) -> None:
        self.ends: list[float] = []

    def after_train_epoch(self, runner: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.ends.append(time.perf_counter())


def speed_rows(small_data: Path, folder: Path) -> Iterator[str]:
    """ResNet-50 at 224 px, not compiled. Without a GPU, tiny networks stand in for it."""
    on_gpu, rates = torch.cuda.is_available(), {}
    epochs, warm = (_EPOCHS, _WARM_EPOCHS) if on_gpu else (2, 1)
    if on_gpu:
        write_data(folder, dict(train=_IMAGES, val=8, test=8), _SIDE)
    run = {
        **{'train_cfg.max_epochs': epochs, 'train_cfg.val_interval': epochs},
        'default_hooks.checkpoint': None,
    }
    for title, (name, options) in _ROWS.items():
        build, data, size = (config, folder, options) if on_gpu else (small_config, small_data, {})
        clock = _Clock()
        try:
            loader = train(
                build(name, data, folder / name, {**run, **size}), [clock]
            ).train_dataloader
        except torch.OutOfMemoryError:
            yield f'{title:12} did not fit in the memory of the GPU. Use a smaller batch.'
            continue
        seconds = clock.ends[-1] - clock.ends[warm - 1]
        rates[title] = (epochs - warm) * len(loader) * loader.batch_size / seconds
        yield f'{title:12} {rates[title]:6.0f} images a second, with a batch of {loader.batch_size}'
    if rates.keys() >= {'GRM', 'Fine-tuning'}:
        yield f'A GRM step takes {rates["Fine-tuning"] / rates["GRM"]:.2f} times a plain one.'
