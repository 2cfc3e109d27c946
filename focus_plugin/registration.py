"""Tell MMPretrain's registries where our classes are."""

from types import ModuleType

from wrapt import register_post_import_hook

LOCATIONS = {
    'TRANSFORMS': ['transforms', 'transforms.guided_random_mask'],
    'DATASETS': ['datasets', 'datasets.gaze_maps'],
    'MODELS': ['models.view_preprocessor', 'models.gaze_predictor'],
    'METRICS': ['evaluation.ordinal_metric', 'evaluation.saliency_metric'],
    'HOOKS': ['engine.hooks', 'engine.grm_hook', 'engine.knn_hook'],
    'OPTIMIZERS': ['engine.optim'],
    'OPTIM_WRAPPERS': ['engine.optim'],
}


def _add_locations(registries: ModuleType) -> None:
    for name, modules in LOCATIONS.items():
        registry = getattr(registries, name)
        registry._locations = [*registry._locations, *(f'focus_plugin.{m}' for m in modules)]
        # A registry imports its locations at the next look-up.
        registry._imported = False


def install() -> None:
    register_post_import_hook(_add_locations, 'mmpretrain.registry')
