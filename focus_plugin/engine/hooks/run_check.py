"""Checking a run before its first step, and reporting every problem at once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmengine.model import BaseModule
from mmengine.registry import HOOKS

from ...checkpoints import fitting_weights
from ...config_tree import datasets_in, of_type
from ...datasets.medical_images import MedicalImageDataset
from ...datasets.split import check_same_classes
from ...errors import FocusError
from ...images.checks import READING_SETTINGS, Problem, image_problem
from ...images.finding import is_hidden
from ...images.memory import Facts, file_states, joint_state
from ...parallel import parallel_map
from ...transforms.loading import LoadGazeMap, set_training_samples
from ..trial import batch_of_one_problem, channel_problem
from ..unwrapping import gaze_loaders, leaf_datasets, model_of, samples_of


class _Problems:
    """Findings by kind, so that a fault in a thousand files is one line."""

    def __init__(self) -> None:
        self.by_kind: defaultdict[str, list[str]] = defaultdict(list)

    def add(self, message: str | None, kind: str = '') -> None:
        if message:
            self.by_kind[kind or message].append(message)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except FocusError as error:
            self.add(str(error))
        except FileNotFoundError as error:  # from an upstream data set
            self.add(f'Data is missing: {error}. Check `--data-root`.')

    def raise_any(self) -> None:
        merged: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for by_kind in all_gather_object(dict(self.by_kind)):
            for kind, messages in by_kind.items():
                merged[kind].update(dict.fromkeys(messages))
        lines = [
            f'- {first}' + (f' The same goes for {len(rest)} more.' if rest else '')
            for first, *rest in merged.values()
        ]
        if lines:
            raise FocusError('\n'.join(['This run cannot start:', *lines]))


@HOOKS.register_module()
class RunCheckHook(Hook):
    """Before the first step, list everything that would stop or spoil the run, with its fix.

    It checks images, maps, classes, batches and pre-trained weights, and before a test, that
    labels mean the classes that were trained. It is `FocusRunner`'s default hook `run_check`.

    Args:
        files: Open every image and map that has not passed before, or has changed since.

    Example:
        >>> default_hooks = dict(run_check=dict(type='RunCheckHook', files=False))
    """

    priority = 'HIGHEST'

    def __init__(self, files: bool = True) -> None:
        self.files = files

    def check_training(self, runner: Any) -> None:
        """`FocusRunner` calls this before it builds the optimizer."""
        problems, training = _Problems(), None
        with problems.noting():
            training = runner.train_dataloader.dataset
        if training is None:
            _check_maps_exist(runner, problems)
        else:
            self._check_files(training, training, runner, problems)
            _check_head(training, runner, problems)
            _check_batch(runner, problems)
            with problems.noting():
                if runner.val_loop is not None:
                    validation = runner.val_dataloader.dataset
                    self._check_files(validation, training, runner, problems)
                    check_same_classes(_classes(training), _classes(validation), 'val')
        _check_weights(runner, problems)
        problems.raise_any()
        problems.add(batch_of_one_problem(runner))
        problems.add(channel_problem(runner))
        problems.raise_any()

    def before_test(self, runner: Any) -> None:
        dataset, problems = runner.test_dataloader.dataset, _Problems()
        for _, checkpoint in getattr(runner, 'loaded_checkpoints', [])[-1:]:
            trained = checkpoint.get('meta', {}).get('dataset_meta') or {}
            check_same_classes(trained.get('classes') or (), _classes(dataset), 'test')
        self._check_files(dataset, None, runner, problems)
        problems.raise_any()

    def _check_files(self, dataset: Any, training: Any, runner: Any, problems: _Problems) -> None:
        for leaf in leaf_datasets(dataset):
            samples, maps = samples_of(leaf), gaze_loaders(leaf)[:1]
            if training is not None:
                set_training_samples(maps, partial(samples_of, training))
            found = [p for m in maps for p in m.folder_problems(samples, dataset is training)]
            if self.files and samples:
                found += _file_problems(samples, _image_loader(leaf), [] if found else maps, runner)
            for message, kind in found:
                problems.add(message, kind)


def _image_loader(dataset: Any) -> dict[str, Any]:
    """The settings of the pipeline's first transform, if that must read a local file."""
    for first in getattr(getattr(dataset, 'pipeline', None), 'transforms', [])[:1]:
        settings = getattr(first, '__dict__', {})
        if not any(map(settings.get, ('backend_args', 'file_client_args', 'ignore_empty'))):
            return {**settings, 'type': type(first).__name__}
    return {}


def _file_problems(
    samples: list[dict], loader: dict[str, Any], maps: list[LoadGazeMap], runner: Any
) -> list[Problem]:
    """Open this rank's part of the files, except those that passed before and are unchanged."""
    samples = samples[runner.rank :: runner.world_size]
    files = [sample['img_path'] for sample in samples]
    states = file_states(files)
    for transform in maps:
        if own := transform.own_files(samples):
            states = list(map(joint_state, states, file_states(own)))
    settings = [loader.get(key) for key in ('type', 'color_type', *READING_SETTINGS)]
    settings += [(type(each).__name__, each.control, each.allow_missing) for each in maps]
    passed = Facts(('passed', 1, repr(settings), runner.rank), files)
    new = passed.unknown(states)
    inspect = partial(_inspect, loader, maps)
    found = parallel_map(inspect, [samples[index] for index in new], 'Checking files')
    passed.add({states[index]: b'' for index, bad in zip(new, found, strict=True) if not bad})
    return [problem for problems in found for problem in problems]


def _inspect(loader: dict[str, Any], maps: list[LoadGazeMap], sample: dict) -> list[Problem]:
    if loader and (problem := image_problem(sample['img_path'], loader)):
        return [problem]
    return [problem for transform in maps if (problem := transform.problem(sample))]


def _check_maps_exist(runner: Any, problems: _Problems) -> None:
    """All that can be said of the maps while the images cannot be listed."""
    for dataset in datasets_in(runner._train_dataloader):
        sample = {'img_path': dataset.get('data_root') or ''}
        for settings in of_type(dataset['pipeline'], 'LoadGazeMap'):
            maps = LoadGazeMap(settings.get('gaze_root'), control=settings.get('control'))
            if not (maps.gaze_root and maps.gaze_root.exists()):
                for message, kind in maps.folder_problems([sample]):
                    problems.add(message, kind)


def _classes(dataset: Any) -> Any:
    return getattr(dataset, 'metainfo', {}).get('classes') or ()


def _check_head(dataset: Any, runner: Any, problems: _Problems) -> None:
    classes = _classes(dataset)
    outputs = getattr(getattr(model_of(runner), 'head', None), 'num_classes', None)
    if not (classes and outputs) or outputs == len(classes):
        return
    if outputs > len(classes):
        # Spare outputs train, and upstream configs often have them, but they name no class later.
        wrong = isinstance(dataset, MedicalImageDataset)
    else:  # a data set may name more classes than it holds, as a subset of ImageNet does
        labels = (sample.get('gt_label') for sample in samples_of(dataset))
        every = (n for each in labels for n in (each if isinstance(each, list) else [each or 0]))
        wrong = max(every, default=0) >= outputs > 1
    if wrong and (hidden := [name for name in classes if is_hidden(str(name))]):
        problems.add(
            f'The hidden folder {hidden[0]} counts as a class in {type(dataset).__name__}. '
            'Remove it, or use MedicalImageDataset.'
        )
    elif wrong:
        problems.add(
            f'The data has {len(classes)} classes and the head has {outputs}. Add '
            f'`--cfg-options model.head.num_classes={len(classes)}`.'
        )


def _check_batch(runner: Any, problems: _Problems) -> None:
    loader = runner.train_dataloader
    if not (each := loader.batch_size) or not hasattr(loader.dataset, '__len__'):
        return
    batch, count = each * runner.world_size, len(loader.dataset)
    if not len(loader) and _ends(loader):
        problems.add(
            f'There are {count} training images, fewer than one batch of {batch} ({each} on each '
            f'of {runner.world_size} processes), so nothing would be trained. Add `--cfg-options '
            f'train_dataloader.batch_size={max(1, count // runner.world_size)}` or less.'
        )
    model = model_of(runner)
    if hasattr(model, '_dequeue_and_enqueue') and (queue := getattr(model, 'queue_len', 0)):
        if queue % batch:
            problems.add(
                f"MoCo's queue of {queue} is not a multiple of the global batch of {batch}. Add "
                f'`--cfg-options model.queue_len={max(1, round(queue / batch)) * batch}`.'
            )
        elif _ends(loader) and len(loader.sampler) % each and not loader.drop_last:
            problems.add(
                f"The last batch of {count % batch} would not fit MoCo's queue. Add "
                '`--cfg-options train_dataloader.drop_last=True`.'
            )


def _ends(loader: Any) -> bool:
    return type(loader.sampler).__name__ != 'InfiniteSampler'


def _check_weights(runner: Any, problems: _Problems) -> None:
    seen = set()
    for module in model_of(runner).modules():
        # A class with its own `init_weights` may rename the file's keys as it loads them.
        plain = type(module).__name__.startswith('Res') or (
            getattr(type(module), 'init_weights', None) is BaseModule.init_weights
        )
        for init in of_type(getattr(module, 'init_cfg', None), 'Pretrained') if plain else []:
            if (key := (type(module), init['checkpoint'])) not in seen:
                seen.add(key)
                with problems.noting():
                    fitting_weights(module, init['checkpoint'], init.get('prefix'))
