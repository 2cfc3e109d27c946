"""The folder of readings: one plan for all readers, and a folder of files for each reader."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import FocusError, format_list
from ...images.cache import file_key
from ...images.naming import fold
from ...outputs import locked
from .reading import FORMAT, Reading, read_versioned, write_durably

PLAN = 'station.json'
DEFAULT_COUNT = 200
_PLAN_KEY = 'focus_station'


@dataclass
class Plan:
    """What every reader of a folder is shown. Images are only ever added at the end."""

    seed: int
    classes: list[str]
    multi_label: bool
    images: list[str]


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()


def reading_order(images: Sequence[str], groups: Sequence[int] | None, seed: int) -> list[str]:
    """Shuffle images so that no patient has a second one before every patient has had a first.

    A hash stands in for a random generator, so that every machine finds the same order.
    """
    shuffled = sorted(range(len(images)), key=lambda i: _hash(f'{seed}/{images[i]}'))
    seen: Counter[int] = Counter()
    rounds = {}
    for i in shuffled:
        patient = groups[i] if groups else i
        rounds[i] = seen[patient]
        seen[patient] += 1
    return [images[i] for i in sorted(shuffled, key=rounds.__getitem__)]


def reader_folder(out: Path, reader: str) -> Path:
    """Any name gives a folder that is valid on every system, and two names never share one."""
    name = fold(reader)
    readable = re.sub(r'\W+', '_', name).strip('_')[:40] or 'reader'
    return out / f'{readable}-{_hash(name)[:8]}'


def reading_file(folder: Path, position: int) -> Path:
    return folder / f'{position + 1:05}.json'


def reading_files(folder: Path) -> list[Path]:
    """The readings of one reader's folder, or of every reader's folder in this one."""
    pattern = f'{"[0-9]" * 5}.json'
    return sorted([*folder.glob(pattern), *folder.glob(f'*/{pattern}')])


def _read_plan(path: Path) -> Plan:
    fix = 'Restore it from a copy, or choose another --out. The readings can still be imported.'
    try:
        return Plan(**read_versioned(path, _PLAN_KEY, fix))
    except TypeError as error:
        raise FocusError(f'{path} is damaged. {fix}') from error


def _check_same_images(out: Path, root: Path, plan: Plan, available: set[str]) -> None:
    """Another data set can have the same file names, so one image that was read must be there."""
    files = reading_files(out)
    if available.isdisjoint(plan.images) or (
        files
        and not any(
            reading.image in available and reading.file_key == file_key(root / reading.image)
            for reading in map(Reading.read, files)
        )
    ):
        raise FocusError(
            f'{out} holds readings of other images. Give the --images and --split that it was '
            'started with, or choose another --out.'
        )


def settle_plan(
    out: Path,
    root: Path,
    images: Sequence[str],
    groups: Sequence[int] | None,
    default: Plan,
    count: int | None,
    **chosen: Any,
) -> Plan:
    """Read the folder's plan, or make it, and extend it to `count` of the `images`.

    Args:
        out: The folder of readings.
        root: The folder that `images` are relative to.
        images: Those to sample from.
        groups: A number for each image's patient.
        default: The plan of a new folder, without images.
        count: How many images to read. None keeps the plan's, or takes `DEFAULT_COUNT`.
        chosen: The fields of the plan that the user set, which must not change once read.
    """
    if out.resolve().is_relative_to(root.resolve()):
        raise FocusError(
            f'{out} is inside the image folder {root}, where it could be taken for a class. '
            'Choose an --out beside it.'
        )
    with locked(out, wait=True):
        if (out / PLAN).exists():
            plan = _read_plan(out / PLAN)
            if any(path.is_dir() for path in out.iterdir()):
                _check_same_images(out, root, plan, set(images))
            elif replace(plan, **chosen) != plan or not set(plan.images) <= set(images):
                plan = replace(default, **chosen)  # no reader has begun, so options may change
        elif others := sorted(path.name for path in out.glob('[!.]*')):
            raise FocusError(
                f'{out} holds files that `focus gaze record` did not write '
                f'({format_list(others, 3)}). Choose another --out.'
            )
        else:
            plan = replace(default, **chosen)
        for name, value in chosen.items():
            if getattr(plan, name) != value:
                raise FocusError(
                    f'{out} was started with {name} {getattr(plan, name)}, not {value}. Leave '
                    'that option out to continue, or choose another --out.'
                )
        planned = set(plan.images)
        missing = (count or (0 if planned else DEFAULT_COUNT)) - len(planned.intersection(images))
        if missing > 0:
            order = reading_order(images, groups, plan.seed)
            plan.images = plan.images + [i for i in order if i not in planned][:missing]
            write_durably(out / PLAN, {_PLAN_KEY: FORMAT, **vars(plan)})
    return plan
