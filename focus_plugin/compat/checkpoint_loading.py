"""Load MMEngine's checkpoints without running anything in them.

Their log history is more than `weights_only=True` admits, and some loaders (URLs, the onedl
fork) unpickle freely. The allow-list can go when MMEngine stores plain data. Safetensors files
and `hf://owner/model` names are accepted wherever a checkpoint is.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
from mmengine.logging import HistoryBuffer

from ..errors import FocusError
from ..files import PathLike

HUB = 'hf://'


def _statistic(owner: object, name: str) -> object:
    """Stands in for `getattr`, through which a HistoryBuffer pickles its statistics."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise TypeError('GLOBAL builtins.getattr is allowed for log statistics only')
    return getattr(HistoryBuffer, name)


def _allowed() -> list[Any]:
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
def _data_only() -> Iterator[None]:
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
        with _data_only():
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


def load_from_local(filename: str, map_location: Any) -> dict[str, Any]:
    """MMEngine logs a loader by this form of name."""
    return read_checkpoint(filename, map_location)


def apply(runners: Any) -> None:
    loader = runners.CheckpointLoader
    loader.register_scheme(['', HUB], load_from_local, force=True)
    stock = loader.load_checkpoint

    def load_checkpoint(*args: Any, **kwargs: Any) -> Any:
        with _data_only():
            return stock(*args, **kwargs)

    loader.load_checkpoint = staticmethod(load_checkpoint)
