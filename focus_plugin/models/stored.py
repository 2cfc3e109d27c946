"""Rebuild a model from its checkpoint alone, running nothing that the file holds."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mmengine.config import Config
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from mmengine.runner import load_state_dict
from mmpretrain import registry as registries
from torch import nn

from ..checkpoints import FORMAT_VERSION, check_whole, read_checkpoint, stored_settings
from ..errors import FocusError
from ..files import PathLike

if TYPE_CHECKING:
    from .preprocessing import Preprocessing

# Settings that make a constructor read other files or fetch code.
_OUTSIDE = ('init_cfg', 'pretrained', 'checkpoint_path', 'pretrained_cfg', 'pretrained_cfg_overlay')
# Registered, but they call whatever their arguments name.
_OPEN_ENDED = ('HuggingFaceClassifier', 'Albu', 'Albumentations')


def registered(settings: Any, registry: Any, source: PathLike) -> Any:
    """A copy that names registered classes only: MMEngine would import any dotted name."""
    if isinstance(settings, (list, tuple)):
        return type(settings)(registered(item, registry, source) for item in settings)
    if not isinstance(settings, dict):
        return settings
    if 'type' in settings:
        # Configs of the pure-Python kind store a class by its whole path.
        name = str(settings['type']).rpartition('.')[2]
        pools = (registry, registries.BATCH_AUGMENTS)
        for pool in pools:
            pool.import_from_location()
        known = any(name in pool.module_dict for pool in (*pools, registry.parent))
        if not known or name in _OPEN_ENDED:
            raise FocusError(
                f'{source} names {settings["type"]!r}, which is not built from a stored config. '
                'If the class is yours, import its module first and call this from Python.'
            )
        settings = {**settings, 'type': name}
    return {
        key: registered(value, registry, source)
        for key, value in settings.items()
        if key not in (*_OUTSIDE, '_scope_')
    }


def stored_config(checkpoint: dict[str, Any], path: PathLike) -> Config:
    """The config that the checkpoint was trained with, its `model` safe to build."""
    settings = stored_settings(checkpoint, path)
    if not (model := settings.get('model')):
        raise FocusError(f'{path} describes no model. Give a checkpoint that `focus train` wrote.')
    if settings.get('data_preprocessor'):
        model.setdefault('data_preprocessor', settings['data_preprocessor'])
    return Config({**settings, 'model': registered(model, registries.MODELS, path)})


def build_module(settings: dict[str, Any]) -> Any:
    """A model, or a part of one, for use in a single process."""
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        return revert_sync_batchnorm(registries.MODELS.build(settings))


def model_from(checkpoint: dict[str, Any], path: PathLike) -> tuple[nn.Module, Config]:
    """The model, in eval mode on the best device, with `dataset_meta`; and its config."""
    config = stored_config(checkpoint, path)
    model = build_module(config.model)
    check_whole(model, checkpoint, str(path))
    load_state_dict(model, checkpoint['state_dict'])
    model.dataset_meta = checkpoint['meta'].get('dataset_meta', {})
    model.to(get_device()).eval()
    return model, config


def load_model(path: PathLike) -> tuple[nn.Module, Config]:
    return model_from(read_checkpoint(path), path)


def as_checkpoint(
    model: nn.Module,
    settings: dict[str, Any],
    preprocessing: 'Preprocessing',
    classes: Sequence[str] | None = None,
    **focus: Any,
) -> dict[str, Any]:
    """What `torch.save` must write for `load_model` to rebuild a model made outside a Runner.

    `settings` is the model's config, and `focus` goes to `meta['focus']`.
    """
    config = Config(dict(default_scope='mmpretrain', model=settings, **preprocessing.as_config()))
    config.custom_imports = dict(imports=['focus_plugin'])
    meta = dict(
        cfg=config.pretty_text,
        dataset_meta=dict(classes=list(classes)) if classes else {},
        focus=dict(format=FORMAT_VERSION, **focus),
    )
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    return dict(meta=meta, state_dict=weights)
