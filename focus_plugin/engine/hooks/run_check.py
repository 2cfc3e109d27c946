"""Check a run before its first step, and report every problem at once."""

import copy
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.model import BaseModule
from mmengine.registry import DATASETS, TRANSFORMS

from ...checkpoints import fitting_weights
from ...config_tree import datasets_in, of_type
from ...datasets.listing import check_same_classes
from ...datasets.medical_images import MedicalImageDataset
from ...errors import FocusError
from ...gaze.maps import NO_GAZE_FIX, same_aspect
from ...images import content_digest, image_size
from ...images.finding import is_hidden
from ...parallel import parallel_map
from ...transforms.loading import aspect_problem
from ..unwrapping import model_of


class _Problems:
    """Findings by kind, so that a fault in a thousand files is one line."""

    def __init__(self) -> None:
        self.by_kind: defaultdict[str, list[str]] = defaultdict(list)
        self.training_classes: Sequence[str] = ()

    def add(self, message: str, kind: str = '') -> None:
        self.by_kind[kind or message].append(message)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except FocusError as error:
            self.add(str(error))
        except FileNotFoundError as error:  # from a stock data set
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


def _inspect(job: tuple[str, bool, Path | None]) -> tuple[str | None, list[tuple[str, str]]]:
    """One image's digest, if wanted, and what is wrong with it or its map."""
    image, wants_digest, map_file = job
    digest, found = None, []
    try:
        digest = content_digest(image) if wants_digest else None
        if map_file and not map_file.is_file():
            found.append((f'{image} has no map at {map_file}. {NO_GAZE_FIX}', 'no map'))
        elif map_file and not same_aspect(shape := image_size(map_file), size := image_size(image)):
            found.append((aspect_problem(map_file, shape, image, size), 'aspect'))
    except FocusError as error:
        found.append((str(error), 'unreadable'))
    return digest, found


def _map_files(step: Any, samples: list[dict], problems: _Problems) -> list[Path | None]:
    """Each sample's own map, or None where one map serves all."""
    if step.shared_map is not None:
        shape = step.shared_map.shape
        spread = [sample['img_path'] for sample in samples[:: len(samples) // 50 + 1]]
        if spread and not step.control:
            # One map stretches over images of mixed shapes, but must be made for some of them.
            sizes = [image_size(path) for path in spread]
            if not any(same_aspect(shape, size) for size in sizes):
                fix = f' For a template, add `--size {sizes[0][1]}x{sizes[0][0]}`.'
                problems.add(aspect_problem(step.root, shape, spread[0], sizes[0]) + fix)
        return [None] * len(samples)
    files = [step.map_file(sample) for sample in samples]
    owners: dict[Path, str] = {}
    for file, sample in zip(files, samples, strict=True):
        if (owner := owners.setdefault(file, sample['img_path'])) != sample['img_path']:
            problems.add(
                f'{owner} and {sample["img_path"]} share the map {file}. Rename one.', 'shared map'
            )
    return files


def _check_files(
    settings: dict, runner: Any, training: bool, problems: _Problems
) -> dict[str, str]:
    """Check one data set's images and maps. Returns the digests of this rank's share."""
    samples: list[dict] = []
    gaze_steps = of_type(settings['pipeline'], 'LoadGazeMap')
    with problems.noting():
        dataset = DATASETS.build({**settings, 'pipeline': []})
        _check_classes(dataset, runner, training, problems)
        ours = hasattr(dataset, 'get_data_info') and len(dataset) and dataset.get_data_info(0)
        if ours and (gaze_steps or (training and 'img_root' in ours)):
            samples = [dataset.get_data_info(index) for index in range(len(dataset))]
    maps: list[Path | None] = [None] * len(samples)
    with problems.noting():
        if gaze_steps:
            maps = _map_files(TRANSFORMS.build(gaze_steps[0]), samples, problems)

    share = slice(runner.rank, None, runner.world_size)
    samples, digests = samples[share], {}
    jobs = [
        (sample['img_path'], training and 'img_root' in sample, map_file)
        for sample, map_file in zip(samples, maps[share], strict=True)
    ]
    results = parallel_map(_inspect, jobs, 'Checking images') if jobs else []
    for sample, (digest, found) in zip(samples, results, strict=True):
        if digest:
            digests[Path(os.path.relpath(sample['img_path'], sample['img_root'])).as_posix()] = (
                digest
            )
        for message, kind in found:
            problems.add(message, kind)
    return digests


def _check_classes(dataset: Any, runner: Any, training: bool, problems: _Problems) -> None:
    classes = getattr(dataset, 'metainfo', {}).get('classes') or ()
    if training:
        problems.training_classes = classes
    else:
        check_same_classes(problems.training_classes, classes, 'val')
    outputs = getattr(getattr(model_of(runner), 'head', None), 'num_classes', None)
    if outputs and (hidden := [name for name in classes if is_hidden(str(name))]):
        problems.add(
            f'The hidden folder {hidden[0]} counts as a class in {type(dataset).__name__}. '
            'Remove it, or use MedicalImageDataset.'
        )
        return
    # Spare outputs train, and stock configs often have them, but they name no class later.
    spare = training and isinstance(dataset, MedicalImageDataset) and len(classes) < (outputs or 0)
    if classes and (spare or len(classes) > (outputs or 0) > 1):
        problems.add(
            f'The data has {len(classes)} classes and the head has {outputs}. Add '
            f'`--cfg-options model.head.num_classes={len(classes)}`.'
        )


def _check_batch(runner: Any, problems: _Problems) -> None:
    loader = runner._train_dataloader
    settings = loader if isinstance(loader, dict) else vars(loader)
    if not (each := settings.get('batch_size')):
        return
    batch = each * runner.world_size
    dataset = settings['dataset']
    if isinstance(dataset, dict):
        dataset = copy.deepcopy(dataset)
        for inner in datasets_in(dataset):
            inner['pipeline'] = []
    count = None
    with problems.noting():
        dataset = DATASETS.build(dataset) if isinstance(dataset, dict) else dataset
        count = len(dataset) if hasattr(dataset, '__len__') else None
    if count is not None and count < batch and settings.get('drop_last'):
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
        elif count and count % batch and not settings.get('drop_last'):
            problems.add(
                f"The last batch of {count % batch} would not fit MoCo's queue. Add "
                '`--cfg-options train_dataloader.drop_last=True`.'
            )


def _check_weights(runner: Any, problems: _Problems) -> None:
    seen = set()
    for module in model_of(runner).modules():
        # A class with its own `init_weights` may rename the file's keys as it loads them.
        own = type(module).__name__.startswith('Res') or (
            getattr(type(module), 'init_weights', None) is BaseModule.init_weights
        )
        for init in of_type(getattr(module, 'init_cfg', None), 'Pretrained') if own else []:
            if (key := (type(module), init['checkpoint'])) not in seen:
                seen.add(key)
                with problems.noting():
                    fitting_weights(module, init['checkpoint'], init.get('prefix'))


def _check_work_dir(runner: Any, problems: _Problems) -> None:
    saved = sorted(Path(runner.work_dir).glob('*.pth'))
    saved = [path for path in saved if path.name.startswith(('epoch_', 'iter_', 'best_', 'interr'))]
    if (saved or Path(runner.work_dir, 'last_checkpoint').exists()) and not runner._resume:
        problems.add(
            f'{runner.work_dir} holds checkpoints of an earlier run, which a new one would '
            'overwrite. Add --resume to continue it, or choose another --work-dir.'
        )


def check_run(runner: Any) -> dict[str, str]:
    """Raise on any problem. Returns the training images' digests by relative path."""
    problems = _Problems()
    _check_work_dir(runner, problems)
    digests = {}
    for loader, training in ((runner._train_dataloader, True), (runner._val_dataloader, False)):
        for dataset in datasets_in(loader):
            digests.update(_check_files(dataset, runner, training, problems))
    if runner._train_dataloader is not None:
        _check_batch(runner, problems)
    _check_weights(runner, problems)
    problems.raise_any()
    return dict(sorted(item for share in all_gather_object(digests) for item in share.items()))
