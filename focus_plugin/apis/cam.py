"""What `focus cam` writes: a map folder for each checkpoint, and overlays."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets.index import load_index
from ..errors import FocusError
from ..evaluation.activation_maps import MAP_SIDE, Explainer, Explanation
from ..evaluation.classifier import NO_FINDING
from ..files import PathLike
from ..gaze.manifest import check_apart, write_manifest
from ..gaze.maps import map_paths, write_map
from ..images import resize, write_png
from ..models.stored_pipeline import LOADER, build_stored_pipeline
from ..outputs import claim_folder
from ..reports.pictures import contact_sheet, overlay, with_colour_bar
from .predict import images_in

MAP_FOLDERS = ('maps', 'maps_2')
OVERLAYS = 'overlays'


def write_cams(
    checkpoints: Sequence[PathLike],
    images: PathLike,
    out: PathLike,
    *,
    method: str = 'cam',
    class_name: str | None = None,
    target_layer: str | None = None,
    names: Sequence[str] | None = None,
    data_root: PathLike | None = None,
    overwrite: bool = False,
    **data_options: Any,
) -> dict[Path, tuple[int, int]]:
    """Write map folders and overlays. Returns each folder's number of maps, and of empty ones.

    Args:
        checkpoints: One classifier, or two to compare.
        images: A folder of images, read at any depth.
        out: The folder for `maps/`, `maps_2/` and `overlays/`.
        method: 'cam', 'gradcam', or 'pooling' for the map by which `GazePooling` pools.
        class_name: The class to map. By default, each image's most probable one.
        target_layer: The layer to map. By default, it is found.
        names: What the overlays call each checkpoint. By default, a part of its path.
        data_root: The data set that holds the true labels, if `images` is only a part of it.
        overwrite: Replace files in `out` that are not these models' unedited output.
        **data_options: `ann_file` and the other options of the data set's index.
    """
    images, out = Path(images), Path(out)
    names = names or run_names(checkpoints)
    if len(checkpoints) not in (1, 2) or len(names) != len(checkpoints):
        raise FocusError('Give one or two checkpoints, and as many --names or none.')
    relative = images_in(images)
    paths, files = [images / name for name in relative], map_paths('', relative)
    for folder in (*MAP_FOLDERS, OVERLAYS):
        check_apart(out / folder, images)
    explainers = [Explainer(path, target_layer, method, class_name) for path in checkpoints]
    first = explainers[0].classifier
    labels = _true_labels(paths, first.classes, images, data_root, data_options)
    # Other loaders may give intensities that are not meant for viewing.
    loader = first.preprocessing.pipeline[0]
    load = build_stored_pipeline([loader if loader['type'] == LOADER else dict(type=LOADER)])

    folders, empty = MAP_FOLDERS[: len(explainers)], [0] * len(explainers)
    explained = zip(*(explainer.explain(paths) for explainer in explainers), strict=True)
    writes, source = (*MAP_FOLDERS, OVERLAYS), dict(model=list(checkpoints))
    with (
        claim_folder(out, 'cam', writes=writes, source=source, overwrite=overwrite) as output,
        output.replacing() as draft,
        tqdm(explained, 'Mapping', len(paths), leave=False, disable=None) as progress,
    ):
        for explanations, path, file, label in zip(progress, paths, files, labels, strict=True):
            for index, explanation in enumerate(explanations):
                write_map(draft / folders[index] / file, explanation.heat)
                empty[index] += not explanation.heat.any()
            image = load(dict(img_path=str(path)))['img']
            write_png(draft / OVERLAYS / file, comparison(image, label, explanations, names))
        for folder, explainer in zip(folders, explainers, strict=True):
            # The maps carry what the classifier learnt into whatever is trained with them.
            lineage = explainer.classifier.lineage.to_dict()
            write_manifest(draft / folder, 'cam', [], method=method, lineage=lineage)
    return {out / folder: (len(paths), count) for folder, count in zip(folders, empty, strict=True)}


def run_names(checkpoints: Sequence[PathLike]) -> list[str]:
    """Each checkpoint's folder, or the part of its path in which it differs from the other."""
    files = [Path(checkpoint).absolute() for checkpoint in checkpoints]
    if len(set(files)) < 2:
        return [file.parent.name for file in files]
    common = os.path.commonpath(files)
    return [file.relative_to(common).parts[0].removesuffix('.pth') for file in files]


def comparison(
    image: np.ndarray, label: str | None, explanations: Sequence[Explanation], names: Sequence[str]
) -> np.ndarray:
    """The image with its true label, each classifier's overlay with its name, and a colour bar."""
    image = resize(image, *explanations[0].heat.shape)
    tiles = [(image, f'True label\n{label}' if label else 'Image')]
    for seen, name in zip(explanations, names, strict=True):
        caption = f'{name}\n{seen.class_name} (p = {seen.probability:.2f})'
        tiles.append((overlay(image, seen.heat), caption))
    return with_colour_bar(contact_sheet([tiles], tile=MAP_SIDE))


def _true_labels(
    paths: list[Path],
    classes: list[str],
    images: Path,
    data_root: PathLike | None,
    data_options: dict[str, Any],
) -> list[str | None]:
    """From the data set's index, or else from a folder that is named after a class."""
    try:
        index = load_index(data_root or images, **data_options)
    except FocusError:  # Any folder of images can be mapped.
        if data_root or data_options:
            raise
        return [None] * len(paths)
    known = {os.path.abspath(index.root / entry.path): entry.labels for entry in index.entries}
    has_table = index.table and index.table.has_labels

    def label(file: str) -> str | None:
        names = known.get(file)
        if has_table:
            return None if names is None else '|'.join(names) or NO_FINDING
        return next(
            (name for name in (*(names or ()), Path(file).parent.name) if name in classes), None
        )

    return [label(os.path.abspath(path)) for path in paths]
