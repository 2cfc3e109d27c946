"""From a study to its runs. All data is checked for leaks here, before anything trains."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmpretrain.registry import DATASETS

from ..apis.backbone import apply_backbone
from ..apis.train import load_config, set_data_options
from ..checkpoints import HUB, read_checkpoint
from ..config_tree import of_type
from ..datasets.built import split_of
from ..datasets.fractions import label_subset, percent, subset_seeds
from ..datasets.index import load_index
from ..datasets.split import Split
from ..engine.from_data import OUR_DATASETS
from ..errors import FocusError
from ..evaluation.bootstrap import ranks
from ..evaluation.data import LabelledData, split_names
from ..evaluation.grading import grades_of
from ..evaluation.results import Fit
from ..lineage import Lineage
from ..models.backbones import baseline_weights
from . import format1, rehearsal, tasks, words
from .fingerprints import Fingerprints, digest
from .runs import Run, error_message
from .spec import DATA_KEYS, Arm, Study

T = TypeVar('T')
_FINETUNE_FLAG = '--finetune-options'


@dataclass
class Row:
    """An arm under one protocol: the runs that score it, and what the report says about it."""

    arm: str
    protocol: str
    data: list[LabelledData] = field(default_factory=list)  # one for each fold
    # Each run with its fold, or with None if it has all of them.
    runs: dict[Run, int | None] = field(default_factory=dict)
    steps: dict[str, str] = field(default_factory=dict)  # the method: a sentence for each step
    gaze_root: str | None = None
    is_control: bool = False


@dataclass
class _Pretraining:
    run: Run
    config: Config
    lineage: Lineage


class Planner:
    def __init__(self, study: Study, out: Path, with_test: bool) -> None:
        self.study, self.out, self.with_test = study, out, with_test
        self._made: dict[str, Any] = {}

    def rows(self, name: str) -> Iterator[Row]:
        try:
            for protocol in dict.fromkeys(self.study.arms[name].protocols):
                row = Row(name, protocol)
                for seed in self.study.seeds:
                    (self._add_probes if protocol == 'probe' else self._add_finetunings)(row, seed)
                yield row
        except FocusError as error:
            raise FocusError(f'Arm {name}: {error}') from error

    def _once(self, key: Any, make: Callable[[], T]) -> T:
        """Arms mostly share their data, and seeds their config."""
        key = digest(key)
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _add_probes(self, row: Row, seed: int) -> None:
        arm = self.study.arms[row.arm]
        if not arm.data_root:
            raise FocusError('A probe needs data. Give --data-root, or `data_root` in the study.')
        read = partial(LabelledData.folds_of, arm.data_root, self.with_test, **arm.data_options)
        row.data = self._once((arm.data_root, arm.data_options), read)
        # One probe does all the folds, unless each has its own backbone or maps.
        apart = arm.config or arm.pretrained or '{fold}' in (arm.gaze_root or '')
        for folds in [[data] for data in row.data] if apart else [row.data]:
            first = folds[0]
            pretraining = self._pretraining(row, seed, first.fold)
            weights = None if pretraining else _weights(arm)
            maps = arm.maps(seed, first.fold) if arm.pool == 'gaze' else None
            fingerprints = self._fingerprints(*(data.splits['train'] for data in folds))
            content = [
                pretraining.run.folder.name if pretraining else _identity(weights, fingerprints),
                maps and fingerprints.of_file(maps, 'gaze_root'),
                [self._digest_of(data) for data in folds],
            ]
            lineage = pretraining.lineage if pretraining else self._lineage([weights], [])
            for data in folds:
                samples = (_subsets(arm, 'probe', s, data) for s in subset_seeds(seed, arm.subsets))
                subsets = [subset for sample in samples for subset in sample.values()]
                self._check(arm, data, lineage | self._lineage([], [maps]), subsets)
            names = (
                'subsets',
                'balanced',
                'grades',
                'size',
                'layers',
                'pool',
                'control',
                'backbone',
            )
            options: dict[str, Any] = {name: getattr(arm, name) for name in names}
            options.update(fractions=arm.fractions_for('probe'), seeds=[seed])
            fold = first.fold if apart else None
            run = self._run(row.arm, seed, fold, 'probe', [content, options])
            options.update(gaze_root=maps, allow_overlap=arm.allow_overlap)
            run.task = partial(tasks.probe_backbone, weights, folds, options)
            run.rehearsal = partial(rehearsal.rehearse_probe, weights, first, options)
            run.needs = pretraining.run if pretraining else None
            row.runs[run] = fold
            row.steps.update(probe=words.probe(arm, weights), pooling=words.pooling(arm))
            row.gaze_root = row.gaze_root or maps
            row.is_control |= bool(arm.control)

    def _add_finetunings(self, row: Row, seed: int) -> None:
        arm = self.study.arms[row.arm]
        try:
            folds = _folds(self._config(arm, True, seed, None))
            configs = [self._config(arm, True, seed, fold) for fold in folds]
            row.data = [self._data_of(c, arm, f) for c, f in zip(configs, folds, strict=True)]
        except FocusError as error:
            raise FocusError(error_message(error, _FINETUNE_FLAG)) from error
        for config, data in zip(configs, row.data, strict=True):
            train, val = data.splits['train'], data.splits['val']
            subsets = _subsets(arm, 'finetune', seed, data)
            pretraining = self._pretraining(row, seed, data.fold)
            if pretraining:
                _check_same_backbone(pretraining.config, config, arm)
                config.model.backbone.init_cfg = None  # set once the checkpoint exists
            settings = self._fingerprints(train).of_config(config.to_dict())
            lineage = self._lineage(_checkpoints(config), _gaze_roots(config))
            lineage |= pretraining.lineage if pretraining else Lineage()
            self._check(arm, data, lineage, list(subsets.values()))
            self._describe(row, 'finetune', config)
            for fraction, chosen in subsets.items():
                own, labelled = copy.deepcopy(config), train.select(chosen)
                if own.train_dataloader.get('drop_last'):
                    own.train_dataloader.drop_last = len(chosen) > own.train_dataloader.batch_size
                images = [
                    pretraining and pretraining.run.folder.name,
                    list(zip(labelled.digests, _labels(labelled), strict=True)),
                    (val.digests, _labels(val)),
                ]
                place = (row.arm, seed, data.fold)
                training = self._run(*place, 'finetune', [settings, images], fraction)
                format1.adopt(training, own, images, self._fingerprints(train), train)
                subset = labelled.paths if fraction < 1 else None
                training.task = partial(tasks.finetune, own, arm, subset)
                training.rehearsal = partial(rehearsal.rehearse_training, own, subset)
                training.needs = pretraining.run if pretraining else None
                training.imports.append(own.get('custom_imports'))
                training.options_flag = _FINETUNE_FLAG
                scored = [training.folder.name, arm.grades, self._digest_of(data)]
                scoring = self._run(*place, 'score', scored, fraction)
                fit = Fit(fraction, seed, dict(images=len(chosen)), {})
                maps = max(words.count_maps(labelled, root) for root in [None, *_gaze_roots(own)])
                scoring.task = partial(tasks.score_classifier, data, arm, fit, chosen, maps)
                scoring.needs = training
                row.runs[scoring] = data.fold

    def _pretraining(self, row: Row, seed: int, fold: int | None) -> _Pretraining | None:
        """The run that makes the arm's backbone, if it has one."""
        name = self.study.arms[row.arm].pretrained or row.arm
        arm = self.study.arms[name]
        if not arm.config:
            return None
        config = self._config(arm, False, seed, fold)
        images = self._split(config.train_dataloader.dataset, arm)
        fingerprints, content = self._fingerprints(images), [digest(images.digests)]
        settings = fingerprints.of_config(config.to_dict())
        run = self._run(name, seed, fold, 'pretrain', [settings, content])
        format1.adopt(run, config, content, fingerprints, images)
        run.task = partial(tasks.pretrain, config)
        run.imports.append(config.get('custom_imports'))
        run.rehearsal = partial(rehearsal.rehearse_training, config)
        self._describe(row, 'pretrain', config)
        own = self._once(('lineage', id(images)), partial(images.lineage, 'pre-training'))
        lineage = own | self._lineage(_checkpoints(config), _gaze_roots(config))
        return _Pretraining(run, config, lineage)

    def _describe(self, row: Row, step: str, config: Config) -> None:
        row.steps[step] = words.training(step, config)
        if words.uses_maps(config):
            row.gaze_root = row.gaze_root or next(iter(_gaze_roots(config)), None)
        loaders = of_type(config.train_dataloader, 'LoadGazeMap')
        row.is_control |= any(loader.get('control') for loader in loaders)

    def _run(
        self,
        arm: str,
        seed: int,
        fold: int | None,
        kind: str,
        content: Any,
        fraction: float | None = None,
    ) -> Run:
        """A run without its task. `content` is all that decides its result."""
        title, folder = f'{arm}, seed {seed}', self.out / 'runs' / arm / f'seed{seed}'
        if fold is not None:
            title, folder = f'{title}, fold {fold}', folder / f'fold{fold}'
        step = f'{kind}-{fraction:g}' if fraction else kind
        title += f': {kind} {percent(fraction)}' if fraction else f': {kind}'
        folder /= f'{step}-{digest(tasks.VERSIONS[kind], content)}'
        return Run(title, folder, imports=[self.study.imports])

    def _config(self, arm: Arm, finetuning: bool, seed: int, fold: int | None) -> Config:
        name = arm.finetune if finetuning else arm.config
        options = arm.finetune_options if finetuning else arm.options
        has_backbone = finetuning and (arm.config or arm.pretrained)
        weights = _weights(arm) if arm.weights and not has_backbone else None
        maps, data_options = arm.maps(seed, fold), arm.data_options

        def load() -> Config:
            # Merging takes `_delete_` out of the options, which other arms share.
            config = load_config(str(name), arm.data_root, maps, None, copy.deepcopy(options))
            apply_backbone(config, weights, options)
            return config

        config = copy.deepcopy(self._once((name, arm.data_root, maps, options, weights), load))
        config.randomness = {**config.get('randomness', {}), 'seed': seed}
        if arm.allow_overlap:
            config.allow_overlap = True
        if not of_type(config.train_dataloader, *OUR_DATASETS):
            data_options.pop('default_patient_pattern', None)
        set_data_options(config, fold=fold, **data_options)
        return config

    def _data_of(self, config: Config, arm: Arm, fold: int | None) -> LabelledData:
        """The splits as the config's own data sets make them."""
        splits = {}
        for name in split_names(self.with_test):
            if not config.get(f'{name}_dataloader'):
                raise FocusError(f'{arm.finetune} has no {name}_dataloader. Add one.')
            splits[name] = self._split(config[f'{name}_dataloader'].dataset, arm)
        key = ('data', [id(split) for split in splits.values()])
        return self._once(key, partial(LabelledData.of_splits, splits, fold))

    def _split(self, dataset: dict[str, Any], arm: Arm) -> Split:
        settings = {key: value for key, value in dataset.items() if key != 'pipeline'}

        def build() -> Split:
            with DefaultScope.overwrite_default_scope('mmpretrain'):
                return split_of(DATASETS.build(settings), arm.patient_pattern)

        return self._once((settings, arm.patient_pattern), build)

    def _lineage(self, weights: Sequence[str | None], maps: Sequence[str | None]) -> Lineage:
        lineage = Lineage()
        for name in filter(None, weights):
            if not name.startswith(HUB) and os.path.isfile(os.path.expanduser(name)):
                lineage |= self._once(('weights', name), partial(_lineage_of_weights, name))
        for root in filter(None, maps):
            lineage |= self._once(('maps', root), partial(Lineage.of_maps, root))
        return lineage

    def _check(
        self, arm: Arm, data: LabelledData, lineage: Lineage, subsets: list[np.ndarray]
    ) -> None:
        # Subsets matter only if labels have been learnt.
        told_apart = [subset.tolist() for subset in subsets] if lineage.label_digests else None
        key = (id(data), lineage.key, told_apart, arm.allow_overlap)
        self._once(key, partial(data.check, lineage, subsets, arm.allow_overlap))

    def _fingerprints(self, *training: Split) -> Fingerprints:
        paths = (path for split in training for path in split.paths)
        key = ('fingerprints', list(map(id, training)))
        return self._once(key, partial(Fingerprints, paths, training[0].root))

    def _digest_of(self, data: LabelledData) -> str:
        def content() -> str:
            # Pooled folds must number their patients alike. Otherwise only the order matters.
            number = ranks if data.fold is None else lambda groups: groups
            splits = {n: (s.digests, _labels(s), number(s.groups)) for n, s in data.splits.items()}
            return digest(data.classes, splits)

        return self._once(('digest', id(data)), content)


def _labels(split: Split) -> list[Any]:
    return np.asarray(split.labels).tolist()


def _folds(config: Config) -> Sequence[int | None]:
    for dataset in of_type(config.train_dataloader, *OUR_DATASETS)[:1]:
        if dataset.get('fold') is not None:
            return [dataset['fold']]
        options = {key: dataset[key] for key in DATA_KEYS if key in dataset}
        return load_index(dataset['data_root'], **options).folds or [None]
    return [None]


def _weights(arm: Arm) -> str:
    assert arm.weights is not None
    if arm.weights == 'imagenet' and arm.imagenet:
        return arm.imagenet
    return baseline_weights(arm.weights, arm.backbone) or 'random'


def _identity(weights: str | None, fingerprints: Fingerprints) -> str | None:
    return weights if weights in (None, 'random') else fingerprints.of_file(str(weights))


def _lineage_of_weights(name: str) -> Lineage:
    return Lineage.of_checkpoint(read_checkpoint(name), name)


def _checkpoints(config: Config) -> list[str | None]:
    starts = of_type(config.model, 'Pretrained')
    return [config.get('load_from'), *(start.get('checkpoint') for start in starts)]


def _gaze_roots(config: Config) -> list[str]:
    loaders = of_type(config.train_dataloader, 'LoadGazeMap')
    return [loader['gaze_root'] for loader in loaders if loader.get('gaze_root')]


def _check_same_backbone(pretraining: Config, finetuning: Config, arm: Arm) -> None:
    """Fine-tuning takes the pre-trained architecture, which must not undo the user's option."""
    given = {key.rpartition('.')[2] for key in arm.finetune_options}
    for key in given & {'depth', 'arch', 'model_name', 'base_channels'}:
        before, after = (config.model.backbone.get(key) for config in (pretraining, finetuning))
        if before != after:
            raise FocusError(
                f'The backbone has {key}={before} in pre-training and {after} in fine-tuning. '
                'Leave it out of the fine-tuning options.'
            )


def _subsets(arm: Arm, protocol: str, seed: int, data: LabelledData) -> dict[float, np.ndarray]:
    grades_of(data.classes, arm.grades)  # wrong grades fail now, not after training
    labels = np.asarray(data.splits['train'].labels)
    return {f: label_subset(labels, f, seed, arm.balanced) for f in arm.fractions_for(protocol)}
