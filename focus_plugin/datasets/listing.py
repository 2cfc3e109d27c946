"""Which images a split holds, and their labels. Nothing here imports MM."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import FocusError, format_list
from ..files import PathLike
from ..images import find_images, natural_key
from ..images.finding import is_hidden
from ..images.naming import ImageIndex
from .label_table import Row, read_label_table

DEFAULT_TABLE = 'labels.csv'
SPLITS = ('train', 'val', 'test')
_SPELLINGS = {'training': 'train', 'valid': 'val', 'validation': 'val', 'testing': 'test'}


@dataclass
class Listing:
    paths: list[str]  # relative to the data root
    labels: list[int] | None = None
    classes: list[str] = field(default_factory=list)
    patients: list[str] | None = None
    folder: str = ''  # the split's own folder, if it has one
    unlabelled: int = 0  # images left out because the table gives them no label


def _split_name(text: str) -> str:
    return _SPELLINGS.get(text.casefold(), text.casefold())


def _subfolders(folder: Path) -> list[str]:
    return [
        entry.name for entry in os.scandir(folder) if entry.is_dir() and not is_hidden(entry.name)
    ]


def _split_folders(root: Path, split: str) -> dict[str, str]:
    named = {_split_name(name): name for name in sorted(_subfolders(root))}
    return {name: folder for name, folder in named.items() if name in (*SPLITS, split)}


def _class_names(found: Sequence[str], given: Sequence[str] | None) -> list[str]:
    """One list for every split, so that a class missing from one shifts no label."""
    if given:
        return [str(name) for name in given]
    spelt = {name.casefold(): name for name in reversed(found)}
    return sorted(spelt.values(), key=natural_key)


def _labels(names: Sequence[str], classes: list[str], source: Path) -> list[int]:
    index = {name.casefold(): label for label, name in enumerate(classes)}
    if not any(name.isdigit() for name in classes):  # class numbers, with names from the config
        index |= {str(label): label for label in range(len(classes))}
    if unknown := sorted({name for name in names if name.casefold() not in index}):
        raise FocusError(
            f'{source} has the classes {format_list(unknown)}, which are not in `classes` '
            f'({format_list(classes)}). List every class as the data spells it.'
        )
    return [index[name.casefold()] for name in names]


def _from_folders(
    root: Path, listing: Listing, folders: dict[str, str], classes: Sequence[str] | None
) -> None:
    parts = [Path(path).relative_to(listing.folder).parts for path in listing.paths]
    if loose := [path for path, part in zip(listing.paths, parts, strict=True) if len(part) < 2]:
        raise FocusError(
            f'{root / loose[0]} is in no class folder ({len(loose)} such images). Sort them into '
            f'a folder for each class, add a {DEFAULT_TABLE}, or set `with_label=False`.'
        )
    found = [name for folder in folders.values() or [''] for name in _subfolders(root / folder)]
    listing.classes = _class_names(found, classes)
    listing.labels = _labels([part[0] for part in parts], listing.classes, root / listing.folder)


def _rows_by_image(root: Path, table: Path, rows: list[Row], split: str) -> dict[str, Row]:
    images = find_images(root)
    everywhere = ImageIndex(images)
    folders = _split_folders(root, split)
    within = {
        name: ImageIndex([path for path in images if path.startswith(f'{folder}/')])
        for name, folder in folders.items()
    }
    matched: dict[str, Row] = {}
    for row in rows:
        # A row's split, or a table named for one, tells apart names that several splits use.
        near = within.get(_split_name(row.split or table.stem))
        found = (near and near.matches(row.image)) or everywhere.matches(row.image)
        if len(found) != 1:
            problem = (
                f'{row.image!r} could be {format_list(found)}. Write its folder and suffix too'
                if found
                else f'no image under {root} is named {row.image!r}. Correct or remove that row'
            )
            raise FocusError(f'{table}, line {row.line}: {problem}.')
        path = found[0]
        first = matched.setdefault(path, row)
        if [cell.casefold() for cell in first[2:]] != [cell.casefold() for cell in row[2:]]:
            raise FocusError(
                f'{table}, lines {first.line} and {row.line} disagree about {path}. Keep one.'
            )
    return {path: matched[path] for path in images if path in matched}


def _check_splits(root: Path, table: Path, rows: dict[str, Row], split: str) -> None:
    folders = {folder: name for name, folder in _split_folders(root, split).items()}
    for path, row in rows.items():
        named = _split_name(row.split)
        if named not in (*SPLITS, split):
            problem = f'the split is {row.split!r}. Write one of {", ".join(SPLITS)}'
        elif folders.get(path.partition('/')[0], named) != named:
            problem = f"{path} is marked {row.split!r} but is in another split's folder. Move it"
        else:
            continue
        raise FocusError(f'{table}, line {row.line}: {problem}.')


def list_split(
    data_root: PathLike,
    split: str = 'train',
    ann_file: PathLike | None = None,
    with_label: bool = True,
    classes: Sequence[str] | None = None,
) -> Listing:
    """List a split: its folder, or its rows in the table; with neither, `train` is everything.

    Labels come from `ann_file`, else from `labels.csv` in the root, else from class folders.
    """
    root, split = Path(data_root).expanduser(), _split_name(split)
    if not root.is_dir():
        raise FocusError(
            f'There is no data folder at {root}. Pass `--data-root DIR`, a folder that holds '
            'train/, val/ and test/.'
        )
    table = root / Path(ann_file or DEFAULT_TABLE).expanduser()
    has_table = bool(ann_file) or table.is_file()
    rows = _rows_by_image(root, table, read_label_table(table), split) if has_table else {}
    folders = _split_folders(root, split)
    listing = Listing([], folder=folders.get(split, ''))

    split_by_table = any(row.split for row in rows.values())
    if split_by_table:
        _check_splits(root, table, rows, split)
    if listing.folder:
        listing.paths = [f'{listing.folder}/{path}' for path in find_images(root / listing.folder)]
    elif split_by_table:
        listing.paths = [path for path, row in rows.items() if _split_name(row.split) == split]
    elif ann_file and _split_name(table.stem) == split:
        listing.paths = list(rows)
    elif not split or (split == 'train' and not folders):
        listing.paths = find_images(root)
    else:
        raise FocusError(
            f'{root} has no {split}/ folder. Add one, or a `split` column to {table.name}.'
        )

    if with_label and has_table:
        labelled = [path for path in listing.paths if path in rows and rows[path].label]
        listing.paths, listing.unlabelled = labelled, len(listing.paths) - len(labelled)
        listing.classes = _class_names([row.label for row in rows.values() if row.label], classes)
        if not classes and not any(row.split for row in rows.values()) and ann_file:
            listing.classes = _every_number(listing.classes)
        listing.labels = _labels([rows[path].label for path in labelled], listing.classes, table)
    elif with_label:
        _from_folders(root, listing, folders, classes)
    if not listing.paths:
        kind = 'labelled images' if listing.unlabelled else 'images'
        raise FocusError(
            f'{root / listing.folder} has no {kind} for the {split} split. Add PNG, JPEG, TIFF, '
            'BMP or DICOM files, or check `--data-root`.'
        )
    if any(row.patient for row in rows.values()):
        listing.patients = [(path in rows and rows[path].patient) or path for path in listing.paths]
    return listing


def _every_number(classes: list[str]) -> list[str]:
    """In a table for one split, a number is the label itself: the others may hold more."""
    if classes and all(name.isdigit() and len(name) < 5 for name in classes):
        return [str(number) for number in range(int(classes[-1]) + 1)]
    return classes


def check_same_classes(trained: Sequence[object], scored: Sequence[object], split: str) -> None:
    """Raise if a label would mean another class than it did in training."""
    known, found = ([str(name).casefold() for name in names] for names in (trained, scored))
    if known and found != known[: len(found)]:
        names = ','.join(map(str, trained)) if len(trained) <= 20 else '...'
        raise FocusError(
            f'The {split} data has the classes {format_list(scored)}, but training had '
            f'{format_list(trained)}, so their labels differ. Add `--cfg-options '
            f'{split}_dataloader.dataset.classes=[{names}]`.'
        )
