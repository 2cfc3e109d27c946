"""`focus gaze import`: exports in, a folder of recorded maps out."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...errors import FocusError, format_list
from ...files import PathLike
from ...outputs import claim_folder
from ..heat import fitted_shape, render_heat, render_region
from ..manifest import check_apart, write_fixations, write_manifest
from ..maps import map_paths, write_map
from .agreement import Agreement
from .options import ImportOptions
from .recording import Recording, read_recording


@dataclass(frozen=True)
class ImageSummary:
    map_name: str
    readers: list[str]
    points: int
    regions: int
    agreement: float | None


@dataclass(frozen=True)
class ImportResult:
    recording: Recording
    options: ImportOptions
    maps: dict[str, ImageSummary]
    agreement: Agreement


def import_gaze(
    files: Sequence[PathLike],
    images: PathLike,
    out: PathLike,
    options: ImportOptions | None = None,
    report: Callable[[ImportResult, Path], None] | None = None,
) -> ImportResult:
    """Write a map for each image that the exports have gaze, boxes or polygons on.

    Args:
        files: The exports, in any mix of formats, and the reading station's folders.
        images: The folder of the images that they name.
        out: The map folder to write.
        options: The options of `focus gaze import`.
        report: Writes into the new folder before that takes the place of `out`, as
            `reports.gaze_import.write_import_report` does.
    """
    options = options or ImportOptions()
    check_apart(out, images)
    with (
        claim_folder(out, 'gaze import', overwrite=options.overwrite) as output,
        output.replacing() as draft,
    ):
        recording = read_recording(files, images, options)
        marked = {*recording.points['image'].unique(), *recording.regions['image']}
        seen = [image for image in recording.images if image in marked]
        names = [path.relative_to(draft).as_posix() for path in map_paths(draft, seen)]
        if not options.replace:
            _check_nothing_lost(out, output.earlier, names)
        result = ImportResult(recording, options, {}, Agreement())
        _render_maps(result, dict(zip(seen, names, strict=True)), draft)
        write_manifest(draft, 'recorded', names, guidance=recording.guidance())
        if report:
            report(result, draft)
    return result


def _check_nothing_lost(out: PathLike, earlier: set[str], new: list[str]) -> None:
    if lost := sorted(name for name in earlier - set(new) if name.endswith('.png')):
        raise FocusError(
            f'{out} has maps that these exports would not make again ({format_list(lost, 3)}). '
            'Name all the exports in one call, or give --replace to discard those maps.'
        )


def _render_maps(result: ImportResult, names: dict[str, str], folder: Path) -> None:
    """`names` gives the name of each image's map."""
    recording, options = result.recording, result.options
    table = recording.points
    all_points, sigmas = table[['x', 'y']].to_numpy(), table['sigma'].to_numpy()
    durations, is_gaze = table['duration_ms'].to_numpy(), table['is_gaze'].to_numpy()
    reader_codes = table['reader'].cat.codes.to_numpy()
    reader_names = list(table['reader'].cat.categories)
    rows_of = table.groupby('image', observed=True).indices
    regions_of: dict[str, dict[str, list]] = defaultdict(dict)
    for image, reader, region in recording.regions[['image', 'reader', 'region']].to_numpy():
        regions_of[image].setdefault(reader, []).append(region)
    fixations = {}
    for image, name in tqdm(names.items(), 'Rendering maps', unit='map', leave=False, disable=None):
        shape = fitted_shape(recording.shapes[image], options.map_size)
        regions, rows = regions_of[image], rows_of.get(image, ())
        # Each reader adds a map with its peak at 1.
        heat = sum(render_region(list(chain(*own)), shape) for own in regions.values())
        readers, agreement = [], None
        if len(rows):
            codes, layers = np.unique(reader_codes[rows], return_inverse=True)
            readers = [reader_names[code] for code in codes]
            points = fixations[name] = all_points[rows]
            fractions = durations[rows] / np.bincount(layers, durations[rows])[layers]
            weights = fractions if options.weight == 'reader' else durations[rows]
            kinds = [kind for kind in (is_gaze[rows], ~is_gaze[rows]) if kind.any()]
            gaze = np.sum(
                [
                    render_heat(points[k], weights[k], shape, np.median(sigmas[rows][k]))
                    for k in kinds
                ],
                axis=0,
            )
            heat = heat + gaze * (len(readers) / gaze.max()) if regions else gaze
            agreement = result.agreement.add(image, readers, points, fractions, layers)
        write_map(folder / name, np.asarray(heat))
        everyone, count = list(dict.fromkeys([*readers, *regions])), sum(map(len, regions.values()))
        result.maps[image] = ImageSummary(name, everyone, len(rows), count, agreement)
    if fixations:
        write_fixations(folder, fixations)
