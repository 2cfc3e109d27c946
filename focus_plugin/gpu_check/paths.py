"""Each piece of code that can run on a GPU, as a function that gives numbers to compare.

Each runs twice, in processes of their own. The reference has no GPU, and takes the plain way:
float32, no compiling and no stop. The checked run takes the way that a GPU takes.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine.device import get_device
from mmengine.dist import all_gather_object
from torch._dynamo.utils import counters

from ..apis.gaze_fit import fit_predictor
from ..apis.gaze_predict import Predictor
from ..apis.probe import CLASSIFIER_FILE, probe
from ..engine.unwrapping import model_of
from ..evaluation.activation_maps import Explainer
from ..evaluation.classifier import Classifier
from ..evaluation.features import Features
from ..evaluation.linear_probe import ProbeFitter
from ..gaze.maps import read_map
from ..images import read_image
from ..models.backbones import load_backbone
from ..models.precision import fastest_dtype
from ..ops.guided_boxes import random_masks, salient_regions
from ..ops.render import render_views
from ..ops.render_batch import render_batch, stack_plans
from ..seeding import seed_all
from ..transforms import FocusViews
from .runs import SIDE, Options, Recording, record, small_config

# Limits of the relative error, by what may rightly differ between the two runs.
FLOAT32 = 0.01
COARSE = 0.05  # whole intensities, thresholds and solvers
HALF_PRECISION = 0.1
TRAINED = 0.15  # a rounding error switches a ReLU, and later steps amplify that
RANDOM = 0.3  # each device has its own random numbers


class Measure(NamedTuple):
    values: Any
    limit: float


Measures = dict[str, Measure]
_NONE: Options = {}


@dataclass
class Side:
    """One of the two runs. Both use the models that the reference has trained."""

    data: Path
    folder: Path
    reference: Path
    _recordings: dict[str, Recording] = field(default_factory=dict)

    @property
    def is_reference(self) -> bool:
        return self.folder == self.reference

    def files(self, kind: str = 'images') -> list[Path]:
        return sorted((self.data / kind / 'test').glob('*/*.png'))

    def checkpoint(self, config: str) -> Path:
        return self.reference / config / 'epoch_2.pth'

    def train(
        self,
        config: str,
        both: Options = _NONE,
        checked: Options = _NONE,
        signal_at: int | None = None,
    ) -> Recording:
        """`checked` and `signal_at` are left out of the reference."""
        if self.is_reference:
            checked, signal_at = {'optim_wrapper.channels_last': False}, None
        key = repr((config, both, checked, signal_at))
        if key not in self._recordings:
            work_dir = self.folder / config
            if any(config in other for other in self._recordings):
                work_dir = self.folder / f'{config}_{len(self._recordings)}'
            cfg = small_config(config, self.data, work_dir, {**both, **checked})
            self._recordings[key] = record(cfg, signal_at)
        return self._recordings[key]


def _by_losses(run: Recording, limit: float = RANDOM) -> Measures:
    return {'losses': Measure(1 + torch.stack(run.losses), limit)}  # BYOL's starts around 0


def _closely(run: Recording) -> Measures:
    return _by_losses(run, FLOAT32) | {'change of the weights': Measure(run.change, TRAINED)}


def _roughly(run: Recording) -> Measures:
    return _by_losses(run, HALF_PRECISION) | {
        'size of the change': Measure(run.change.norm(), RANDOM)
    }


def views(side: Side) -> Measures:
    seed_all(0)
    transform = FocusViews(scale=48, saturation=0.5, hue=0.1)
    pairs = zip(side.files(), side.files('maps'), strict=True)
    plans = [transform.plan(transform.make_sample(read_image(i), read_map(m))) for i, m in pairs]
    if side.is_reference:
        return {'pixels': Measure(np.array([render_views(plan) for plan in plans]), COARSE)}
    rendered = render_batch(stack_plans(plans).to(torch.device(get_device())))
    return {'pixels': Measure(torch.stack(rendered).permute(1, 0, 3, 4, 2), COARSE)}


def training(config: str, side: Side, signal_at: int | None = None) -> Measures:
    return _closely(side.train(config, signal_at=signal_at))


def half_precision(config: str, dtype: str, side: Side) -> Measures:
    # From its usual start, the loss scaler would skip every step of so short a run.
    scaled = _on_gpu() and 'float16' in (dtype, fastest_dtype())
    scaler = dict(enabled=scaled, init_scale=64.0)
    options = {'optim_wrapper.dtype': dtype, 'optim_wrapper.loss_scale': scaler}
    return _roughly(side.train(config, checked=options))


def _on_gpu() -> bool:
    return get_device() == 'cuda'


def compiled(config: str, measures: Callable[[Recording], Measures], side: Side) -> Measures:
    counters.clear()
    how = _on_gpu() or dict(backend='aot_eager')  # A CPU has no graphs to capture.
    run = side.train(config, checked={'FastTrainingHook.compile': how})
    if not side.is_reference and model_of(run.runner).backbone.forward.compiled is None:
        raise RuntimeError('Compiling failed. Training would go on without it, more slowly.')
    if counters['inductor']['cudagraph_skips']:
        raise RuntimeError('torch left CUDA graphs out. Training would be slower.')
    return measures(run)


def knn(side: Side) -> Measures:
    (scalars,) = Path(side.train('simclr_focus').runner.log_dir).glob('vis_data/scalars.json')
    rows = [json.loads(line) for line in scalars.read_text().splitlines() if 'knn/' in line]
    return {'spread': Measure([row['knn/spread'] for row in rows], HALF_PRECISION)}


def random_mask(side: Side) -> Measures:
    maps = torch.stack([torch.from_numpy(read_map(file)) for file in side.files('maps')[:2]])
    regions = salient_regions(maps.to(get_device()), 90)
    generator = torch.Generator(regions.device).manual_seed(0)
    hidden = random_masks(regions.repeat(3000, 1, 1), generator, per_component=False)
    chances = hidden.unflatten(0, (3000, -1)).float().mean(dim=0)
    return {'regions': Measure(regions, COARSE), 'chance to be hidden': Measure(chances, RANDOM)}


def predictions(side: Side) -> Measures:
    checkpoint, files = side.checkpoint('finetune'), side.files()
    measures = {'probabilities': Measure(Classifier(checkpoint).predict(files), FLOAT32)}
    for method in ('cam', 'gradcam'):
        explained = Explainer(checkpoint, method=method, class_name='solid').explain(files)
        measures[method] = Measure([explanation.heat for explanation in explained], COARSE)
    return measures


def gaze_prediction(side: Side) -> Measures:
    images, maps, fitted = side.data / 'images', side.data / 'maps', 'predictor.pth'
    score = fit_predictor(
        images, maps, side.folder / fitted, side.checkpoint('finetune'), size=SIDE
    )
    predictors = {'U-Net': side.checkpoint('gaze_paper_knee'), 'head': side.reference / fitted}
    return {'CC of the fitted head': Measure(score.cc, RANDOM)} | {
        f'maps of the {name}': Measure(list(Predictor(path).maps(side.files())), HALF_PRECISION)
        for name, path in predictors.items()
    }


def probing(side: Side) -> Measures:
    checkpoint, out, files = side.checkpoint('finetune'), side.folder / 'probe', side.files()
    (features,) = Features(load_backbone(checkpoint), [2], checkpoint).read(files)

    vectors = torch.randn(64, 8, generator=torch.Generator().manual_seed(0))
    labels = dict.fromkeys(('train', 'val'), vectors[:, :2].argmax(dim=1).numpy())
    parts = dict.fromkeys(labels, vectors.to(get_device()))
    fitted = ProbeFitter(parts, labels, 2, {'all': torch.arange(8)}).fit(np.arange(64))

    probe(
        checkpoint, side.data / 'images', out, [1], [0], pool='gaze', gaze_root=side.data / 'maps'
    )
    classifier = Classifier(out / CLASSIFIER_FILE)
    decided = map(classifier.decision, classifier.predict(files))
    right = [name == file.parent.name for name, file in zip(decided, files, strict=True)]
    return {
        'features': Measure(features, HALF_PRECISION),
        'weights': Measure(fitted.weight, COARSE),
        'accuracy': Measure(np.mean(right), RANDOM),
    }


def two_ranks(
    config: str, measures: Callable[[Recording], Measures], side: Side, signal_at: int | None = None
) -> Measures:
    both: dict[str, Any] = {'launcher': 'pytorch', 'train_dataloader.batch_size': 8}
    if config == 'simclr_focus':  # A CPU has no SyncBN, so only a run without it compares closely.
        both |= {'ResNet.norm_cfg.type': 'BN', 'model.neck.norm_cfg': dict(type='BN1d')}
    run = side.train(config, both, signal_at=signal_at)
    synced = [m for m in run.runner.model.modules() if isinstance(m, torch.nn.SyncBatchNorm)]
    statistics = [norm.get_buffer('running_mean').cpu() for norm in synced]
    first, second = all_gather_object(torch.cat([run.change, *statistics]))
    if not torch.allclose(first, second, atol=1e-6):
        raise RuntimeError('The two ranks ended with different weights.')
    return measures(run)


Paths = dict[str, Callable[[Side], Measures]]
ONE_DEVICE: Paths = {
    'Views on the device': views,
    'BYOL': partial(training, 'byol_focus'),
    'MoCo v2': partial(training, 'mocov2_focus'),
    'SimCLR': partial(training, 'simclr_focus'),
    'kNN check': knn,
    'Fine-tuning': partial(training, 'finetune'),
    'Signal and resume': partial(training, 'mocov2_focus', signal_at=0),
    'Mixed precision': partial(half_precision, 'simclr_focus', 'auto'),
    'float16': partial(half_precision, 'mocov2_focus', 'float16'),
    'GRM masks': random_mask,
    'GRM': partial(half_precision, 'finetune_grm', 'auto'),
    'Gaze pooling': partial(half_precision, 'gaze_pooling_vit', 'auto'),
    'Gaze U-Net': partial(training, 'gaze_paper_knee'),
    'predict and cam': predictions,
    'gaze fit and predict': gaze_prediction,
    'probe': probing,
    'BYOL with CUDA graphs': partial(compiled, 'byol_focus', _closely),
    'GRM with CUDA graphs': partial(compiled, 'finetune_grm', _roughly),
}
TWO_DEVICES: Paths = {
    'Two ranks: BYOL with SyncBN': partial(two_ranks, 'byol_focus', _by_losses),
    'Two ranks: SimCLR': partial(two_ranks, 'simclr_focus', _closely),
    'Two ranks: MoCo v2, resumed': partial(two_ranks, 'mocov2_focus', _closely, signal_at=0),
    'Two ranks: GRM': partial(two_ranks, 'finetune_grm', _roughly),
}
