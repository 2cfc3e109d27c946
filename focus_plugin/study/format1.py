"""Going on with the training runs of version 0.1, whose folders have other digests.

Such a run is adopted if it trained on the same images and maps, and if its stored config differs
from today's only where the shipped configs have changed. It then keeps its stored settings.
"""

import copy
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..config_tree import of_type, parse_settings, type_name
from ..datasets.split import Split
from ..engine.options import merge_options, merged_options
from ..errors import FocusError
from ..files import write_text
from ..images import any_colour
from .fingerprints import IGNORED, Fingerprints, digest
from .runs import Run
from .tasks import VERSIONS

_MARKER = 'adopted_as.txt'
_IGNORED_THEN = IGNORED - {'patient_pattern'}
# The settings that the shipped configs have gained or changed since, as dotted paths.
_CHANGED_SINCE = re.compile(
    r'^(runner_type|custom_imports|default_hooks|val_evaluator|train_cfg\.type)\b'
    r'|\.LoadMedicalImage\.(channels|scaling)$'
    r'|\.Cutout\.pad_val\b'
    r'|\.FocusViews\.(mask\.keep|keep_ratio|saturation|hue|cutout\.size)'
)
# What those settings were then. Another value came from an option, which is no longer given.
_SHIPPED_THEN: dict[str, tuple] = {
    'channels': (1, None),
    'size.0': (32,),
    'size.1': (112,),
    'pad_val': (None,),
    'pad_val.0': (104,),
    'save_best': ('accuracy/top1',),
}


def adopt(
    run: Run, config: Config, content: list[Any], fingerprints: Fingerprints, images: Split
) -> None:
    """Point a run that has no folder yet at an equal one of the earlier version, if there is one.

    `content` is what that version's digest covered beside the config.
    """
    if run.folder.exists() or VERSIONS[run.step.partition('-')[0]] > 1:
        return
    for folder in sorted(run.folder.parent.glob(f'{run.step}-*')):
        if (folder / _MARKER).is_file():
            is_equal = (folder / _MARKER).read_text() == run.folder.name
        else:
            is_equal = _is_equal(folder, config, content, fingerprints, images)
        if is_equal:
            run.adopted_as, run.folder = run.folder.name, folder
            return


def mark(run: Run) -> None:
    """Resuming rewrites the stored config, after which only this tells what the run stands for."""
    if run.adopted_as:
        write_text(run.folder / _MARKER, run.adopted_as)


def _is_equal(
    folder: Path, config: Config, content: list[Any], fingerprints: Fingerprints, images: Split
) -> bool:
    try:
        stored = parse_settings((folder / Path(config.filename).name).read_text(encoding='utf-8'))
        with_options = Config(copy.deepcopy(stored))
        merge_options(with_options, copy.deepcopy(merged_options(config)))
    except (OSError, FocusError, SyntaxError):
        return False
    if any(map(_CHANGED_SINCE.search, _changes(stored, with_options.to_dict()))):
        return False  # the user now asks for another value
    # The files may have moved, and the weights of a pre-training were set after the digest.
    current = config.to_dict()
    if 'init_cfg' in current['model']['backbone']:
        stored['model']['backbone']['init_cfg'] = current['model']['backbone']['init_cfg']
    loaders = (of_type(settings, 'LoadGazeMap') for settings in (stored, current))
    for then, now in zip(*loaders, strict=False):
        then['gaze_root'] = now.get('gaze_root')
    if folder.name.rpartition('-')[2] not in _digests(stored, content, fingerprints):
        return False
    changes = _changes(fingerprints.of_config(stored), fingerprints.of_config(current))
    was_grey = any(path.endswith('.channels') and old == 1 for path, old in changes.items())
    if was_grey and any_colour(images.files):
        return False  # losing the colours was a fault, and not a setting
    return all(
        _CHANGED_SINCE.search(path)
        and all(old in values for end, values in _SHIPPED_THEN.items() if path.endswith(end))
        for path, old in changes.items()
    )


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The old value of each setting that differs."""
    before, after = dict(_flat(old, '')), dict(_flat(new, ''))
    return {p: before.get(p) for p in before | after if before.get(p) != after.get(p)}


def _digests(stored: dict[str, Any], content: list[Any], fingerprints: Fingerprints) -> set[str]:
    """The digest then. Two hooks that were set to None are missing from the stored config."""
    digests = set()
    for removed in product(({}, {'fast': None}), ({}, {'knn': None})):
        hooks = removed[0] | removed[1] | stored.get('default_hooks', {})
        settings = fingerprints.of_config(stored | {'default_hooks': hooks}, _IGNORED_THEN)
        digests.add(digest(settings, *content))
    return digests


def _flat(node: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Each setting by its dotted path, in which an item of a list has its number and its type."""
    if isinstance(node, dict):
        for key, value in node.items():
            yield from _flat(value, f'{path}.{key}'.lstrip('.'))
    elif isinstance(node, list | tuple):
        for index, item in enumerate(node):
            name = f'.{type_name(item)}' if isinstance(item, dict) else ''
            yield from _flat(item, f'{path}.{index}{name}')
    else:
        yield path, node
