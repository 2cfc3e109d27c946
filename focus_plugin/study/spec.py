"""A study file: its arms, seeds and label fractions."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..datasets.fractions import check_subsets
from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.controls import CONTROLS
from ..shipped import CONFIGS

PROTOCOLS = ('probe', 'finetune')
_STUDY_KEYS = ('arms', 'seeds', 'description', 'compare', 'question', 'keep_best')
DATA_KEYS = ('ann_file', 'patient_pattern', 'default_patient_pattern', 'columns', 'uncertain')
# What an arm can need, and what the report says when arms are left out for the lack of it.
_NEEDS = {
    'maps': 'Guidance by maps was not tested, because no maps were given (--gaze-root).',
    'map folder': '',
    'template': '',
    'full': 'Fine-tuning, which often wins when there are many labels, was not tried. Neither '
    'were Guided Random Mask and Focus pre-training. Add --full to run them.',
}
_LIST_KEYS = (
    *('seeds', 'fractions', 'finetune_fractions', 'protocols', 'grades', 'compare', 'question'),
    *('needs', 'layers'),
)
_MERGED_KEYS = ('options', 'finetune_options')


@dataclass
class Arm:
    """One row of the tables. `docs/studies.md` explains each setting."""

    title: str | None = None
    needs: Sequence[str] = ()
    config: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    pretrained: str | None = None
    weights: str | None = None
    imagenet: str | None = None
    backbone: str | None = None
    size: int | None = None
    layers: Sequence[int | str] | None = None
    pool: str = 'mean'
    control: str | None = None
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
    default_patient_pattern: str | None = None
    columns: dict[str, Any] | None = None
    uncertain: str | None = None
    grades: Sequence[str] | None = None
    allow_overlap: bool = False

    @property
    def data_options(self) -> dict[str, Any]:
        """The arguments for the data set's index. An empty pattern turns the default one off."""
        options = {key: getattr(self, key) for key in DATA_KEYS}
        if self.patient_pattern == '':
            del options['default_patient_pattern']
        return {key: value for key, value in options.items() if value}

    def maps(self, seed: int, fold: int | None) -> str | None:
        root = self.gaze_root
        return root and root.replace('{seed}', str(seed)).replace('{fold}', str(fold))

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
    question: list[str] | None = None
    keep_best: bool = False
    not_tried: list[str] = field(default_factory=list)
    imports: dict[str, Any] | None = None  # its `custom_imports`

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
    names = format_list(sorted(path.stem for path in shipped.glob('[!_]*.py')), 30)
    raise FocusError(f'There is no study {name}. Give a file, or one of: {names}.')


def load_study(
    name: PathLike, overrides: Mapping[str, Any] | None = None, full: bool = False
) -> Study:
    """An arm's own settings beat `overrides`, which beat the study's.

    Only for options, fractions and protocols do the overrides beat the arm's too. Arms whose
    `needs` are not met are left out.
    """
    path = find_study(name)
    try:
        stored = Config.fromfile(path).to_dict()
    except Exception as error:  # the file is the user's Python
        raise FocusError(f'{path} cannot be read: {type(error).__name__}: {error}') from error
    overrides = {key: value for key, value in (overrides or {}).items() if value is not None}
    settings = {key: value for key, value in stored.items() if not key.startswith('_')}
    imports = settings.pop('custom_imports', None)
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
    study.keep_best, study.imports = settings.get('keep_best', False), imports
    study.question = settings.get('question') or next(iter(study.compare or ()), None)
    for pair in filter(None, [*(study.compare or ()), study.question]):
        if isinstance(pair, str) or len(pair) != 2:
            raise FocusError(
                f'{path}: write `question` as (arm, baseline), and `compare` as a list of those.'
            )
        study.select(pair)
    _leave_out_arms(study, full)
    return study


def _leave_out_arms(study: Study, full: bool) -> None:
    for name, arm in list(study.arms.items()):
        maps = arm.gaze_root and os.path.expanduser(arm.gaze_root)
        is_template = bool(maps and os.path.isfile(maps))
        met = {'maps': maps, 'map folder': not is_template, 'template': is_template, 'full': full}
        if unmet := [need for need in arm.needs if not met[need]]:
            del study.arms[name]
            study.not_tried += [_NEEDS[n] for n in unmet if _NEEDS[n] not in ('', *study.not_tried)]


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
    for key in _LIST_KEYS:
        if not isinstance(settings.get(key) or [], list | tuple):
            raise FocusError(f'{where}: write {key} as a list, in [ ].')
    for key in _MERGED_KEYS:
        if not isinstance(settings.get(key, {}), dict):
            raise FocusError(f"{where}: write {key} as a dict, such as {{'a.b': 1}}.")


def _check_arm(arm: Arm, study: Study, where: str) -> None:
    check_subsets([*arm.fractions, *(arm.finetune_fractions or ())], study.seeds)
    if unknown := set(arm.protocols) - set(PROTOCOLS):
        raise FocusError(
            f'{where}: unknown protocol {format_list(unknown)}. Use probe or finetune.'
        )
    if unknown := set(arm.needs) - set(_NEEDS):
        raise FocusError(
            f'{where}: unknown need {format_list(unknown)}. Use {format_list(_NEEDS)}.'
        )
    if arm.pool not in ('mean', 'gaze') or arm.control not in (None, *CONTROLS):
        raise FocusError(
            f"{where}: `pool` is 'mean' or 'gaze', and `control` is one of {CONTROLS}."
        )
    if arm.control and (arm.pool != 'gaze' or 'finetune' in arm.protocols):
        raise FocusError(
            f"{where}: `control` is for a probe with pool='gaze'. In training, set the option "
            'LoadGazeMap.control.'
        )
    if arm.pretrained and not (arm.pretrained in study.arms and study.arms[arm.pretrained].config):
        raise FocusError(f'{where}: `pretrained` must name an arm that has a `config`.')
    if arm.pretrained and arm.config:
        raise FocusError(f'{where}: give `config` or `pretrained`, not both.')
    if 'probe' in arm.protocols and not (arm.config or arm.pretrained or arm.weights):
        raise FocusError(f'{where}: a probe needs `config`, `pretrained` or `weights`.')
