"""From torch 2.6 on, MMEngine cannot read its own checkpoints: they hold its log history.

A file that MMEngine's loader fails on is read again with that history allowed, and with no code.
So are safetensors files and `hf://owner/model` names.
"""

import pickle
from typing import Any

from wrapt import FunctionWrapper

from ..checkpoints import HUB, read_checkpoint


def _load_local(upstream: Any, _: Any, args: tuple, kwargs: dict) -> Any:
    try:
        return upstream(*args, **kwargs)
    except pickle.UnpicklingError:
        return read_checkpoint(*args)


def load_from_hub(filename: str, map_location: Any) -> dict[str, Any]:
    """MMEngine logs a loader by this form of name."""
    return read_checkpoint(filename, map_location)


def apply(runners: Any) -> None:
    loader = runners.CheckpointLoader
    loader.register_scheme('', FunctionWrapper(loader._schemes[''], _load_local), force=True)
    if HUB not in loader._schemes:
        loader.register_scheme(HUB, load_from_hub)
