"""A study file: its arms, seeds and label fractions."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..datasets.fractions import check_subsets
from ..errors import FocusError, format_list
from ..files import PathLike
from ..shipped import CONFIGS

PROTOCOLS = ('probe', 'finetune')
_STUDY_KEYS = ('arms', 'seeds', 'description', 'compare')
_MERGED_KEYS = ('options', 'finetune_options')


@dataclass
class Arm:
    """One row of the tables. `docs/studies.md` explains each setting."""

    config: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    pretrained: str | None = None
    weights: str | None = None
    imagenet: str | None = None
    backbone: str = 'resnet50'
    size: int | None = None
    protocols: Sequence[str] = ('probe',)
    finetune: str = 'finetune_knee'
    finetune_options: dict[str, Any] = field(default_factory=dict)
    fractions: Sequence[float] = (0.01, 0.05, 0.1, 0.2, 1.0)
    finetune_fractions: Sequence[float] | None = None
    subsets: int = 1
    balanced: float | None = None
    data_root: str | None = None
    gaze_root: str | None = None
    ann_file: str | None = None
    patient_pattern: str | None = None
    grades: Sequence[str] | None = None

    def fractions_for(self, protocol: str) -> list[float]:
        own = self.finetune_fractions if protocol == 'finetune' else None
        return sorted({float(fraction) for fraction in own or self.fractions})


@dataclass
class Study:
    name: str
    arms: dict[str, Arm]
    seeds: list[int]
    description: str
    compare: list[list[str]] | None

    def select(self, patterns: Sequence[str] | None) -> list[str]:
        """The arms with these names, in which * stands for anything. By default, all."""
        found = {pattern: fnmatch.filter(self.arms, pattern) for pattern in patterns or ['*']}
        if unknown := [pattern for pattern, names in found.items() if not names]:
            raise FocusError(
                f'{self.name} has no arm {format_list(unknown)}. '
                f'It has {format_list(self.arms, 40)}.'
            )
        return [name for name in self.arms if any(name in names for names in found.values())]


def find_study(name: PathLike) -> Path:
    shipped = CONFIGS / 'studies'
    bare = str(name).removeprefix('configs/').removeprefix('studies/').removesuffix('.py')
    for path in (Path(name), shipped / f'{bare}.py'):
        if path.is_file():
            return path
    names = sorted(path.stem for path in shipped.glob('[!_]*.py'))
    raise FocusError(f'There is no study {name}. Give a file, or one of: {format_list(names, 30)}.')


def load_study(name: PathLike, overrides: Mapping[str, Any] | None = None) -> Study:
    """An arm's own settings beat `overrides`, which beat the study's.

    Only for options, fractions and protocols do the overrides beat the arm's too.
    """
    path = find_study(name)
    try:
        stored = Config.fromfile(path).to_dict()
    except Exception as error:  # the file is the user's Python
        raise FocusError(f'{path} cannot be read: {type(error).__name__}: {error}') from error
    overrides = {key: value for key, value in (overrides or {}).items() if value is not None}
    settings = {key: value for key, value in stored.items() if not key.startswith('_')}
    settings.pop('custom_imports', None)
    _check_keys(settings, _STUDY_KEYS, str(path))
    if 'config' in settings:
        raise FocusError(f'{path}: give `config` in each arm, so that no baseline inherits it.')
    if not settings.get('arms') or not isinstance(settings['arms'], dict):
        raise FocusError(f"{path} has no arms. Add `arms = dict(NAME=dict(config='...'))`.")
    seeds = overrides.get('seeds', settings.get('seeds', [0, 1, 2]))
    arms = {}
    for arm_name, own in settings['arms'].items():
        where = f'{path}, arm {arm_name}'
        if not re.fullmatch(r'[^\W_][\w.+-]{0,79}', str(arm_name)) or not isinstance(own, dict):
            raise FocusError(f'{where}: give a dict, under a name of letters, digits and _.+-')
        _check_keys(own, (), where)
        arms[str(arm_name)] = _arm(settings, own, overrides)
    study = Study(path.stem, arms, seeds, settings.get('description', ''), settings.get('compare'))
    for arm_name, arm in arms.items():
        _check_arm(arm, study, f'{path}, arm {arm_name}')
    study.seeds = list(dict.fromkeys(seeds))
    for pair in study.compare or ():
        if isinstance(pair, str) or len(pair) != 2:
            raise FocusError(f'{path}: write `compare` as a list of (arm, baseline) pairs.')
        study.select(pair)
    return study


def _arm(common: Mapping[str, Any], own: Mapping[str, Any], overrides: Mapping[str, Any]) -> Arm:
    merged = {**common, **overrides, **own}
    for key in _MERGED_KEYS:
        merged[key] = {**common.get(key, {}), **own.get(key, {}), **overrides.get(key, {})}
    if 'fractions' in overrides:
        merged.update(fractions=overrides['fractions'], finetune_fractions=None)
    if 'protocols' in overrides and 'protocols' in own:
        merged['protocols'] = [name for name in own['protocols'] if name in overrides['protocols']]
    return Arm(**{key: value for key, value in merged.items() if key not in _STUDY_KEYS})


def _check_keys(settings: Mapping[str, Any], also: Sequence[str], where: str) -> None:
    known = [*also, *(setting.name for setting in fields(Arm))]
    if unknown := [key for key in settings if key not in known]:
        raise FocusError(
            f'{where}: unknown setting {format_list(unknown)}. Use {format_list(known, 30)}; '
            'or start the name of a helper variable with _.'
        )
    for key in ('seeds', 'fractions', 'finetune_fractions', 'protocols', 'grades', 'compare'):
        if not isinstance(settings.get(key) or [], list | tuple):
            raise FocusError(f'{where}: write {key} as a list, in [ ].')
    for key in _MERGED_KEYS:
        if not isinstance(settings.get(key, {}), dict):
            raise FocusError(f"{where}: write {key} as a dict, such as {{'a.b': 1}}.")


def _check_arm(arm: Arm, study: Study, where: str) -> None:
    check_subsets([*arm.fractions, *(arm.finetune_fractions or ())], study.seeds)
    if unknown := set(arm.protocols) - set(PROTOCOLS):
        raise FocusError(f'{where}: {format_list(unknown)} is no protocol. Use probe or finetune.')
    if arm.pretrained and not (arm.pretrained in study.arms and study.arms[arm.pretrained].config):
        raise FocusError(f'{where}: `pretrained` must name an arm that has a `config`.')
    if arm.pretrained and arm.config:
        raise FocusError(f'{where}: give `config` or `pretrained`, not both.')
    if 'probe' in arm.protocols and not (arm.config or arm.pretrained or arm.weights):
        raise FocusError(f'{where}: a probe needs `config`, `pretrained` or `weights`.')
