"""The whole method on synthetic knees: exports, maps, predictor, pre-training and a probe."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from mmengine.hooks import Hook
from tqdm import tqdm

from ..apis.gaze_predict import predict_maps
from ..apis.probe import probe
from ..apis.train import build_runner, load_config
from ..datasets.phantoms import write_phantoms
from ..errors import FocusError
from ..files import write_text
from ..gaze.trackers.importing import import_gaze
from ..gaze.trackers.options import ImportOptions
from ..images import write_png
from ..reports.gaze_import import write_import_report
from ..reports.pictures import contact_sheet
from ..reports.preview import Preview

NOTICE = 'Synthetic knees with simulated gaze. The numbers say nothing about real patients.'
_MARKER = 'SYNTHETIC.txt'
_SIDE, _VIEW = 128, 64


class _ProgressHook(Hook):
    def __init__(self, title: str) -> None:
        self.title = title

    def before_train(self, runner: Any) -> None:
        self.bar = tqdm(desc=self.title, total=runner.max_iters, unit='step', mininterval=1)

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        self.bar.set_postfix(loss=f'{outputs["loss"].item():.2f}', refresh=False)
        self.bar.update()

    def after_train(self, runner: Any) -> None:
        self.bar.close()


def _train(name: str, out: Path, maps: Path, epochs: int, options: dict[str, Any]) -> Path:
    quiet = {'log_level': 'ERROR', 'train_dataloader.num_workers': 0}
    options = {**quiet, 'train_cfg.max_epochs': epochs, **options}
    runner = build_runner(load_config(name, out / 'images', maps, out / name, options))
    runner.register_hook(_ProgressHook(name))
    runner.train()
    return out / name / f'epoch_{epochs}.pth'


def _write_export(path: Path, fixations: dict[str, np.ndarray]) -> None:
    """Two readers, who share each image's fixations between them."""
    rows = [
        (Path(image).name, f'simulated{index % 2 + 1}', *fixation)
        for image, points in fixations.items()
        for index, fixation in enumerate(points.round(1).tolist())
    ]
    table = pd.DataFrame(rows, columns=['image', 'reader', 'x', 'y', 'duration_ms'])
    write_text(path, table.to_csv(index=False))


def _start_afresh(out: Path) -> None:
    if (out / _MARKER).is_file():
        for name in ('images', 'recorded', 'maps', 'gaze_paper_knee', 'simclr_focus_knee', 'probe'):
            shutil.rmtree(out / name, ignore_errors=True)
    elif out.exists() and any(out.iterdir()):
        raise FocusError(f'{out} holds files that are not from the demo. Choose another --out.')
    write_text(out / _MARKER, NOTICE + '\n')


def run_demo(out: Path, quick: bool = False) -> None:
    _start_afresh(out)
    images, recorded, maps = out / 'images', out / 'recorded', out / 'maps'
    train_count, with_gaze, epochs = (40, 20, 1) if quick else (320, 100, 12)
    # More threads gain nothing on models this small, and crawl on a busy machine.
    torch.set_num_threads(1)
    print(NOTICE)

    print(f'\n1/5 Drawing knees, and an eye-tracker export for {with_gaze} of them', flush=True)
    counts = {'train': train_count, 'val': train_count // 4, 'test': train_count // 2}
    fixations = write_phantoms(images, counts, _SIDE)
    _write_export(out / 'export.csv', dict(list(fixations.items())[:with_gaze]))
    options = ImportOptions(sigma=0.03, map_size=_SIDE)
    import_gaze([out / 'export.csv'], images, recorded, options, write_import_report)

    with warnings.catch_warnings(action='ignore'):  # upstream deprecations
        print('\n2/5 Training the gaze predictor', flush=True)
        small_unet = {
            'model.width': 8,
            'model.loss': 'kl_cc',
            'PackGazeInputs.size': 48,
            'train_dataloader.batch_size': 8,
            'val_dataloader.num_workers': 0,
            'optim_wrapper.optimizer.lr': 4e-3,
        }
        predictor = _train('gaze_paper_knee', out, recorded, 2 * epochs, small_unet)

        print('\n3/5 Predicting a map for every image', flush=True)
        predict_maps(predictor, images, maps, recorded)

        print('\n4/5 Pre-training SimCLR on Focus views', flush=True)
        small_resnet = {
            'ResNet.depth': 18,
            'ResNet.base_channels': 16,
            'ResNet.stem_channels': 16,
            'model.neck.in_channels': 128,
            'model.neck.hid_channels': 128,
            'model.head.temperature': 0.2,
            'optim_wrapper.optimizer': {'_delete_': True, 'type': 'AdamW', 'lr': 2e-3},
            'optim_wrapper.paramwise_cfg': None,
            'auto_scale_lr.enable': False,
            'train_dataloader.batch_size': 32,
            'FocusViews.scale': _VIEW,
            'FocusViews.cutout.size': (9, 32),
        }
        backbone = _train('simclr_focus_knee', out, maps, 2 * epochs, small_resnet)

        print('\n5/5 Probing it with 10% and 100% of the labels (chance is 20%)', flush=True)
        print(probe(backbone, images, out / 'probe', fractions=(0.1, 1.0), seeds=(0,)))
        cfg = load_config('simclr_focus_knee', images, maps)
        write_png(out / 'preview.png', contact_sheet(Preview(cfg).rows(4), title=NOTICE))
    print(f'\n{NOTICE}\nContact sheet: {out / "preview.png"}')
    print(f'Import report: {next(recorded.glob("*.html"))}')
