"""Scoring a checkpoint on the test split."""

from contextlib import ExitStack

import mmengine
from mmengine.config import Config
from mmengine.evaluator import DumpResults

from ..checkpoints import read_anywhere
from ..engine.from_data import fill_in_classes
from ..engine.hooks.lineage import LineageHook
from ..engine.launching import on_first_rank
from ..engine.runner import FocusRunner
from ..errors import FocusError
from ..images.memory import unchanging_data
from ..outputs import claim_file
from .train import build_runner

_FORMATS = {'pred': ('.pkl', '.pickle'), 'metrics': ('.json', '.yaml', '.yml', '.pkl', '.pickle')}


def add_flip_tta(cfg: Config) -> None:
    """Use the config's `tta_model` and `tta_pipeline`, or else average over a mirror image."""
    dataset = cfg.test_dataloader.dataset
    *transforms, pack = dataset.pipeline
    flips = [{'type': 'RandomFlip', 'prob': prob} for prob in (1.0, 0.0)]
    both = {'type': 'TestTimeAug', 'transforms': [flips, [pack]]}
    dataset.pipeline = cfg.get('tta_pipeline') or [*transforms, both]
    merger = cfg.get('tta_model') or {'type': 'mmpretrain.AverageClsScoreTTA'}
    if cfg.get('data_preprocessor'):  # the Runner would give it to the wrapper, which ignores it
        cfg.model.setdefault('data_preprocessor', cfg.pop('data_preprocessor'))
    cfg.model = {**merger, 'module': cfg.model}


@unchanging_data()
def test(
    cfg: Config, out: str | None = None, item: str = 'pred', overwrite: bool = False
) -> dict[str, float]:
    """Run the test loop on `cfg.load_from`, and write predictions or metrics to `out`."""
    if out and not out.endswith(_FORMATS[item]):
        raise FocusError(f'--out {out} must end in {" or ".join(_FORMATS[item])} for {item}.')
    meta = read_anywhere(cfg.load_from).get('meta', {})
    fill_in_classes(cfg, (meta.get('dataset_meta') or {}).get('classes') or ())
    runner = build_runner(cfg)
    with ExitStack() as stack:
        if isinstance(runner, FocusRunner):
            stack.enter_context(runner.undone_if_refused())
        if out:
            claim = claim_file(out, 'test', source=dict(model=cfg.load_from), overwrite=overwrite)
            temporary = on_first_rank(lambda: str(stack.enter_context(claim)))
            if item == 'pred':
                runner.test_evaluator.metrics.append(DumpResults(out_file_path=temporary))
        metrics = runner.test()
        if out and item == 'metrics' and runner.rank == 0:
            checks = [hook for hook in runner.hooks if isinstance(hook, LineageHook)]
            notes = [note for hook in checks for note in hook.notes(runner)]
            mmengine.dump({**metrics, 'notes': notes} if notes else metrics, temporary)
    return metrics
