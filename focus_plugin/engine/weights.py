"""How `FocusRunner` loads weights: with no code, under any usual prefix, and never in vain."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from mmengine.logging import print_log
from mmengine.model import PretrainedInit, update_init_info
from mmengine.runner import CheckpointLoader, load_state_dict
from torch import nn

from ..checkpoints import fitting_weights, read_anywhere, renamed_to_fit, unmatched
from ..errors import format_list


def _initialise(init: Any, module: nn.Module) -> None:
    """Stands in for `PretrainedInit`, which carries on when nothing fits."""
    if not init.checkpoint:
        fitting_weights(module, init.checkpoint, init.prefix)  # raises, with the fix
    checkpoint = CheckpointLoader.load_checkpoint(init.checkpoint, 'cpu')
    weights = renamed_to_fit(module, checkpoint, init.checkpoint, init.prefix)
    # A file with more than the module needs, such as ImageNet's classifier, is nothing to warn of.
    load_state_dict(module, weights, strict=False, logger='silent')
    print_log(f'{type(module).__name__} starts from {init.checkpoint}.', 'current')
    if new := unmatched(module, weights):
        message = f'{init.checkpoint} has no weights of the shape of {format_list(new, 3)}.'
        print_log(message, 'current', logging.WARNING)
    if hasattr(module, '_params_init_info'):
        update_init_info(module, init_info=init._get_init_info())


@contextmanager
def safe_loading(on_load: Callable[[str, dict], None]) -> Iterator[None]:
    """Apply to every checkpoint that MMEngine loads in the block, and show each to `on_load`."""

    def load(filename: str, map_location: Any = None, logger: Any = None) -> dict:
        checkpoint = read_anywhere(filename, map_location)
        on_load(str(filename), checkpoint)
        return checkpoint

    with (
        mock.patch.object(CheckpointLoader, 'load_checkpoint', load),
        mock.patch.object(PretrainedInit, '__call__', _initialise),
    ):
        yield
