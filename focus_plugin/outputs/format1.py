"""Recognising the outputs of version 0.1, which kept no record, by their own content."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .record import Record, describe_source, file_digest

# Copying a folder gives its files slightly different times.
_SLACK_SECONDS = 2
STUDY_FILES = (
    'study.json',
    'report.html',
    'scores.csv',
    'differences.csv',
    'tables.md',
    'tables.tex',
)


def recognise(command: str, path: Path) -> Record | None:
    """The record that `command` would have kept for the file or folder at `path`."""
    try:
        record = _RECOGNISERS[command](path)
    except (OSError, ValueError, LookupError, TypeError):
        return None
    if record:
        record.command = command
    return record


def _record(folder: Path, names: Iterable[str], last: Path | None, **source: Any) -> Record:
    """A file that changed after `last`, which the command wrote last, has been edited."""
    end = last.stat().st_mtime + _SLACK_SECONDS if last else math.inf
    files = {
        name: {file_digest(path)} if path.stat().st_mtime <= end else set()
        for name in names
        if (path := folder / name).is_file()
    }
    return Record('', source, files)


def _json(path: Path) -> Any:
    content = json.loads(path.read_bytes())
    if content['format'] != 1:
        raise ValueError(path)
    return content


def _glob(folder: Path, *patterns: str) -> list[str]:
    return [p.relative_to(folder).as_posix() for pattern in patterns for p in folder.glob(pattern)]


def _imported_maps(folder: Path) -> Record | None:
    manifest = _json(folder / 'maps.json')
    if manifest['source'] != 'recorded':
        return None
    ends = _glob(folder, 'fixations.npz', 'maps.json', 'report.html')
    return _record(folder, [*manifest['recorded'], *ends], folder / ends[-1])


def _predicted_maps(folder: Path) -> Record:
    manifest = _json(folder / 'maps.json')
    # The manifest lists images, and their maps have the same names but for the suffix.
    stems = {stem for name in manifest['image_stamps'] for stem in (name, name.rpartition('.')[0])}
    maps = [name for name in _glob(folder, '**/*.png') if name.removesuffix('.png') in stems]
    names = ['maps.json', *maps, *manifest['recorded']]
    return _record(folder, names, None, model=[manifest['checkpoint_sha256']])


def _activation_maps(folder: Path) -> Record | None:
    last = folder / 'maps' / 'maps.json'
    if _json(last)['source'] != 'cam':
        return None
    images = _glob(folder / 'overlays', '**/*.png')
    names = [f'{part}/{name}' for part in ('maps', 'maps_2', 'overlays') for name in images]
    return _record(folder, [*names, *_glob(folder, 'maps*/maps.json')], last, model='not stored')


def _probe(folder: Path) -> Record:
    last = folder / 'results.json'
    names = ['results.json', 'predictions.npz', 'table.md', *_glob(folder, 'subsets/*_seed*.json')]
    return _record(folder, names, last, **describe_source(dict(model=_json(last)['checkpoint'])))


def _gaze_scores(folder: Path) -> Record | None:
    last = folder / 'scores.json'
    names = ['scores.json', 'comparison.png']
    return _record(folder, names, last) if 'standard_errors' in _json(last) else None


def _study(folder: Path) -> Record:
    title = _json(folder / 'study.json')['title']
    last = folder / 'report.html'
    names = [*STUDY_FILES, *_glob(folder, 'accuracy_*.svg')]
    record = _record(folder, names, last if last.exists() else None, study=title)
    # A study that was started again and then stopped has written only this file.
    record.files['study.json'] = {file_digest(folder / 'study.json')}
    return record


def _demo(folder: Path) -> Record | None:
    if not (folder / 'SYNTHETIC.txt').is_file():
        return None
    parts = ('images', 'recorded', 'maps', 'gaze_paper_knee', 'simclr_focus_knee', 'probe')
    last = folder / 'preview.png'
    names = [
        'SYNTHETIC.txt',
        'export.csv',
        last.name,
        *_glob(folder, *(f'{p}/**/*' for p in parts)),
    ]
    return _record(folder, names, last if last.exists() else None)


def _preview(path: Path) -> Record | None:
    """A contact sheet has 164 by 184 pixels for each tile, and margins of the paper's colour."""
    import cv2
    import numpy as np

    sheet = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if sheet is None or sheet.shape[1] % 164 != 4 or sheet.shape[0] % 184 not in (4, 28):
        return None
    return _record(path.parent, [path.name], None) if (sheet[-2:] == 250).all() else None


def _probabilities(path: Path) -> dict[str, dict[str, float]]:
    with path.open(encoding='utf-8-sig', newline='') as file:
        return {
            row['image']: {k: float(v) for k, v in row.items() if k.startswith('probability_')}
            for row in csv.DictReader(file)
        }


def _same_predictions(old: Path, new: Path) -> bool:
    before, after = _probabilities(old), _probabilities(new)
    pairs = [(before[image], after[image]) for image in before.keys() & after.keys()]
    return bool(pairs) and all(
        a.keys() == b.keys() and all(abs(a[key] - b[key]) < 1e-4 for key in a) for a, b in pairs
    )


def _predictions(path: Path) -> Record | None:
    """A spreadsheet drops the quotes, and a corrected class is not the most probable one."""
    text = path.read_text(encoding='utf-8')
    if not text.startswith('\ufeff"image","class","probability_'):
        return None
    header, *rows = csv.reader(text[1:].splitlines(), quoting=csv.QUOTE_NONNUMERIC)
    columns = [re.sub("^probability_'?", '', name) for name in header]
    for row in rows:
        if len(row) != len(header) or row[columns.index(row[1].lstrip("'"), 2)] != max(row[2:]):
            return None
    record = _record(path.parent, [path.name], None)
    record.same_model = _same_predictions
    return record


def _tensors(path: Path) -> tuple[dict[str, str], bytes]:
    """The metadata and the numbers of a safetensors file."""
    content = path.read_bytes()
    end = 8 + int.from_bytes(content[:8], 'little')
    return json.loads(content[8:end])['__metadata__'], content[end:]


def _export(path: Path) -> Record | None:
    """The weights carry a copy of the description that lies beside them."""
    weights = path.with_suffix('.safetensors')
    copies = [text for text in _tensors(weights)[0].values() if '"preprocessing"' in text]
    if not copies or (path != weights and path.read_text(encoding='utf-8') not in copies):
        return None
    record = _record(path.parent, [path.name], None)
    if path == weights:
        record.same_model = lambda old, new: _tensors(old)[1] == _tensors(new)[1]
    return record


_RECOGNISERS: dict[str, Callable[[Path], Record | None]] = {
    'gaze import': _imported_maps,
    'gaze predict': _predicted_maps,
    'gaze score': _gaze_scores,
    'cam': _activation_maps,
    'probe': _probe,
    'study': _study,
    'demo': _demo,
    'preview': _preview,
    'predict': _predictions,
    'export': _export,
}
