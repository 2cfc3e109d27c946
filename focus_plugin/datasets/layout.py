"""What a data set's folders say, and refusing layouts that can be read in two ways."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ..errors import FocusError, format_list
from ..images.finding import strip_image_suffix
from ..images.naming import SPLITS, fold, split_name
from .label_table import has_splits

LABELS_FILE = 'labels.csv'
SPLITS_FILE = 'splits.csv'
_TABLE_SUFFIXES = ('.csv', '.tsv', '.xlsx')

_SPLIT_WORD = '(train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)'
_FILLER = r'(?:[\W_\d]|images?|imgs?|data|set|split|scans|dicom|dcm|png|jpe?g)'
_MASK = re.compile('(?:masks?|seg|segmentations?|gt|labels?|annotations?)')
_MASK_STARTS = ('mask', 'seg', 'gt', 'label', 'annotation')
_MASK_AFFIX = re.compile(rf'[-_. ]{_MASK.pattern}(?:[-_ ]?\d+)?$|^{_MASK.pattern}[-_. ]')
_IMAGE_FOLDER = re.compile('images?|imgs?')


def top_folder(path: str) -> str:
    return path.partition('/')[0] if '/' in path else ''


def find_table(root: Path, files: Iterable[str], name: str) -> Path | None:
    """The table called `name` in the root, in any letter case, or else with another suffix."""
    files = [file for file in files if '/' not in file]
    for suffix in _TABLE_SUFFIXES:
        found = [file for file in files if fold(file) == Path(name).stem + suffix]
        if len(found) > 1:
            raise FocusError(f'{root} has both {" and ".join(found)}. Keep one.')
        if found:
            return root / found[0]
    return None


def split_folders(root: Path, images: Iterable[str], extra_split: str = '') -> dict[str, str]:
    """The split of each folder that is one."""
    found: dict[str, str] = {}
    for folder in dict.fromkeys(map(top_folder, images)):
        split = split_name(folder)
        if folder and split in (*SPLITS, extra_split) and found.setdefault(split, folder) != folder:
            raise FocusError(
                f'{root} has both {found[split]}/ and {folder}/, and either could be the {split} '
                'split. Merge them, or move one out.'
            )
    return {folder: split for split, folder in found.items()}


def hidden_split(root: Path, images: Sequence[str], tables: Iterable[str]) -> str | None:
    """For a data set that seems to have no splits: a message if it has some after all."""
    folders = list(dict.fromkeys(image.rpartition('/')[0] for image in images))
    tops = [top for top in dict.fromkeys(folder.partition('/')[0] for folder in folders) if top]
    named = {
        top: split_name(match[1])
        for top in tops
        if (match := re.search(rf'(?<![a-z]){_SPLIT_WORD}(?![a-z])', fold(top)))
    }
    # 'stress_test' is a class, unless a 'stress_train' lies beside it.
    suspects = list(named) if len(set(named.values())) > 1 else []
    suspects += [t for t in tops if re.fullmatch(f'{_FILLER}*{_SPLIT_WORD}{_FILLER}*', fold(t))]
    if any(not re.search('train', fold(top)) for top in suspects):
        return (
            f'{root} has the folders {format_list(dict.fromkeys(suspects))}, which look like '
            'splits, but all their images would be trained on. Rename them to train, val and '
            f'test, or add a `split` column to {LABELS_FILE}.'
        )
    for folder in folders:
        parts = folder.split('/')
        for depth, part in enumerate(parts):
            if split_name(part) in ('val', 'test'):
                above = root.joinpath(*parts[:depth])
                return (
                    f'{root} has no splits of its own, but {above / part} looks like one, and its '
                    f'images would be trained on. If {above} is the data set, give that folder; '
                    f'otherwise add a `split` column to {LABELS_FILE}.'
                )
    for table in tables:
        is_near = table.lower().endswith(_TABLE_SUFFIXES) and table.count('/') < 3
        if is_near and has_splits(file := root / table):
            fix = f'Give the folder {file.parent}' if '/' in table else f'Add `--ann-file {table}`'
            return (
                f'{file} has a split or fold column that would be ignored, so every image would '
                f'be trained on. {fix}, or move the table away.'
            )
    return None


def find_masks(images: Collection[str]) -> dict[str, str]:
    """The files that are masks of other files, going by their names, each with its image."""
    if not any(map(fold('/'.join(images)).__contains__, _MASK_STARTS)):  # the usual case
        return {}
    stems = {fold(strip_image_suffix(image)): image for image in images}

    def without(folder: re.Pattern[str], parts: list[str]) -> tuple[str, ...]:
        return tuple('/' if folder.fullmatch(part) else part for part in parts)

    in_image_folders = {
        without(_IMAGE_FOLDER, stem.split('/')): image
        for stem, image in stems.items()
        if _IMAGE_FOLDER.search(stem)
    }
    masks = {}
    for stem, image in stems.items():
        if not _MASK.search(stem):
            continue
        *folders, name = stem.split('/')
        bare = _MASK_AFFIX.sub('', name)
        beside = stems.get('/'.join([*folders, bare])) if bare != name else None
        if owner := beside or in_image_folders.get((*without(_MASK, folders), bare)):
            masks[image] = owner
    return masks
