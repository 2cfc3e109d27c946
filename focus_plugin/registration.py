"""Tell MMPretrain's registries where our classes are, and put our guards on every Runner."""

from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import register_post_import_hook, wrap_function_wrapper

LOCATIONS = {
    'TRANSFORMS': ['transforms', 'transforms.guided_random_mask', 'datasets.gaze_maps'],
    'DATASETS': ['datasets.medical_images', 'datasets.gaze_maps', 'datasets.patient_split'],
    'MODELS': ['models.gaze_pooling', 'models.gaze_predictor', 'models.timm_network'],
    'METRICS': ['evaluation.ordinal_metric', 'evaluation.saliency_metric'],
    'HOOKS': ['engine.hooks.fast_training', 'engine.hooks.guided_random_mask', 'engine.hooks.knn'],
    'OPTIMIZERS': ['engine.optim.lars'],
    'OPTIM_WRAPPERS': ['engine.optim.auto_amp'],
    'PARAM_SCHEDULERS': ['engine.optim.schedule'],
}


def _add_locations(registries: ModuleType) -> None:
    for name, modules in LOCATIONS.items():
        registry = getattr(registries, name)
        registry._locations = [*registry._locations, *(f'focus_plugin.{m}' for m in modules)]
        # A registry imports its locations at the next look-up.
        registry._imported = False


def _train(stock: Any, runner: Any, args: tuple, kwargs: dict) -> Any:
    return import_module('focus_plugin.engine.guard').train_guarded(runner, stock)


def _guard_training(runners: ModuleType) -> None:
    wrap_function_wrapper(runners.Runner, 'train', _train)


def install() -> None:
    register_post_import_hook(_guard_training, 'mmengine.runner')
    register_post_import_hook(_add_locations, 'mmpretrain.registry')
