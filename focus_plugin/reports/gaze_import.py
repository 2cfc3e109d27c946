"""The page that shows what an import kept, dropped and doubts."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..gaze.heat import fitted_shape
from ..gaze.manifest import REPORT, describe_guidance
from ..gaze.maps import read_map
from ..gaze.trackers.agreement import Shift
from ..gaze.trackers.importing import ImportResult
from ..gaze.trackers.readings import STATUS_LABELS, RowStatus
from ..images import natural_key, read_image, resize
from ..images.reading import WORKING_SIDE
from .grades import GRADES, Grades
from .page import data_uri, write_page
from .pictures import overlay

OVERLAYS = 60
OVERLAY_SIDE = 256
LONGEST_LIST = 500


def _describe(shift: Shift) -> str:
    parts = [
        f'{abs(fraction):.0%} {words[fraction > 0]}'
        for fraction, words in [(shift.x, ('left', 'right')), (shift.y, ('up', 'down'))]
        if fraction
    ]
    return f'displaced {" and ".join(parts)} from the other readers'


def doubts(result: ImportResult) -> list[tuple[str, str, str]]:
    """Reader, image ('' for all of that reader's) and the sign of a bad calibration."""
    recording, agreement = result.recording, result.agreement
    tracked = recording.points.loc[recording.points['is_gaze'], 'reader'].unique()
    shifts = {name: agreement.shift_of(name) for name in tracked}
    found = [(reader, '', _describe(shift)) for reader, shift in shifts.items() if shift]
    for image, reader, fraction in recording.strays:
        found.append(
            (reader, image, f'{fraction:.0%} of the gaze is off the image or on its border')
        )
    for image, reader, shift in agreement.shifted_readings:
        if reader in shifts and not shifts[reader]:
            found.append((reader, image, _describe(shift)))
    return found


def _overlays(result: ImportResult, doubted: list[str], folder: Path) -> list[dict]:
    """Doubted images first, then others spread evenly over the folder."""
    first = [image for image in dict.fromkeys(doubted) if image in result.maps][: OVERLAYS // 2]
    others = [image for image in result.maps if image not in first]
    places = np.linspace(0, len(others) - 1, min(len(others), OVERLAYS - len(first)))
    overlays = []
    for image in first + [others[round(place)] for place in places]:
        pixels = read_image(result.recording.root / image, max_side=WORKING_SIDE, cache=False)
        pixels = resize(pixels, *fitted_shape(pixels.shape[:2], OVERLAY_SIDE))
        summary = result.maps[image]
        uri = data_uri(overlay(pixels, read_map(folder / summary.map_name)), 'jpeg')
        overlays.append(dict(image=image, summary=summary, doubted=image in first, uri=uri))
    return overlays


def write_import_report(result: ImportResult, folder: Path) -> None:
    recording = result.recording
    marks = pd.concat(
        [table[['reader', 'image']] for table in (recording.points, recording.regions)]
    )
    by_reader = marks.groupby('reader', observed=True)['image'].agg(['nunique', 'size'])
    readers = [
        dict(name=name, images=images, points=points, agreement=result.agreement.of_reader(name))
        for name, images, points in by_reader.itertuples()
    ]
    agreements = {image: s.agreement for image, s in result.maps.items() if s.agreement is not None}
    found, grades = doubts(result), Grades(recording.readings)
    if grades.images:
        grades.write(folder / GRADES)
    sigmas = recording.points.groupby('is_gaze')['sigma'].median()
    write_page(
        folder / REPORT,
        'gaze_import.html',
        'Gaze import',
        recording=recording,
        options=result.options,
        sigmas={'gaze' if is_gaze else 'clicks': sigma for is_gaze, sigma in sigmas.items()},
        grades=grades,
        guidance=recording.guidance(),
        made_of=describe_guidance(folder),
        map_count=len(result.maps),
        statuses={
            f: text
            for f, text in STATUS_LABELS.items()
            if f == RowStatus.KEPT or recording.count(f)
        },
        readers=sorted(readers, key=lambda reader: natural_key(reader['name'])),
        agreements=sorted(agreements.items(), key=lambda item: item[1]),
        doubts=found,
        overlays=_overlays(result, [image for _, image, _ in found], folder),
        without_gaze=[image for image in recording.images if image not in result.maps],
        unknown=sorted(recording.unknown_images),
        longest=LONGEST_LIST,
    )
