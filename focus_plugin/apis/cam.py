"""What `focus cam` writes: a map folder for each checkpoint, and overlays."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..checkpoints import read_checkpoint
from ..errors import FocusError
from ..gaze.destination import replacing
from ..gaze.manifest import check_apart, read_manifest, write_manifest
from ..gaze.maps import map_paths, write_map
from ..images import find_images, write_png
from ..reports.pictures import contact_sheet, overlay
from .cam_maps import Explainer, Explanation

SOURCE = 'cam'
MAP_FOLDERS = ('maps', 'maps_2')
OVERLAYS = 'overlays'


def list_images(images: Path, out: Path, overwrite: bool) -> list[str]:
    """The images to map, once it is clear that writing their maps destroys nothing."""
    names = find_images(images)
    if not names:
        raise FocusError(f'{images} holds no images. Give the folder that does.')
    for name in (*MAP_FOLDERS, OVERLAYS):
        folder = out / name
        check_apart(folder, images)
        if not folder.exists() or not any(folder.iterdir()):
            continue
        manifest = read_manifest(out / MAP_FOLDERS[0] if name == OVERLAYS else folder)
        if not manifest or manifest['source'] != SOURCE:
            raise FocusError(
                f'{folder} holds files that `focus cam` did not write. Choose another --out.'
            )
        if not overwrite:
            raise FocusError(f'{folder} is not empty. Choose another --out, or add --overwrite.')
    map_paths(out, names)
    return names


def write_cams(
    explainers: Sequence[Explainer], images: Path, names: list[str], out: Path
) -> dict[Path, int]:
    """Write maps and overlays, and count the empty maps in each map folder."""
    folders = [out / name for name in MAP_FOLDERS[: len(explainers)]]
    empty = [0] * len(folders)
    paths = [images / name for name in names]
    explained = zip(*(explainer.explain(paths) for explainer in explainers), strict=True)
    # Whole folders or none, so that one never mixes the maps of two classifiers.
    with ExitStack() as stack:
        overlays, *drafts = [stack.enter_context(replacing(f)) for f in (out / OVERLAYS, *folders)]
        progress = stack.enter_context(tqdm(explained, 'Mapping', len(paths), disable=None))
        for explanations, file in zip(progress, map_paths('', names), strict=True):
            for index, explanation in enumerate(explanations):
                write_map(drafts[index] / file, explanation.heat)
                empty[index] += not explanation.heat.any()
            write_png(overlays / file, _side_by_side(explanations, explainers))
        for draft, explainer in zip(drafts, explainers, strict=True):
            _describe(draft, explainer)
    return dict(zip(folders, empty, strict=True))


def _describe(folder: Path, explainer: Explainer) -> None:
    # The maps carry the labels of these images into whatever is trained with them.
    trained_on = read_checkpoint(explainer.checkpoint)['meta'].get('focus', {}).get('images')
    write_manifest(folder, SOURCE, [], training_images=trained_on)


def _side_by_side(
    explanations: Sequence[Explanation], explainers: Sequence[Explainer]
) -> np.ndarray:
    picture = explanations[0].picture
    tiles = [(picture, '')]
    files = [Path(explainer.checkpoint).absolute() for explainer in explainers]
    # The best checkpoints of two runs often differ only in their folder.
    by_folder = files[0].parent.name != files[-1].parent.name
    for seen, file in zip(explanations, files, strict=True):
        source = file.parent.name if by_folder else file.stem
        caption = f'{source}: {seen.class_name} {seen.probability:.2f}'
        tiles.append((overlay(picture, seen.heat), caption))
    return contact_sheet([tiles], tile=max(picture.shape[:2]))
