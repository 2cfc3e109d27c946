"""Repairs to the upstream stack, one file each, each saying when it can go.

A repair is a module with `apply(upstream)`, called once that upstream module has loaded.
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
    ('checkpoint_saving', 'mmengine.runner'),
    ('pretrained', 'mmengine.model.weight_init'),
    ('resuming', 'mmengine.runner'),
    ('hook_state', 'mmengine.runner'),
    ('runner_names', 'mmengine.runner'),
    ('cpu_distributed', 'mmengine.runner'),
    ('slurm_port', 'mmengine.runner'),
    ('cpu_amp', 'mmengine.optim.optimizer.amp_optimizer_wrapper'),
    ('seeding', 'mmengine.runner'),
    ('batch_stream', 'mmengine.runner'),
    ('hue', 'mmcv'),
    ('lite_warning', 'mmcv'),
    ('multimodal', 'mmpretrain.utils.dependency'),
    ('high_bit_depth', 'mmpretrain.datasets.transforms'),
    ('selfsup_batches', 'mmpretrain.models.utils.data_preprocessor'),
    ('flatten_view', 'mmpretrain.models.backbones'),
    ('top_k', 'mmpretrain.evaluation.metrics.single_label'),
    ('mixup_alpha', 'mmpretrain.models.utils.batch_augments.mixup'),
]


def _apply(repair: str, upstream: Any) -> None:
    import_module(f'{__name__}.{repair}').apply(upstream)


def install() -> None:
    for repair, upstream in REPAIRS:
        register_post_import_hook(partial(_apply, repair), upstream)
