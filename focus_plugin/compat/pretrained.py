"""`Pretrained` finds the weights under the usual prefixes, and raises when they do not fit.

MMEngine loads nothing and carries on. It can go when that is an error upstream.
"""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from ..errors import FocusError, some_of

# (to strip from the file's names, to put in front of them)
_RENAMES = [
    ('', ''),
    ('backbone.', ''),
    ('module.', ''),
    ('module.backbone.', ''),
    ('', 'backbone.'),
    ('', 'timm_model.'),
]
# Below this, the file is of another architecture: a ResNet-18 fills half of a ResNet-34.
_ENOUGH = 0.75


def unmatched(module: nn.Module, weights: Mapping[str, Any]) -> list[str]:
    """The parameters for which `weights` has nothing of the same name and shape."""
    return [
        name
        for name, parameter in module.named_parameters()
        if getattr(weights.get(name), 'shape', None) != parameter.shape
    ]


def check_fit(module: nn.Module, weights: Mapping[str, Any], source: str) -> None:
    """Raise if nothing fits, or only part of a backbone does. A new head is fine."""
    names = [name for name, _ in module.named_parameters()]
    missing = set(unmatched(module, weights))
    backbone = [name for name in names if name.startswith('backbone.')]
    judged = backbone or names
    matched = len(set(judged) - missing)
    if names and len(missing) == len(names):
        found = 'none of its weights matched'
    elif 0 < matched < _ENOUGH * len(judged):
        found = f'only {matched} of {len(judged)} weights matched'
    else:
        return
    raise FocusError(
        f'{source} does not fit {type(module).__name__}: {found} (the file has '
        f'{some_of(weights, 2) or "none"}; the model has {some_of(judged, 2)}). '
        'Use weights of the same architecture, and check `prefix`.'
    )


def fitting_weights(module: nn.Module, source: str, prefix: str | None) -> dict[str, Tensor]:
    """The weights in `source`, under the names that `module` uses."""
    from mmengine.runner import CheckpointLoader

    if not source:
        raise FocusError(
            'No pre-trained checkpoint is named. Add `--cfg-options '
            'model.backbone.init_cfg.checkpoint=FILE`.'
        )
    checkpoint = CheckpointLoader.load_checkpoint(source, 'cpu')
    stored = checkpoint.get('state_dict', checkpoint)

    def renamed(old: str, new: str) -> dict[str, Tensor]:
        weights = type(stored)(
            (new + name.removeprefix(old), value)
            for name, value in stored.items()
            if str(name).startswith(old)
        )
        if hasattr(stored, '_metadata') and old == new:  # the layers' format versions
            weights._metadata = stored._metadata
        return weights

    renames = [(prefix.rstrip('.') + '.', '')] if prefix else _RENAMES
    weights = min((renamed(*pair) for pair in renames), key=lambda w: len(unmatched(module, w)))
    check_fit(module, weights, f'{source} (prefix {prefix!r})' if prefix else source)
    return weights


def apply(weight_init: Any) -> None:
    def initialise(self: Any, module: nn.Module) -> None:
        from mmengine.runner import load_state_dict

        weights = fitting_weights(module, self.checkpoint, self.prefix)
        load_state_dict(module, weights, strict=False, logger='current')
        if hasattr(module, '_params_init_info'):
            weight_init.update_init_info(module, init_info=self._get_init_info())

    weight_init.PretrainedInit.__call__ = initialise
