"""MicEye logs: no header, and `path;grade;[[x, y], ...];[boxes];(x, y)` on each line."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import FocusError
from ...text_files import open_text
from .readings import Export, constant, new_rows

SAMPLE_MS = 1000 / 90
# A spreadsheet may have quoted the cells, or changed the separator.
_START = re.compile(r'\s*"?(?P<image>[^"]+?)"?\s*([;\t,])[^;\t,]*\2\s*"?(?=\[\s*[\[\]])')
_DATE_ONWARDS = re.compile(r'[\W_]*20\d\d[\W_]?\d\d?[\W_]?\d\d?.*')
_MAX_START = 1000


def is_log(lines: Sequence[str]) -> bool:
    # Five cells, of which the last is a pair in brackets.
    return any(
        _START.match(line, 0, _MAX_START) and line.rstrip('";,\t\n ').endswith(')')
        for line in lines
    )


def read_log(path: Path) -> Export:
    numbers: list[int] = []
    images, samples = [], []
    with open_text(path) as text:
        for number, line in enumerate(text, 1):
            start = _START.match(line, 0, _MAX_START)
            is_title = not numbers and '[' not in line
            if is_title or not line.strip(';,\t\n '):
                continue
            points = _read_points(line[start.end() :]) if start else None
            if start is None or points is None:
                raise FocusError(
                    f'{path}, line {number}: not a MicEye line of path;grade;[[x, y], ...]. '
                    'Correct or remove it.'
                )
            numbers.append(number)
            images.append(start['image'].strip())
            samples.append(points)
    if not samples:
        raise FocusError(f'{path} has no MicEye line. Check --format.')

    counts = [len(points) for points in samples]
    lines = np.repeat(numbers, counts)
    rows = pd.DataFrame(np.concatenate(samples), columns=['x', 'y'], index=lines)
    rows['image'] = pd.Categorical(images).repeat(counts)
    rows['trial'] = lines
    rows['time_ms'] = np.arange(len(rows)) * SAMPLE_MS
    if reader := _DATE_ONWARDS.sub('', path.stem):
        rows['reader'] = constant(reader, len(rows))
    return Export(path, 'miceye', 'shown-pixels', new_rows(rows), sample_filter='steps')


def _read_points(text: str) -> np.ndarray | None:
    try:
        points = np.array(json.JSONDecoder().raw_decode(text)[0], dtype=float)
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
    return points.reshape(-1, 2) if points.shape == (0,) or points.shape[1:] == (2,) else None
