"""`--cfg-options`: overriding a config's settings by their path, or by an item's type."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from mmengine.config import Config, DictAction
from mmengine.utils import import_modules_from_strings

from ..config_tree import of_type
from ..errors import FocusError


def parse_options(pairs: Sequence[str] | None) -> dict[str, Any]:
    """`KEY=VALUE` words, read as MMEngine's `--cfg-options` reads them."""
    options = {}
    for pair in pairs or ():
        key, equals, value = pair.partition('=')
        if not equals:
            raise FocusError(f'--cfg-options takes KEY=VALUE, and got {pair!r}.')
        options[key] = DictAction._parse_iterable(value)
    return options


def merged_options(cfg: Config) -> dict[str, Any]:
    """What `merge_options` has set in this config, as against what its file says."""
    return vars(cfg).get('_merged_options', {})


def merge_options(cfg: Config, options: Mapping[str, Any]) -> None:
    """Like `merge_from_dict`, and `FocusViews.crop.keep` reaches every item of that type."""
    vars(cfg)['_merged_options'] = {**merged_options(cfg), **copy.deepcopy(dict(options))}
    for key, value in options.items():
        first, *rest = key.split('.')
        if not (rest and first[:1].isupper() and first not in cfg):
            try:
                cfg.merge_from_dict({key: value})
            except (KeyError, TypeError) as error:
                raise FocusError(f'Unknown setting {key} in {cfg.filename}. Check it.') from error
            continue
        if not (items := of_type(cfg._cfg_dict, first)):
            raise FocusError(f'{key} names {first}, which {cfg.filename} does not use.')
        for item in items:
            for name in rest[:-1]:
                if item.get(name) is None:
                    item[name] = {}
                item = item[name]
            item[rest[-1]] = value
    import_modules_from_strings(**cfg.get('custom_imports') or {'imports': None})
