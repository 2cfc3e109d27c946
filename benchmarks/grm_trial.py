"""Plain training against Guided Random Mask and cutout, sized for one CPU core.

Each run is the shipped ResNet recipe with a small network, on a subset of the training images.
The last epoch is scored, so nothing is chosen on any split. A finished run is not repeated.

    python benchmarks/grm_trial.py --data data --out runs/grm_trial
    python benchmarks/grm_report.py runs/grm_trial
"""

import argparse
import re
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor
from torch.utils.data import DataLoader

from focus_plugin.apis.train import build_runner, load_config
from focus_plugin.models.cam import ClassActivationMapper
from focus_plugin.ops.guided_boxes import salient_regions, upsample

SIZE = 96
FOLDS = 5
NO_GRM = {'GuidedRandomMaskHook.prob': 0}
METHODS = {
    'plain': NO_GRM,
    'grm': {},
    'cutout': {**NO_GRM, 'Cutout.prob': 1.0},
    'authors': {
        'GuidedRandomMaskHook.method': 'gradcam',
        'GuidedRandomMaskHook.per_component': True,
    },
    'rounds3': {'GuidedRandomMaskHook.rounds': 3},
    'black': {'GuidedRandomMaskHook.fill': 'black'},
    'batch_statistics': {'default_hooks.statistics': dict(type='BatchStatistics')},
}


def list_images(folder: Path, patient_pattern: str, seed: int) -> pd.DataFrame:
    """The images under `folder`, shuffled, with their class and patient."""
    rows = [
        (path, path.parent.name, re.match(patient_pattern, path.name)[0])
        for path in sorted(folder.absolute().rglob('*.jpg'))
    ]
    images = pd.DataFrame(rows, columns=['path', 'label', 'patient'])
    return images.sample(frac=1, random_state=seed)


def pneumonia_splits(data: Path, seed: int) -> dict[str, pd.DataFrame]:
    """Each seed samples its own patients, with one image each. The test set is the paper's."""
    pattern = r'person\d+_[a-z]+|(NORMAL2-)?IM-\d+'
    images = list_images(data / 'pneumonia/train', pattern, seed).drop_duplicates('patient')
    images = images[~images.path.map(Path.read_bytes).duplicated()]
    test = list_images(data / 'pneumonia/test', pattern, 0)
    return {'train': images[:640], 'val': images[640:960], 'test': test}


def brain_splits(data: Path, seed: int) -> dict[str, pd.DataFrame]:
    """The seed is the test fold and the next fold validates, so every patient is tested once."""
    images = list_images(data / 'brain/images', r'[^_]+', 0)
    folds = np.empty(len(images), int)
    splitter = StratifiedGroupKFold(FOLDS)
    for fold, (_, held) in enumerate(splitter.split(images, images.label, images.patient)):
        folds[held] = (fold - seed) % FOLDS
    return {
        'train': images[folds > 1].groupby('patient').head(5),
        'val': images[folds == 1].groupby('patient').head(8),
        'test': images[folds == 0],
    }


SPLITS = {'pneumonia': pneumonia_splits, 'brain': brain_splits}


def shrink(path: Path) -> np.ndarray:
    image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    return cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA)


def write_splits(splits: dict[str, pd.DataFrame], root: Path) -> None:
    for split, images in splits.items():
        for image in images.itertuples():
            path = root / split / image.label / f'{image.path.stem}.png'
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), shrink(image.path))


class ValidationCurve(Hook):
    """Keeps the probabilities of every validation."""

    def __init__(self) -> None:
        self.epochs: dict[int, list[np.ndarray]] = {}

    def after_val_iter(
        self, runner: Runner, batch_idx: int, data_batch: dict, outputs: list
    ) -> None:
        scores = [sample.pred_score.float().cpu().numpy() for sample in outputs]
        self.epochs.setdefault(runner.epoch, []).extend(scores)


@HOOKS.register_module()
class BatchStatistics(Hook):
    """Makes the guidance pass normalise as the training pass does, by the batch's statistics."""

    def before_train(self, runner: Runner) -> None:
        for module in runner.model.modules():
            if isinstance(module, torch.nn.BatchNorm2d) and module.weight.requires_grad:
                module.register_forward_hook(self.normalise)
        self.in_step = False

    def normalise(self, module: torch.nn.Module, args: tuple, output: Tensor) -> Tensor:
        if module.training or not self.in_step:
            return output
        return torch.nn.functional.batch_norm(*args, None, None, module.weight, module.bias, True)

    def before_train_iter(self, runner: Runner, **_: object) -> None:
        self.in_step = True

    def after_train_iter(self, runner: Runner, **_: object) -> None:
        self.in_step = False


def options_for(method: str, seed: int, epochs: int, classes: int) -> dict:
    return {
        # Three stages give a 6 x 6 map at 96 px, near the paper's 5 x 5 to 7 x 7.
        'model.backbone': dict(
            depth=18,
            num_stages=3,
            strides=(1, 2, 2),
            dilations=(1, 1, 1),
            out_indices=(2,),
            frozen_stages=1,
            init_cfg=dict(checkpoint='hf://timm/resnet18.tv_in1k'),
        ),
        'model.head': dict(in_channels=256, num_classes=classes),
        'data_preprocessor.num_classes': classes,
        'optim_wrapper.optimizer': dict(type='AdamW', lr=1e-3, weight_decay=0.05, fused=True),
        'param_scheduler': dict(type='WarmupCosineLR', by_epoch=False),
        'train_cfg': dict(max_epochs=epochs, val_interval=2),
        'randomness.seed': seed,
        'PatientSplitDataset.patient_pattern': '',  # The splits are already by patient.
        'Resize.scale': (SIZE, SIZE),
        'Cutout.shape': SIZE // 4,
        # With three channels, cutout can fill with the same mean colour as GRM.
        'LoadMedicalImage.channels': 3,
        'Cutout.pad_val': (104, 116, 124),
        **{f'{split}_dataloader.num_workers': 0 for split in ('train', 'val', 'test')},
        'CheckpointHook.interval': epochs,
        'CheckpointHook.save_best': None,
        'CheckpointHook.save_optimizer': False,
        'log_level': 'ERROR',
        **METHODS[method],
    }


@torch.no_grad()
def score(
    model: torch.nn.Module, loader: DataLoader, images: pd.DataFrame
) -> dict[str, np.ndarray]:
    """Predict each image as it is, and with the top 10% of its own activation map hidden."""
    mapper = ClassActivationMapper(model.eval())
    by_name = {image.path.stem: image for image in images.itertuples()}
    rows = []
    for batch in loader:
        batch = model.data_preprocessor(batch)
        maps, scores = mapper(batch['inputs'])
        regions = salient_regions(upsample(maps, (SIZE, SIZE)), 90)
        hidden = model(batch['inputs'] * ~regions[:, None], mode='tensor')
        outputs = (scores.softmax(1), hidden.softmax(1), regions)
        for sample, *output in zip(batch['data_samples'], *outputs, strict=True):
            whole, partial, region = (tensor.cpu().numpy() for tensor in output)
            image = by_name[Path(sample.img_path).stem]
            rows.append(
                dict(
                    patient=image.patient,
                    label=int(sample.gt_label),
                    probabilities=whole,
                    hidden=partial,
                    covered=tumour_covered(image.path, region),
                )
            )
    return {key: np.array([row[key] for row in rows]) for key in rows[0]}


def tumour_covered(image: Path, region: np.ndarray) -> float:
    """The fraction of the expert's outline inside `region`, or NaN if the image has none."""
    outline = Path(image.parents[3], 'masks', *image.parts[-3:]).with_suffix('.png')
    return np.average(region, weights=shrink(outline)) if outline.exists() else np.nan


def run(splits: dict[str, pd.DataFrame], root: Path, work_dir: Path, options: dict) -> dict:
    start = time.process_time()
    runner = build_runner(
        load_config('grm/resnet50_pneumonia', root, work_dir=work_dir, cfg_options=options)
    )
    curve = ValidationCurve()
    runner.register_hook(curve)
    runner.train()
    scalars = runner.message_hub.log_scalars
    result = {
        'epochs': list(curve.epochs),
        'curve': list(curve.epochs.values()),
        'loss': scalars['train/loss'].data[0],
        'masked': [value.mean() for key, value in scalars.items() if 'masked' in key] or [0],
        'train_images': len(splits['train']),
    }
    for split, loader in (('val', runner.val_dataloader), ('test', runner.test_dataloader)):
        scored = score(runner.model, loader, splits[split])
        result.update({f'{split}_{key}': value for key, value in scored.items()})
    return {**result, 'cpu_seconds': time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--data', type=Path, default='data', help='holds pneumonia/ and brain/')
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--sets', nargs='+', choices=SPLITS, default=list(SPLITS))
    parser.add_argument('--methods', nargs='+', choices=METHODS, default=list(METHODS)[:3])
    parser.add_argument('--seeds', nargs='+', type=int, default=range(FOLDS))
    parser.add_argument('--epochs', type=int, default=24)
    args = parser.parse_args()

    for seed in args.seeds:
        for name in args.sets:
            splits = SPLITS[name](args.data, seed)
            with tempfile.TemporaryDirectory() as root:
                write_splits(splits, Path(root))
                for method in args.methods:
                    work_dir = args.out / name / method / str(seed)
                    if (work_dir / 'scores.npz').exists():
                        continue
                    options = options_for(method, seed, args.epochs, splits['test'].label.nunique())
                    result = run(splits, Path(root), work_dir, options)
                    np.savez(work_dir / 'scores.npz', **result)
                    print(f'{work_dir}: {result["cpu_seconds"]:.0f} CPU seconds', flush=True)


if __name__ == '__main__':
    main()
