"""Reading weights without running any code, and checking that they fit a model."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from .errors import FocusError, format_list
from .files import PathLike

HUB = 'hf://'


def _statistic(owner: object, name: str) -> object:
    """Stands in for `getattr`, through which a HistoryBuffer pickles its statistics."""
    from mmengine.logging import HistoryBuffer

    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise TypeError('GLOBAL builtins.getattr is allowed for log statistics only')
    return getattr(HistoryBuffer, name)


def _allowed() -> list[Any]:
    from mmengine.logging import HistoryBuffer

    rebuilders = {'_reconstruct': np.empty(0).__reduce__()[0], 'scalar': np.int8().__reduce__()[0]}
    return [
        HistoryBuffer,
        (_statistic, 'builtins.getattr'),
        (dict, 'mmengine.config.config.ConfigDict'),
        np.ndarray,
        np.dtype,
        *{type(np.dtype(code)) for code in '?bBhHiIlLqQefdU'},
        *(
            (rebuild, f'numpy.{core}.multiarray.{name}')
            for name, rebuild in rebuilders.items()
            for core in ('core', '_core')  # NumPy 1 and 2
        ),
    ]


@contextmanager
def data_only() -> Iterator[None]:
    forced = {'TORCH_FORCE_WEIGHTS_ONLY_LOAD': '1', 'TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD': '0'}
    with mock.patch.dict(os.environ, forced), torch.serialization.safe_globals(_allowed()):
        yield


def _download(name: str) -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(name.removeprefix(HUB), 'model.safetensors')
    except Exception as error:  # the hub's errors differ by HTTP client
        raise FocusError(
            f'{name} cannot be fetched from the Hugging Face hub ({type(error).__name__}). '
            'Check the name, or download its model.safetensors and give that file.'
        ) from error


def read_checkpoint(path: PathLike, map_location: Any = 'cpu') -> dict[str, Any]:
    """The tensors and plain data in a local checkpoint, a safetensors file or a hub model."""
    name = os.fspath(path)
    file = _download(name) if name.startswith(HUB) else os.path.expanduser(name)
    if not os.path.isfile(file):
        raise FocusError(f'There is no checkpoint at {name!r}. Give the path of a checkpoint file.')
    try:
        if file.endswith('.safetensors'):
            from safetensors.torch import load_file

            return load_file(file)
        with data_only():
            checkpoint = torch.load(file, map_location=map_location, weights_only=True)
    except PermissionError:
        raise
    except Exception as error:
        if code := re.search(r'GLOBAL (\S+)', str(error)):
            raise FocusError(
                f'{name} holds a Python object ({code[1]}) that could run code, so it is not '
                'loaded. Have its author save the weights alone, for example as safetensors.'
            ) from error
        raise FocusError(
            f'{name} is damaged or is not a checkpoint. Copy it again, or use an earlier one.'
        ) from error
    if not isinstance(checkpoint, dict):
        raise FocusError(f'{name} holds no named weights. Give a checkpoint or a state dict.')
    return checkpoint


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
        f'{format_list(weights, 2) or "none"}; the model has {format_list(judged, 2)}). '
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


def check_whole(model: Any, checkpoint: dict[str, Any], source: str) -> None:
    """Raise unless the checkpoint holds every weight of the model."""
    if missing := unmatched(model, state_dict_of(checkpoint)):
        raise FocusError(
            f'{source} was not trained with this config: it has no fitting weights for '
            f'{format_list(missing, 3)}. Use the config that is saved beside it.'
        )


def state_dict_of(checkpoint: dict[str, Any]) -> dict[str, Any]:
    stored = checkpoint.get('state_dict', checkpoint)
    return {str(name).removeprefix('module.'): value for name, value in stored.items()}
