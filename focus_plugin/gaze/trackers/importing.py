"""`focus gaze import`: exports in, a folder of recorded maps out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ...errors import FocusError, format_list
from ...files import PathLike
from ...outputs import claim_folder
from ..heat import fitted_shape, render_heat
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
    """Write a map for each image that the exports have gaze on.

    Args:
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
        rows_of = recording.points.groupby('image', observed=True).indices
        seen = [image for image in recording.images if image in rows_of]
        names = [path.relative_to(draft).as_posix() for path in map_paths(draft, seen)]
        if not options.replace:
            _check_nothing_lost(out, output.earlier, names)
        result = ImportResult(recording, options, {}, Agreement())
        _draw_maps(result, {i: (n, rows_of[i]) for i, n in zip(seen, names, strict=True)}, draft)
        write_manifest(draft, 'recorded', names)
        if report:
            report(result, draft)
    return result


def _check_nothing_lost(out: PathLike, earlier: set[str], new: list[str]) -> None:
    if lost := sorted(name for name in earlier - set(new) if name.endswith('.png')):
        raise FocusError(
            f'{out} has maps that these exports would not make again ({format_list(lost, 3)}). '
            'Name all the exports in one call, or give --replace to discard those maps.'
        )


def _draw_maps(
    result: ImportResult, images: dict[str, tuple[str, np.ndarray]], folder: Path
) -> None:
    """`images` gives each image's map name and its rows of the recording's points."""
    table, options = result.recording.points, result.options
    all_points, sigmas = table[['x', 'y']].to_numpy(), table['sigma'].to_numpy()
    durations = table['duration_ms'].to_numpy()
    reader_codes = table['reader'].cat.codes.to_numpy()
    reader_names = list(table['reader'].cat.categories)
    fixations = {}
    progress = tqdm(images.items(), desc='Drawing maps', unit='map', leave=False, disable=None)
    for image, (name, rows) in progress:
        codes, layers = np.unique(reader_codes[rows], return_inverse=True)
        readers = [reader_names[code] for code in codes]
        points = fixations[name] = all_points[rows]
        shares = durations[rows] / np.bincount(layers, durations[rows])[layers]
        weights = shares if options.weight == 'reader' else durations[rows] / durations[rows].sum()
        shape = fitted_shape(result.recording.shapes[image], options.map_size)
        write_map(folder / name, render_heat(points, weights, shape, np.median(sigmas[rows])))
        agreement = result.agreement.add(image, readers, points, shares, layers)
        result.maps[image] = ImageSummary(name, readers, len(rows), agreement)
    write_fixations(folder, fixations)
