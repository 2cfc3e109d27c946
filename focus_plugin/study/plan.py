"""From a study to its runs. All data is checked for leaks here, before anything trains."""

import copy
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmpretrain.registry import DATASETS

from ..apis.train import LOADERS, load_config
from ..checkpoints import read_checkpoint
from ..config_tree import datasets_in, of_type
from ..datasets.fractions import label_subset, percent, subset_seeds
from ..datasets.listing import Listing, list_split
from ..datasets.medical_images import MedicalImageDataset
from ..errors import FocusError
from ..evaluation.data import LabelledData, split_names
from ..evaluation.grading import grades_of
from ..evaluation.results import Fit
from ..images.digests import content_digests
from ..models.encoder import baseline_weights, training_images
from . import tasks
from .fingerprints import Fingerprints, digest
from .runs import Run
from .spec import Arm, Study


@dataclass
class Row:
    """An arm under one protocol: the runs that score it, and its settings in words."""

    arm: str
    protocol: str
    runs: list[Run]
    settings: str


class Planner:
    def __init__(self, study: Study, out: Path, with_test: bool) -> None:
        self.study, self.out, self.with_test = study, out, with_test
        self.fingerprints = Fingerprints()
        # Arms mostly share their data, and seeds their config.
        self._made: dict[str, Any] = {}

    def rows(self, name: str) -> Iterator[Row]:
        arm = self.study.arms[name]
        try:
            for protocol in dict.fromkeys(arm.protocols):
                runs_of = self._probes if protocol == 'probe' else self._finetunings
                runs = [run for seed in self.study.seeds for run in runs_of(name, seed)]
                yield Row(name, protocol, runs, _in_words(arm, protocol))
        except FocusError as error:
            raise FocusError(f'Arm {name}: {error}') from error

    def _once(self, key: Any, make: Any) -> Any:
        key = digest(key)
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def _config(self, arm: Arm, name: str, options: dict[str, Any], seed: int) -> Config:
        gaze_root = arm.gaze_root and arm.gaze_root.replace('{seed}', str(seed))
        # Merging takes `_delete_` out of the options, which other arms share.
        load = partial(load_config, name, arm.data_root, gaze_root, None, copy.deepcopy(options))
        config = copy.deepcopy(self._once((name, arm.data_root, gaze_root, options), load))
        config.randomness = {**config.get('randomness', {}), 'seed': seed}
        for dataset in datasets_in([config.get(key) for key in LOADERS]) if arm.ann_file else ():
            dataset['ann_file'] = arm.ann_file
        return config

    def _pretraining(
        self, name: str, seed: int, data: LabelledData, subsets: list[np.ndarray]
    ) -> tuple[Run, Config] | tuple[None, None]:
        """The run that makes the arm's backbone, if it has one, and that run's config."""
        name = self.study.arms[name].pretrained or name
        arm = self.study.arms[name]
        if arm.weights and os.path.isfile(arm.weights):
            seen = self._once(arm.weights, partial(_training_images, arm.weights))
            data.check_leaks({f'training of {arm.weights}': seen})
        if not arm.config:
            return None, None
        config = self._config(arm, arm.config, arm.options, seed)
        _start_from_weights(config, arm)
        root, listing = self._listing(config.train_dataloader.dataset)

        def check_images() -> str:
            digests = content_digests(root / path for path in listing.paths)
            data.check_leaks({'pre-training': dict(zip(listing.paths, digests, strict=True))})
            return digest(digests)

        images = self._once((id(listing), id(data)), check_images)
        data.check_maps(_gaze_roots(config), subsets)
        key = digest(self.fingerprints.of_config(config.to_dict()), images)
        return self._run(name, seed, 'pretrain', key, partial(tasks.pretrain, config)), config

    def _probes(self, name: str, seed: int) -> Iterator[Run]:
        arm = self.study.arms[name]
        if not arm.data_root:
            raise FocusError('A probe needs data. Give --data-root, or `data_root` in the study.')
        where = (arm.data_root, self.with_test, arm.ann_file, arm.patient_pattern)
        data = self._once(where, partial(LabelledData.of_folder, *where))
        draws = [_subsets(arm, 'probe', draw, data) for draw in subset_seeds(seed, arm.subsets)]
        subsets = [subset for draw in draws for subset in draw.values()]
        pretraining, _ = self._pretraining(name, seed, data, subsets)
        options: dict[str, Any] = dict(
            fractions=arm.fractions_for('probe'),
            subsets=arm.subsets,
            seeds=[seed],
            balanced=arm.balanced,
            grades=arm.grades,
            size=arm.size,
        )
        if pretraining:
            weights, source = None, pretraining.folder.name
        else:
            weights, options['backbone'] = _weights(arm), arm.backbone
            source = weights if weights == 'random' else self.fingerprints.of_file(weights)
        key = digest(source, options, self._digest_of(data))
        task = partial(tasks.probe_backbone, weights, data, options)
        yield self._run(name, seed, 'probe', key, task, pretraining)

    def _finetunings(self, name: str, seed: int) -> Iterator[Run]:
        arm = self.study.arms[name]
        base = self._config(arm, arm.finetune, arm.finetune_options, seed)
        data = self._data_of(base, arm)
        train, val = data.splits['train'], data.splits['val']
        subsets = _subsets(arm, 'finetune', seed, data)
        data.check_maps(_gaze_roots(base), subsets.values())
        pretraining, pretrained_with = self._pretraining(name, seed, data, list(subsets.values()))
        if pretraining:
            _check_same_backbone(pretrained_with, base)
            base.model.backbone.init_cfg = None  # set once the checkpoint exists
        else:
            _start_from_weights(base, arm)
        for fraction, chosen in subsets.items():
            config = copy.deepcopy(base)
            if config.train_dataloader.get('drop_last'):
                config.train_dataloader.drop_last = len(chosen) > config.train_dataloader.batch_size
            key = digest(
                self.fingerprints.of_config(config.to_dict()),
                pretraining and pretraining.folder.name,
                [(train.digests[index], train.labels[index]) for index in chosen],
                (val.digests, val.labels),
            )
            subset = [train.paths[index] for index in chosen] if fraction < 1 else None
            task = partial(tasks.finetune, config, subset)
            training = self._run(name, seed, 'finetune', key, task, pretraining, fraction)
            fit = Fit(fraction, seed, dict(images=len(chosen)), {})
            scoring = partial(tasks.score_classifier, data, fit, arm.grades)
            key = digest(key, arm.grades, self._digest_of(data))
            yield self._run(name, seed, 'score', key, scoring, training, fraction)

    def _digest_of(self, data: LabelledData) -> str:
        content = {name: (s.digests, s.labels, s.patients) for name, s in data.splits.items()}
        return self._once(id(data), partial(digest, data.classes, content))

    def _run(
        self,
        arm: str,
        seed: int,
        kind: str,
        key: str,
        task: Any,
        needs: Run | None = None,
        fraction: float | None = None,
    ) -> Run:
        title = f'{arm}, seed {seed}: {kind}' + (f' {percent(fraction)}' if fraction else '')
        step = f'{kind}-{fraction:g}' if fraction else kind
        return Run(title, self.out / 'runs' / arm / f'seed{seed}' / f'{step}-{key}', task, needs)

    def _data_of(self, config: Config, arm: Arm) -> LabelledData:
        """The splits as the config's own data sets make them."""
        datasets = {}
        for split in split_names(self.with_test):
            if not config.get(f'{split}_dataloader'):
                raise FocusError(f'{arm.finetune} has no {split}_dataloader. Add one.')
            datasets[split] = _without_pipeline(config[f'{split}_dataloader'].dataset)

        def check() -> LabelledData:
            root = self._listing(datasets['train'])[0]
            listings = {name: self._listing(d, root)[1] for name, d in datasets.items()}
            return LabelledData.of_listings(root, listings, arm.patient_pattern)

        return self._once((datasets, arm.patient_pattern), check)

    def _listing(self, settings: dict[str, Any], root: Path | None = None) -> tuple[Path, Listing]:
        settings = _without_pipeline(settings)
        root = root or Path(settings.get('data_root') or '.').expanduser()
        return root, self._once((settings, root), partial(_list_dataset, settings, root))


def _list_dataset(settings: dict[str, Any], root: Path) -> Listing:
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        dataset = DATASETS.build(settings)
    samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    by_column = {}
    if isinstance(dataset, MedicalImageDataset) and 'patient' not in samples[0]:
        table = list_split(dataset.data_root, dataset.split, dataset.table, with_label=False)
        files = (os.path.join(dataset.data_root, path) for path in table.paths)
        by_column = dict(zip(files, table.patients or (), strict=False))
    patients: list[Any] = [
        sample.get('patient') or by_column.get(sample['img_path']) for sample in samples
    ]
    return Listing(
        paths=[Path(os.path.relpath(sample['img_path'], root)).as_posix() for sample in samples],
        labels=[int(sample.get('gt_label', -1)) for sample in samples],
        classes=[str(name) for name in dataset.metainfo.get('classes') or ()],
        patients=patients if all(patients) else None,
    )


def _without_pipeline(dataset: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in dataset.items() if key != 'pipeline'}


def _weights(arm: Arm) -> str:
    assert arm.weights is not None
    if arm.weights == 'imagenet' and arm.imagenet:
        return arm.imagenet
    return baseline_weights(arm.weights, arm.backbone) or 'random'


def _training_images(checkpoint: str) -> dict[str, str]:
    return training_images(read_checkpoint(checkpoint))


def _start_from_weights(config: Config, arm: Arm) -> None:
    if arm.weights:
        start = dict(type='Pretrained', checkpoint=_weights(arm))
        config.model.backbone.init_cfg = None if arm.weights == 'random' else start


def _check_same_backbone(pretraining: Any, finetuning: Config) -> None:
    for key in ('type', 'depth', 'arch', 'model_name', 'base_channels'):
        before, after = (config.model.backbone.get(key) for config in (pretraining, finetuning))
        if before != after:
            raise FocusError(
                f'The backbone has {key}={before} in pre-training and {after} in fine-tuning. '
                f'Set model.backbone.{key} and model.head.in_channels in the fine-tuning options.'
            )


def _subsets(arm: Arm, protocol: str, seed: int, data: LabelledData) -> dict[float, np.ndarray]:
    grades_of(data.classes, arm.grades)  # wrong grades fail now, not after training
    labels = data.splits['train'].labels
    return {f: label_subset(labels, f, seed, arm.balanced) for f in arm.fractions_for(protocol)}


def _gaze_roots(config: Config) -> list[str]:
    steps = of_type(config.train_dataloader, 'LoadGazeMap')
    return [step['gaze_root'] for step in steps if step.get('gaze_root')]


def _in_words(arm: Arm, protocol: str) -> str:
    keys = ['config', 'pretrained', 'weights', 'data_root', 'balanced', 'size']
    keys += ['options', 'gaze_root'] if arm.config else ['backbone'] if arm.weights else []
    keys += ['finetune', 'finetune_options'] if protocol == 'finetune' else ['subsets']
    return '; '.join(f'{key}: {value}' for key in keys if (value := getattr(arm, key)))
