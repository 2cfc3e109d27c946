"""A study's methods and data in words, for its report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.config import Config

from ..config_tree import of_type, type_name
from ..datasets.split import Split
from ..evaluation.data import LabelledData
from ..gaze.manifest import describe_guidance
from ..gaze.maps import which_exist
from .spec import Arm

_CONTROLS = {
    'mean': 'the mean training map',
    'shuffled': "another training image's map",
    'centre': 'a centred blob',
}
_ADDITIONS = {
    'GuidedRandomMaskHook': 'Guided Random Mask',
    'Cutout': 'cutout',
    'Mixup': 'mixup',
    'GazePooling': 'gaze pooling',
}


def _weights(name: str | None) -> str:
    if not name or name == 'random':
        return 'random weights'
    return f'the weights {name.removeprefix("hf://") if "://" in name else Path(name).name}'


def _control(control: str | None) -> str:
    return f' As a control, each map is replaced by {_CONTROLS[control]}.' if control else ''


def probe(arm: Arm, weights: str | None) -> str:
    backbone = f'a frozen backbone with {_weights(weights)}' if weights else 'that backbone, frozen'
    size = f', at {arm.size} pixels' if arm.size else ''
    return (
        f'A logistic regression is fitted on the features of {backbone}{size}. The weight decay, '
        'and the layer where there is a choice, are chosen on validation.'
    )


def pooling(arm: Arm) -> str:
    if arm.pool != 'gaze':
        return 'The features are averaged over the image.'
    return (
        'The features are averaged with the weights of a map, which is learnt from the maps of '
        'training images alone. Validation chooses among that, the plain mean and both.'
    ) + _control(arm.control)


def uses_maps(config: Config) -> bool:
    """Unguided Focus views load the maps too, but only to log how much of them is kept."""
    loader = config.train_dataloader
    views = of_type(loader, 'FocusViews', 'FocusCrop', 'FocusCutout', 'FocusMask')
    is_guided = not views or any(view.get('guided', True) for view in views)
    return is_guided and bool(of_type(loader, 'LoadGazeMap'))


def training(step: str, config: Config) -> str:
    """`step` is 'pretrain' or 'finetune'."""
    backbone, loop = config.model.backbone, config.train_cfg
    network = backbone.get('model_name') or type_name(backbone)
    network += f'-{backbone.depth}' if 'depth' in backbone else ''
    starts = [start.get('checkpoint') for start in of_type(backbone, 'Pretrained')]
    optimizer = config.optim_wrapper.get('optimizer') or {}
    length = (
        f'{loop.max_epochs} epochs' if loop.get('max_epochs') else f'{loop.get("max_iters")} steps'
    )
    schedule = (
        f'for {length} ({type_name(optimizer)}, base learning rate {optimizer.get("lr")}, batch '
        f'{config.train_dataloader.get("batch_size")}; config {Path(config.filename).stem})'
    )
    loaders = of_type(config.train_dataloader, 'LoadGazeMap')
    control = _control(next((loader.get('control') for loader in loaders), None))
    if step == 'pretrain':
        return (
            f'{network} is pre-trained without labels by {type_name(config.model)}, from '
            f'{_weights(next(iter(starts), None))}, {schedule}, on '
            f'{"views guided by the maps" if uses_maps(config) else "unguided views"}.{control}'
        )
    additions = [
        name
        for kind, name in _ADDITIONS.items()
        if any(item.get('prob', 1) for item in of_type(config.to_dict(), kind))
    ]
    start = f' from {_weights(starts[0])}' if starts else ''
    best = (config.get('default_hooks', {}).get('checkpoint') or {}).get('save_best')
    kept = f'checkpoint with the best {best} on validation' if best else 'last checkpoint'
    with_additions = f', with {" and ".join(additions)}' if additions else ''
    return (
        f'{network} is trained on the labels{start}{with_additions}, {schedule}. The {kept} is '
        f'scored.{control}'
    )


def settings(arm: Arm, protocol: str) -> str:
    keys = ['config', 'pretrained', 'weights', 'data_root', 'balanced', 'size', 'layers']
    keys += ['options'] if arm.config else ['backbone'] if arm.weights else []
    keys += ['gaze_root'] if arm.config or arm.pool == 'gaze' else []
    keys += ['finetune', 'finetune_options'] if protocol == 'finetune' else ['subsets']
    return '; '.join(f'{key}: {value}' for key in keys if (value := getattr(arm, key)))


def count_maps(images: Split, gaze_root: str | None) -> int:
    """A template counts once."""
    files = list(set(images.map_files(gaze_root))) if gaze_root else []
    return sum(which_exist(files))


def guidance(gaze_root: str, data: LabelledData) -> str:
    kind, train = describe_guidance(gaze_root), data.splits['train']
    if Path(gaze_root).expanduser().is_file():
        return f"The guidance is {kind}, and not each image's own map."
    count = count_maps(train, gaze_root)
    where = '' if data.fold is None else f' of fold {data.fold}'
    return f'The guidance is {kind}, for {count} of the {len(train)} training images{where}.'


def data_table(folds: Sequence[LabelledData]) -> list[list[Any]]:
    """Images, patients and classes for each split, or for each fold's held-out part."""
    splits = dict(folds[0].splits)
    if len(folds) > 1:
        held_out = folds[0].held_out[-1]
        splits = {f'{held_out}, fold {data.fold}': data.splits[held_out] for data in folds}
    rows: list[list[Any]] = [['Split', 'Images', 'Patients', *folds[0].classes]]
    for name, split in splits.items():
        patients = len(set(split.patients) - {''}) or 'unknown'
        rows.append([name, len(split), patients, *split.class_counts().tolist()])
    return rows
