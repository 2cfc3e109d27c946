"""Repairs of upstream crashes, one in each file. None changes a run that works without it.

A repair is a module with `apply(upstream)`, which is called once that upstream module has loaded.
tests/compat/test_still_needed.py shows each crash, and fails once upstream has fixed it.
"""

from functools import partial
from importlib import import_module
from typing import Any

from wrapt import register_post_import_hook

REPAIRS = [
    ('external_configs', 'mmengine.config.config'),
    ('config_bom', 'mmengine.config.config'),
    ('injected_scope', 'mmengine.runner'),
    ('checkpoint_loading', 'mmengine.runner'),
    ('cpu_amp', 'mmengine.optim.optimizer.amp_optimizer_wrapper'),
    ('hue', 'mmcv'),
    ('multimodal', 'mmpretrain.utils.dependency'),
    ('high_bit_depth', 'mmpretrain.datasets.transforms'),
    ('selfsup_batches', 'mmpretrain.models.utils.data_preprocessor'),
    ('flatten_view', 'mmpretrain.models.backbones'),
    ('top_k', 'mmpretrain.evaluation.metrics.single_label'),
]


def _apply(repair: str, upstream: Any) -> None:
    import_module(f'{__name__}.{repair}').apply(upstream)


def install() -> None:
    for repair, upstream in REPAIRS:
        register_post_import_hook(partial(_apply, repair), upstream)
