"""Refusing data in which a model is scored on an image or a patient that it learnt from."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from ..errors import FocusError

_MOST_LISTED = 20

# For each named set of images: every image's path, and what identifies it.
Identities = Mapping[str, Mapping[str, str]]


def patients_by_pattern(paths: Iterable[str], pattern: str) -> dict[str, str]:
    """The patient of each path that `pattern` fits: its first group, or else the whole match.

    The pattern is searched for in the file name, or in the whole path if it holds a `/`.
    """
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise FocusError(
            f'The patient pattern {pattern} is no regular expression: {error}. '
            r"For names such as 9001L.png, write '^\d+'."
        ) from error
    patients = {}
    for path in paths:
        match = compiled.search(path if '/' in pattern else PurePosixPath(path).name)
        if match and (patient := next(filter(None, match.groups()), match[0])):
            patients[path] = patient
    return patients


def check_apart(
    digests: Identities, patients: Iterable[Identities], held_out: Iterable[str]
) -> None:
    """Raise if a set in `held_out` shares an image or a patient with any other set.

    `patients` has an item for each way of naming them.
    """
    held_out, problems = set(held_out), []
    for what, ways in (('image', [digests]), ('patient', patients)):
        shared = list(dict.fromkeys(line for way in ways for line in _shared(way, held_out)))
        if shared:
            problems.append(f'The same {what} is in two splits ({len(shared)} in all):')
            problems += [f'  {line}' for line in shared[:_MOST_LISTED]]
        if len(shared) > _MOST_LISTED:
            problems.append(f'  and {len(shared) - _MOST_LISTED} more')
    if problems:
        fix = 'Scores would be too high. Keep each in one split, and retrain what has seen it.'
        raise FocusError('\n'.join([*problems, fix]))


def _shared(identities: Identities, held_out: set[str]) -> list[str]:
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for name, images in identities.items():
        for path, identity in images.items():
            places[identity].setdefault(name, path)
    return [
        ' = '.join(f'{path} ({name})' for name, path in found.items())
        for found in places.values()
        if len(found) > 1 and not held_out.isdisjoint(found)
    ]
