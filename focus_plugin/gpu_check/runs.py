"""Generated images, and short runs of the shipped configs on them."""

import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from torch import Tensor

from ..apis.train import load_config, resume_if_begun, train
from ..datasets.phantoms import NODULES, write_phantoms
from ..engine.unwrapping import model_of
from ..gaze.maps import map_path, write_map
from ..images import read_image, write_png

SIDE = 64
Options = Mapping[str, Any]
_TINTS = dict(zip(NODULES, [(1, 1, 0.4), (1, 0.4, 1), (0.4, 1, 1), (1, 0.7, 0.7)], strict=True))
_RESNET = {
    **{'ResNet.depth': 18, 'ResNet.base_channels': 8, 'ResNet.stem_channels': 8},
    **{'ResNet.num_stages': 2, 'ResNet.strides': (1, 2), 'ResNet.dilations': (1, 1)},
    **{'ResNet.out_indices': (1,), 'ResNet.init_cfg': None},
}
_WIDTH = 16
_PRETRAINING = {
    **_RESNET,
    **{'model.neck.in_channels': _WIDTH, 'model.neck.hid_channels': 32, 'FocusViews.scale': SIDE},
    'FastTrainingHook.device_views': True,
}
# Adam's usual epsilon would blow a gradient that is only rounding noise up to a whole step.
_SUPERVISED = {'optim_wrapper.optimizer.eps': 1e-3, 'optim_wrapper.optimizer.lr': 1e-4}
_CLASSIFIER = {
    **_RESNET,
    **_SUPERVISED,
    **{'RandomResizedCrop.scale': SIDE, 'Resize.scale': (SIDE, SIDE)},
    'model.head.in_channels': _WIDTH,
}
_SMALL: dict[str, Options] = {
    'byol_focus': {**_PRETRAINING, 'model.head.predictor.hid_channels': 32},
    'mocov2_focus': {**_PRETRAINING, 'model.queue_len': 64},
    'simclr_focus': {**_PRETRAINING, 'optim_wrapper.optimizer.lr': 0.5},
    'finetune': _CLASSIFIER,
    'finetune_grm': _CLASSIFIER,
    'gaze_paper_knee': {**_SUPERVISED, 'model.width': 4, 'PackGazeInputs.size': SIDE},
    'gaze_pooling_vit': {
        'model.backbone': dict(
            _delete_=True, type='TimmNetwork', model_name='test_vit', out_layers=('middle',)
        ),
        **{'model.neck.in_channels': [64], 'model.head.in_channels': 128},
        **{'RandomResizedCrop.scale': SIDE, 'Resize.scale': (SIDE, SIDE)},
    },
}


def write_data(folder: Path, counts: Mapping[str, int], side: int) -> None:
    """Chest slices and their maps. Each class has its own tint, so that any network can learn."""
    for name, fixations in write_phantoms(folder / 'images', counts, side, organ='chest').items():
        file = folder / 'images' / name
        write_png(file, (read_image(file) * _TINTS[file.parent.name]).astype(np.uint8))
        heat = np.zeros((side, side), np.float32)
        heat[*fixations[:, 1::-1].astype(int).T] = 1
        write_map(map_path(folder / 'maps', name), cv2.GaussianBlur(heat, (0, 0), side / 25))


def config(name: str, data: Path, work_dir: Path, options: Options) -> Config:
    cfg = load_config(name, data / 'images', data / 'maps', work_dir, options)
    for loader in filter(None, map(cfg.get, ('val_dataloader', 'test_dataloader'))):
        loader.num_workers = 0
    return cfg


def small_config(name: str, data: Path, work_dir: Path, options: Options) -> Config:
    """Two epochs of a tiny network, in float32."""
    run = {
        **{'train_dataloader.batch_size': 16, 'train_dataloader.num_workers': 1},
        **{'train_cfg.max_epochs': 2, 'optim_wrapper.dtype': 'float32'},
    }
    return config(name, data, work_dir, {**run, **_SMALL[name], **options})


def _weights(runner: Any) -> Tensor:
    learning = [weight for weight in model_of(runner).parameters() if weight.requires_grad]
    return torch.cat([weight.detach().flatten() for weight in learning]).cpu()


@dataclass(eq=False)
class Recording(Hook):
    """Starts a run from the same weights on every device, and keeps what it does."""

    signal_at: int | None = None
    losses: list[Tensor] = field(default_factory=list)
    priority = 'VERY_HIGH'
    leaves_data_alone = True

    @torch.no_grad()
    def before_train(self, runner: Any) -> None:
        self.runner = runner
        if runner.iter:
            return
        # MMEngine initialises weights on the device, and each device has its own random numbers.
        generator = torch.Generator().manual_seed(0)
        for name, weight in model_of(runner).named_parameters():
            if weight.ndim > 1:
                weight.copy_(torch.randn(weight.shape, generator=generator))
                weight /= weight[0].numel() ** 0.5
            else:
                weight.fill_(name.endswith('weight'))
        self._start = _weights(runner)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        self.losses.append(outputs['loss'].detach().float().clone())
        if runner.iter == self.signal_at:
            signal.raise_signal(signal.SIGUSR1)

    def after_train(self, runner: Any) -> None:
        self.change = _weights(runner) - self._start


def record(cfg: Config, signal_at: int | None = None) -> Recording:
    """Train. With `signal_at`, stop after that step as slurm would make it, and resume."""
    recording = Recording(signal_at)
    if signal_at is not None:
        try:
            train(cfg, [recording])
        except SystemExit:
            resume_if_begun(cfg)
        else:
            raise RuntimeError('The run did not stop on SIGUSR1.')
    train(cfg, [recording])
    return recording
