"""Filling in the settings that a config leaves to the data: channels, classes and kind of label."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mmengine.config import Config

from ..checkpoints import read_checkpoint, stored_settings
from ..config_tree import datasets_in, dicts_in, of_type, type_name
from ..datasets.index import DataIndex, load_index
from ..errors import FocusError
from ..images import DEFAULT_SCALING

AUTO = 'auto'
OUR_DATASETS = ('MedicalImageDataset', 'PatientSplitDataset', 'GazeMapDataset')
# Lists the loader's settings that the user did not choose. It is stored with the config.
FILLED_IN = 'filled_in'
_LOADER = 'LoadMedicalImage'


def _index(cfg: Config) -> DataIndex | None:
    for dataset in of_type(datasets_in(cfg.get('train_dataloader')), *OUR_DATASETS)[:1]:
        options = inspect.signature(load_index).parameters
        return load_index(**{key: value for key, value in dataset.items() if key in options})
    return None


def _loader_of(checkpoint: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The loader that a checkpoint was trained with, if ours, and which settings were filled in."""
    with suppress(FocusError):  # plain weights
        stored = stored_settings(checkpoint, '')
        loaders = of_type([stored.get(f'{n}_dataloader') for n in ('test', 'train')], _LOADER)
        # Before there was a choice, the recipes made every image grey.
        return next(iter(loaders), {}), stored.get(FILLED_IN, ['channels'])
    return {}, []


def _starting_weights(cfg: Config) -> Mapping[str, Any]:
    starts = [init.get('checkpoint') for init in of_type(cfg.get('model'), 'Pretrained')]
    for name in filter(None, [cfg.get('load_from'), *starts]):
        if os.path.isfile(os.path.expanduser(name)):
            with suppress(FocusError):  # loading it will say why
                return read_checkpoint(name)
    return {}


def fill_in_loaders(cfg: Config, resumed: Mapping[str, Any] | None) -> None:
    """Give `channels='auto'` its value, and state the scaling, so that checkpoints keep both.

    Weights that the run starts from pass on their scaling, and channels that were chosen by hand.
    """
    if not (loaders := of_type(cfg._cfg_dict, _LOADER)):
        return
    trained, not_chosen = _loader_of(resumed or _starting_weights(cfg))
    filled = set(cfg.get(FILLED_IN, ()))
    if any(loader.get('channels') == AUTO for loader in loaders):
        channels = trained.get('channels', 3)
        if not trained or (not resumed and 'channels' in not_chosen):
            channels = 3  # loses nothing
            with suppress(FocusError):  # the run check reports it, with all other problems
                channels = index.channels if (index := _index(cfg)) else 3
            filled.add('channels')
        elif 'channels' in not_chosen:
            filled.add('channels')
        for loader in loaders:
            if loader.get('channels') == AUTO:
                loader['channels'] = channels
    for loader in loaders:
        if 'scaling' not in loader:
            loader['scaling'] = trained.get('scaling', DEFAULT_SCALING)
            filled.add('scaling')
    cfg[FILLED_IN] = sorted(filled)


def load_as_trained(cfg: Config, dataloader: Any, checkpoint: Mapping[str, Any]) -> None:
    """Make a data loader's config read images as the checkpoint that it scores did."""
    trained, _ = _loader_of(checkpoint)
    for loader in of_type(dataloader, _LOADER) if trained else ():
        for key in cfg.get(FILLED_IN, ()):
            loader[key] = trained.get(key, {'channels': 3, 'scaling': DEFAULT_SCALING}[key])


def fill_in_classes(cfg: Config, trained: Sequence[str] = ()) -> None:
    """Give `num_classes='auto'` its value, and a multi-label table its head.

    `trained` are the classes of a checkpoint to score, of which the data may lack some.
    """
    parts = dicts_in([cfg.get('model'), cfg.get('data_preprocessor')])
    if not (unset := [part for part in parts if part.get('num_classes') == AUTO]):
        return
    if (index := _index(cfg)) is None:
        raise FocusError(
            "`num_classes='auto'` needs a MedicalImageDataset to train on. Give the number: "
            '`--cfg-options model.head.num_classes=N`.'
        )
    dataset = datasets_in(cfg.train_dataloader)[0]
    if not (classes := trained or dataset.get('classes') or index.classes):
        index.split('train')  # raises, with what the layout lacks
    for part in unset:
        part['num_classes'] = len(classes)
    head = cfg.model.get('head') or {}
    if index.multi_label and type_name(head) == 'LinearClsHead':
        head['type'] = 'MultiLabelLinearClsHead'
        if type_name(head.setdefault('loss', {'type': 'CrossEntropyLoss'})) == 'CrossEntropyLoss':
            head['loss']['use_sigmoid'] = True
