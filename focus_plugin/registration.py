"""Tell the registries where our classes are."""

from functools import partial
from types import ModuleType

from wrapt import register_post_import_hook

LOCATIONS = {
    'TRANSFORMS': [
        'transforms',
        'transforms.packing',
        'transforms.guided_random_mask',
        'datasets.gaze_maps',
    ],
    'DATASETS': ['datasets.medical_images', 'datasets.gaze_maps', 'datasets.patient_split'],
    'MODELS': ['models.gaze_pooling', 'models.gaze_predictor', 'models.timm_network'],
    'METRICS': ['evaluation.ordinal_metric', 'evaluation.saliency_metric'],
    'HOOKS': [
        'engine.hooks.fast_training',
        'engine.hooks.guided_random_mask',
        'engine.hooks.knn',
        'engine.hooks.gaze_pooling',
        'engine.hooks.gaze_score',
        'engine.runner',
    ],
    'RUNNERS': ['engine.runner'],
    'LOOPS': ['engine.loops'],
    'OPTIMIZERS': ['engine.optim.lars'],
    'OPTIM_WRAPPERS': ['engine.optim.auto_amp'],
    'PARAM_SCHEDULERS': ['engine.optim.schedule'],
}


def _add_locations(locations: dict[str, list[str]], registries: ModuleType) -> None:
    for name, modules in locations.items():
        registry = getattr(registries, name)
        registry._locations = [*registry._locations, *(f'focus_plugin.{m}' for m in modules)]
        # A registry imports its locations at the next look-up.
        registry._imported = False


def install() -> None:
    register_post_import_hook(partial(_add_locations, LOCATIONS), 'mmpretrain.registry')
    # Scripts look a runner up in MMEngine's own registry. The runner brings its loops and hooks.
    runners = {'RUNNERS': LOCATIONS['RUNNERS']}
    register_post_import_hook(partial(_add_locations, runners), 'mmengine.registry')
