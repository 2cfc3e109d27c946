"""Reading weights without running any code, and checking that they fit a model."""

import io
import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch import Tensor, nn

from .config_tree import of_type, parse_settings
from .errors import FocusError, format_list
from .files import PathLike

HUB = 'hf://'
FORMAT_VERSION = 2

# MMEngine's log history and OneCycle schedule pickle these methods, through `getattr`.
_PICKLED_METHODS = {
    'HistoryBuffer': ('min', 'max', 'mean', 'current'),
    'OneCycleParamScheduler': ('_annealing_cos', '_annealing_linear'),
}
# (the prefix to strip from the file's names, the prefix to put in front of them)
_RENAMES = [
    ('', ''),
    ('backbone.', ''),
    ('module.', ''),
    ('module.backbone.', ''),
    ('', 'backbone.'),
    ('', 'timm_model.'),
]
# Below this fraction, the file is of another architecture: a ResNet-18 fills half of a ResNet-34.
_ENOUGH = 0.75


def _pickled_method(owner: object, name: str) -> object:
    if not isinstance(owner, type) or name not in _PICKLED_METHODS.get(owner.__name__, ()):
        raise TypeError("GLOBAL builtins.getattr is allowed for MMEngine's own methods only")
    return getattr(owner, name)


def _allowed() -> list[Any]:
    from mmengine.logging import HistoryBuffer
    from mmengine.optim.scheduler import OneCycleParamScheduler

    rebuilders = {'_reconstruct': np.empty(0).__reduce__()[0], 'scalar': np.int8().__reduce__()[0]}
    return [
        HistoryBuffer,
        OneCycleParamScheduler,
        (_pickled_method, 'builtins.getattr'),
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
    """Make every `torch.load` in the block accept MMEngine's data, and refuse any code."""
    forced = {'TORCH_FORCE_WEIGHTS_ONLY_LOAD': '1', 'TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD': '0'}
    # torch forgets these afterwards, so they must not include what the user has allowed.
    users = torch.serialization.get_safe_globals()
    ours = [item for item in _allowed() if item not in users]
    with mock.patch.dict(os.environ, forced), torch.serialization.safe_globals(ours):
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


def _read_safetensors(file: str) -> dict[str, Any]:
    from safetensors import safe_open

    with safe_open(file, 'pt') as stored:
        weights = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        meta = (stored.metadata() or {}).get('focus_meta')  # from `focus export`
    return {'state_dict': weights, 'meta': json.loads(meta)} if meta else weights


def read_checkpoint(path: PathLike, map_location: Any = 'cpu') -> dict[str, Any]:
    """The tensors and plain data in a local checkpoint, a safetensors file or a hub model."""
    name = os.fspath(path)
    file = _download(name) if name.startswith(HUB) else os.path.expanduser(name)
    if not os.path.isfile(file):
        raise FocusError(f'There is no checkpoint at {name!r}. Give the path of a checkpoint file.')
    try:
        if file.endswith('.safetensors'):
            return _read_safetensors(file)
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


def _can_be_read(value: Any) -> bool:
    try:
        torch.save(value, file := io.BytesIO())
        with data_only():
            torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    except Exception:  # pickling runs the object's own code, which can fail in any way
        return False
    return True


def as_readable(value: Any, omitted: list[str], name: str = '') -> Any:
    """`value` in a form that `read_checkpoint` accepts.

    Unusual containers become plain ones, and paths become text. Any other object is left out, and
    its name is added to `omitted`.
    """
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    if type(value) not in (dict, list, tuple) and not hasattr(value, '_metadata'):
        if _can_be_read(value):
            return value
        if isinstance(value, os.PathLike | str):
            return ''.join(os.fspath(value))
    if isinstance(value, Mapping):
        before = len(omitted)
        items = {
            key if _is_plain_key(key) else str(key): as_readable(item, omitted, f'{name}[{key!r}]')
            for key, item in value.items()
        }
        gone = set(omitted[before:])
        items = {key: item for key, item in items.items() if f'{name}[{key!r}]' not in gone}
        if not hasattr(value, '_metadata'):
            return items
        weights: Any = type(value)(items)  # type: ignore[call-arg]
        weights._metadata = value._metadata  # the layers' format versions
        return weights
    if isinstance(value, Collection) and not isinstance(value, np.ndarray | Tensor):
        kind = tuple if isinstance(value, tuple) else list
        return kind(as_readable(item, omitted, f'{name}[{i}]') for i, item in enumerate(value))
    omitted.append(name)
    return None


def _is_plain_key(key: Any) -> bool:
    return type(key) in (int, str) or _can_be_read(key)


def stored_settings(checkpoint: Mapping[str, Any], source: PathLike) -> dict[str, Any]:
    """The config that a checkpoint was trained with, read without running it.

    Where a default has changed since the checkpoint was written, the old value is filled in.
    """
    try:
        settings = parse_settings(checkpoint['meta']['cfg'])
    except (KeyError, TypeError, SyntaxError, ValueError) as error:
        raise FocusError(
            f'{source} holds no readable config. Give a checkpoint that `focus train` wrote.'
        ) from error
    if checkpoint['meta'].get('focus', {}).get('format') == 1:
        _fill_in_defaults_of_format_1(settings)
    return settings


def _fill_in_defaults_of_format_1(settings: dict[str, Any]) -> None:
    for loader in of_type(settings, 'LoadMedicalImage'):
        loader.setdefault('scaling', 'legacy')
    views = of_type(settings, 'FocusViews')
    for mask in [*of_type(settings, 'FocusMask'), *(v.setdefault('mask', {}) for v in views)]:
        if mask is not None:
            mask.setdefault('keep', 0)
    for cutout in [*of_type(settings, 'FocusCutout'), *(v.setdefault('cutout', {}) for v in views)]:
        if cutout is not None:
            cutout.setdefault('size', (32, 112))


def state_dict_of(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    stored = checkpoint.get('state_dict', checkpoint)
    return {str(name).removeprefix('module.'): value for name, value in stored.items()}


def unmatched(module: nn.Module, weights: Mapping[str, Any]) -> list[str]:
    """The parameters for which `weights` has nothing of the same name and shape."""
    return [
        name
        for name, parameter in module.named_parameters()
        if getattr(weights.get(name), 'shape', None) != parameter.shape
    ]


def _saved_parameters(module: nn.Module) -> list[str]:
    """A LoRA model, for one, leaves its frozen parameters out of its checkpoints."""
    saved = module.state_dict()
    return [name for name, _ in module.named_parameters() if name in saved]


def _skipped_layers(offered: list[str], own: set[str]) -> list[str]:
    """Unused blocks that lie before used ones of their kind. A network cut short has none."""
    kinds: dict[str, list[tuple[list[int], str]]] = {}
    for name in offered:
        if re.search(r'\.\d+\.', name):  # Not the output norms, which follow `out_indices`.
            place = [int(number) for number in re.findall(r'\d+', name)]
            kinds.setdefault(re.sub(r'\d+', '', name), []).append((place, name))
    return [
        name
        for blocks in kinds.values()
        for (_, name), (_, following) in pairwise(sorted(blocks))
        if name not in own and following in own
    ]


def check_fit(module: nn.Module, weights: Mapping[str, Any], source: str) -> None:
    """Raise if nothing fits, or only part of a backbone does. A new head or adapter is fine."""
    names = [name for name, _ in module.named_parameters()]
    missing = set(unmatched(module, weights))
    scope = 'backbone.' if any(name.startswith('backbone.') for name in names) else ''
    judged = [name for name in _saved_parameters(module) if name.startswith(scope)]
    offered = [str(name) for name in weights if str(name).startswith(scope)]
    own = {*names, *module.state_dict()}
    if sum(name in own for name in offered) >= _ENOUGH * len(offered):
        # The file is of this network, so a new kind of layer is an addition. More layers of a
        # kind that the file has are another depth.
        kinds = {re.sub(r'\d+', '', name) for name in offered}
        judged = [name for name in judged if re.sub(r'\d+', '', name) in kinds]
    matched = len(set(judged) - missing)
    if names and len(missing) == len(names):
        found = 'none of its weights matched'
    elif 0 < matched < _ENOUGH * len(judged):
        found = f'only {matched} of {len(judged)} weights matched'
    elif skipped := _skipped_layers(offered, own):
        found = f'it is deeper, with {format_list(skipped, 1)}'
    else:
        return
    raise FocusError(
        f'{source} does not fit {type(module).__name__}: {found} (the file has '
        f'{format_list(weights, 2) or "none"}; the model has {format_list(judged or names, 2)}). '
        'Use weights of the same architecture, and check `prefix`.'
    )


def fitting_weights(module: nn.Module, source: str, prefix: str | None) -> dict[str, Tensor]:
    """The weights in `source`, under the names that `module` uses."""
    if not source:
        raise FocusError(
            'No pre-trained checkpoint is named. Add `--cfg-options '
            'model.backbone.init_cfg.checkpoint=FILE`.'
        )
    return renamed_to_fit(module, read_anywhere(source), source, prefix)


def read_anywhere(name: PathLike, map_location: Any = 'cpu') -> dict[str, Any]:
    """Like `read_checkpoint`, and also for the URLs and other schemes that MMEngine knows."""
    from mmengine.runner import CheckpointLoader

    name = os.fspath(name)
    if '://' not in name or name.startswith(HUB):
        return read_checkpoint(name, map_location)
    with data_only():
        return CheckpointLoader._get_checkpoint_loader(name)(name, map_location)


def renamed_to_fit(
    module: nn.Module, checkpoint: Mapping[str, Any], source: str, prefix: str | None
) -> dict[str, Tensor]:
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


def check_whole(
    model: nn.Module, checkpoint: Mapping[str, Any], source: str, initialised: bool = False
) -> None:
    """Raise unless the checkpoint holds every weight of the model.

    An `initialised` model already has the weights that it leaves out of its own checkpoints.
    """
    missing = unmatched(model, state_dict_of(checkpoint))
    if initialised:
        saved = set(_saved_parameters(model))
        missing = [name for name in missing if name in saved]
    if missing:
        raise FocusError(
            f'{source} was not trained with this config: it has no fitting weights for '
            f'{format_list(missing, 3)}. Use the config that is saved beside it.'
        )
