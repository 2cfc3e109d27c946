"""Saliency scores as a table, a JSON file and a side-by-side image."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from ..evaluation.saliency_scoring import Scores
from ..files import PathLike, write_text
from ..images import write_png
from ..outputs import Output, claim_folder
from .pictures import contact_sheet, overlay


def format_scores(scores: Scores) -> str:
    count = scores.table.index.get_level_values('image').nunique()
    lines = [
        scores.means().rename_axis(None).to_string(float_format='{:.3f}'.format),
        f'Means over {count} images. Lower is better for KL, higher for the rest.',
    ]
    if scores.left_out:
        lines.append(
            f'Left out {len(scores.left_out)} images that trained a predictor or kept their '
            'recorded map.'
        )
    if 'NSS' not in scores.table:
        lines.append('NSS and the AUCs need fixations, which `focus gaze import` stores for gaze.')
    return '\n'.join([*lines, *scores.check.notes()])


def comparison_sheet(scores: Scores) -> np.ndarray:
    """A row for each example: the image, its recorded gaze, and each method's map."""
    rows = []
    for example in scores.examples:
        maps = {'Recorded': example.recorded, **example.guesses}
        tiles = [(overlay(example.image, m / (m.max() or 1)), name) for name, m in maps.items()]
        rows.append([(example.image, example.name), *tiles])
    return contact_sheet(rows)


def claim_scores(
    folder: PathLike, maps: Sequence[PathLike], overwrite: bool
) -> AbstractContextManager[Output]:
    source = dict(maps=sorted(str(Path(scored).resolve()) for scored in maps))
    writes = ('scores.json', 'comparison.png')
    return claim_folder(folder, 'gaze score', writes=writes, source=source, overwrite=overwrite)


def write_scores(scores: Scores, folder: PathLike) -> None:
    tables = dict(
        means=scores.means().to_json(orient='index'),
        standard_errors=scores.standard_errors().to_json(orient='index'),
        images=scores.table.reset_index().to_json(orient='records'),
    )
    content = {name: json.loads(table) for name, table in tables.items()}
    write_png(Path(folder, 'comparison.png'), comparison_sheet(scores))
    content |= dict(left_out=scores.left_out, **scores.check.to_dict())
    text = json.dumps({'format': 1, **content}, indent=1)
    write_text(Path(folder, 'scores.json'), text)
