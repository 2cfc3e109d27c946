"""Finding the image that a row of an export was recorded on."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pandas as pd

from ...errors import FocusError, format_list
from ...files import PathLike
from ...images import display_size, find_images, image_size
from ...images.naming import ImageIndex, fold, name_parts
from ...tables import read_numbers, read_table
from .options import ImportOptions
from .readings import Export, RowStatus, constant, drop, is_kept, relabel


class ImageFolder:
    """The images of an import. A shape is (height, width), and each is read once.

    Args:
        root: The folder.
        originals: By name, the shapes of the images that were shown, if the files are copies.
    """

    def __init__(self, root: PathLike, originals: Mapping[str, tuple[int, int]]) -> None:
        self.root, self.images = Path(root), find_images(root)
        self.index = ImageIndex(self.images, root)
        known = {image: s for name, s in originals.items() for image in self.index.matches(name)}
        self.file_shape = cache(lambda image: display_size(self.root / image))
        # These two differ for DICOM files whose pixels are not square.
        self.shape = cache(lambda image: known.get(image) or self.file_shape(image))
        self.stored_shape = cache(lambda image: known.get(image) or image_size(self.root / image))

    def shape_of_name(self, name: str) -> tuple[int, int] | None:
        """The shape on a screen of the image that an export calls `name`, if there is one."""
        matches = self.index.matches(name)
        return self.shape(matches[0]) if matches else None


class ImageTable:
    """The user's table of which image a file (`file` or `id`) or a `trial` showed, and its size."""

    def __init__(self, path: PathLike) -> None:
        keys, values = ('file', 'id', 'trial', 'reader'), ('image', 'dicom_id')
        sizes = ('image_height', 'image_width', 'image_size_y', 'image_size_x')
        table = read_table(
            path,
            lambda names: bool(set(names) & {*keys[:3], *sizes} and set(names) & set(values)),
            keep=(keys + values + sizes).__contains__,
            expected='image, and file, trial or image_width and image_height',
        )
        self.path = path
        names = table['image' if 'image' in table else 'dicom_id']
        self.shapes: dict[str, tuple[int, int]] = {}
        for pair in (pair for pair in (sizes[2:], sizes[:2]) if set(pair) <= set(table)):
            shapes = read_numbers(table, pair, path)
            for line, height, width in shapes[(shapes >= 1).all(axis=1)].itertuples():
                self.shapes[names[line]] = (int(height), int(width))
        self._keys = [key for key in ('trial', 'reader') if key in table]
        self._images: dict[str, dict[tuple[str, ...], set[str]]] = defaultdict(dict)
        rows = table.to_dict('records') if set(keys[:3]) & set(table) else []
        for row, image in zip(rows, names, strict=False):
            file = '/'.join(name_parts(row.get('file', row.get('id', ''))))
            key = tuple(fold(row[name]) for name in self._keys)
            self._images[file].setdefault(key, set()).add(image)

    def images_of(self, export: Export) -> pd.Categorical | None:
        """Each row's image, '' where its trial is not listed, or None if the file is not."""
        *folders, name = name_parts(str(export.path.absolute()))
        endings = ['/'.join([*folders[start:], name]) for start in range(len(folders) + 1)]
        files = [*endings, fold(export.path.stem), *folders[-1:], '']
        listed = next((self._images[file] for file in files if file in self._images), None)
        rows = export.rows
        if listed is None or not set(self._keys) <= set(rows):
            return None
        keys = [rows[key].astype(str) for key in self._keys] or [constant('', len(rows))]
        codes, distinct = pd.MultiIndex.from_arrays(keys).factorize()
        names: list[str] = []
        for key in distinct:
            images = listed.get(tuple(map(fold, key[: len(self._keys)])), {''})
            if len(images) > 1:
                raise FocusError(
                    f'{self.path} gives several images for one trial of {export.path}: '
                    f'{format_list(sorted(images))}. Add a file, trial or reader column.'
                )
            names.extend(images)
        return pd.Categorical(names)[codes]


def name_images(
    export: Export, images: ImageFolder, options: ImportOptions, table: ImageTable | None
) -> None:
    """Give the rows an `image`: from the user's table, else the file, else `--image`."""
    rows = export.rows
    if table and (listed := table.images_of(export)) is not None:
        rows['image'] = listed
        unlisted = (rows['image'] == '').to_numpy()
        if 'trial' in rows:
            drop(rows, unlisted & (rows['trial'] == ''), RowStatus.NO_IMAGE)
        if (unlisted & is_kept(rows)).any() and not options.skip_unknown_images:
            raise FocusError(
                f'{export.first_place(unlisted)}: {table.path} has no image for this trial. '
                'Add it, or give --skip-unknown-images.'
            )
    elif 'image' not in rows and _snapshots_name_images(rows, images, options):
        rows['image'] = rows['snapshot']
    elif 'image' not in rows:
        if options.image is None:
            raise FocusError(
                f'{export.path} does not say which image was shown. Give --image NAME, '
                '--column image=NAME, or an --image-table that lists this file or its trials.'
            )
        rows['image'] = constant(options.image, len(rows))


def _snapshots_name_images(rows: pd.DataFrame, images: ImageFolder, options: ImportOptions) -> bool:
    """A snapshot's name is a label in Pro Lab, so `--image` may say which file a lone one is."""
    if 'snapshot' not in rows:
        return False
    first, *others = rows['snapshot'].cat.categories
    return bool(others or images.shape_of_name(first) or (first and not options.image))


def resolve_images(export: Export, index: ImageIndex, options: ImportOptions) -> list[str]:
    """Replace names by paths in the image folder, or by ''. Returns the names not found."""
    rows = export.rows

    def place(name: str) -> str:
        return export.first_place(names == name)

    names = rows['image']
    found: dict[str, str] = {}
    first_with_folder: dict[str, str] = {}
    for name in names[is_kept(rows)].unique():
        matches = index.matches(name)
        if len(matches) > 1:
            raise FocusError(
                f'{place(name)}: {name!r} could be any of {format_list(matches)}. '
                'Add its folder or suffix to the name, or give a narrower --images.'
            )
        found[name] = matches[0] if matches else ''
        if matches and len(name_parts(name)) > 1:
            first = first_with_folder.setdefault(matches[0], name)
            if name_parts(first)[-2] != name_parts(name)[-2]:
                raise FocusError(
                    f'{place(name)}: {name!r} and {first!r} both lead to {matches[0]}. '
                    'Add the missing image, or write one name for both.'
                )
    unknown = [name for name, image in found.items() if not image]
    if unknown and not options.skip_unknown_images:
        conflict = index.conflict(unknown[0])
        raise FocusError(
            f'{place(unknown[0])}: no image is named {format_list(map(repr, unknown))}'
            f'{f" ({conflict})" if conflict else ""}. '
            'Check --images, or give --skip-unknown-images to leave that gaze out.'
        )
    rows['image'] = relabel(names, [found.get(name, '') for name in names.cat.categories])
    drop(rows, rows['image'] == '', RowStatus.UNKNOWN_IMAGE)
    return unknown
