"""Scoring a checkpoint on the test split."""

from pathlib import Path
from typing import Any

import mmengine
from mmengine.config import Config
from mmengine.evaluator import DumpResults
from mmengine.hooks import Hook

from ..datasets.listing import check_same_classes
from ..errors import FocusError
from ..files import atomic_write
from .train import build_runner

_FORMATS = {'pred': ('.pkl', '.pickle'), 'metrics': ('.json', '.yaml', '.yml', '.pkl', '.pickle')}


class _SameClassesHook(Hook):
    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        trained = checkpoint.get('meta', {}).get('dataset_meta') or {}
        scored = getattr(runner.test_dataloader.dataset, 'metainfo', {})
        check_same_classes(trained.get('classes') or (), scored.get('classes') or (), 'test')


def add_flip_tta(cfg: Config) -> None:
    """Use the config's `tta_model` and `tta_pipeline`, or else average over a mirror image."""
    dataset = cfg.test_dataloader.dataset
    *steps, pack = dataset.pipeline
    flips = [{'type': 'RandomFlip', 'prob': prob} for prob in (1.0, 0.0)]
    both = {'type': 'TestTimeAug', 'transforms': [flips, [pack]]}
    dataset.pipeline = cfg.get('tta_pipeline') or [*steps, both]
    merger = cfg.get('tta_model') or {'type': 'mmpretrain.AverageClsScoreTTA'}
    if cfg.get('data_preprocessor'):  # the Runner would give it to the wrapper, which ignores it
        cfg.model.setdefault('data_preprocessor', cfg.pop('data_preprocessor'))
    cfg.model = {**merger, 'module': cfg.model}


def test(cfg: Config, out: str | None = None, item: str = 'pred') -> dict[str, float]:
    """Run the test loop on `cfg.load_from`, and write predictions or metrics to `out`."""
    if out and not out.endswith(_FORMATS[item]):
        raise FocusError(f'--out {out} must end in {" or ".join(_FORMATS[item])} for {item}.')
    cfg.load_whole = True  # a head left at random would score without complaint
    runner = build_runner(cfg)
    runner.register_hook(_SameClassesHook())
    if out and item == 'pred':
        runner.test_evaluator.metrics.append(DumpResults(out_file_path=out))
    metrics = runner.test()
    if out and item == 'metrics' and runner.rank == 0:
        with atomic_write(out) as temporary:
            mmengine.dump(metrics, str(temporary), file_format=Path(out).suffix[1:])
    return metrics
