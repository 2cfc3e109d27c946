"""Who each image shows. The ids stay in memory: only group numbers are ever stored."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import FocusError
from ..images.finding import PICTURE_SUFFIXES, files_under, is_dicom
from ..images.memory import remembered_for_files
from ..images.naming import fold
from ..parallel import parallel_map

OWN_PATIENT_NOTE = (
    'The patient pattern {} makes every image its own patient, so it can find no patient in two '
    'splits. Correct it if a patient has several images.'
)
# What anonymisers and people write in place of an id.
_PLACEHOLDER = re.compile(
    r'(anon(ym(ous|i[sz]ed)?)?|unknown|none|removed|redacted|de-?identified|no ?id|n/?a|-1|x+|\W*)'
)


def patients_by_pattern(paths: Sequence[str], pattern: str) -> list[str]:
    """The pattern's first group, or else its whole match; '' where it does not fit.

    The pattern is searched for in the file name, or in the whole path if it holds a `/`.
    '.+' also takes the whole path, so that every image is its own patient.
    """
    try:
        as_written, in_any_case = re.compile(pattern), re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise FocusError(
            f'The patient pattern {pattern} is no regular expression: {error}. '
            r"For names such as 9001L.png, write '^\d+'."
        ) from error
    in_path = pattern == '.+' or '/' in pattern.replace('[^/]', '')
    texts = (path if in_path else path.rpartition('/')[2] for path in paths)
    matches = (as_written.search(text) or in_any_case.search(text) for text in texts)
    return [
        fold(next(filter(None, match.groups()), match[0])).strip('/') if match else ''
        for match in matches
    ]


def _header_id(file: str) -> str | None:
    import pydicom
    from pydicom.errors import InvalidDicomError

    try:
        if not is_dicom(file):
            return ''
        header = pydicom.dcmread(
            file, stop_before_pixels=True, force=True, specific_tags=['PatientID']
        )
        return str(header.get('PatientID') or '')
    except (OSError, EOFError, ValueError, InvalidDicomError):
        return None  # A damaged file is reported when its pixels are read.


def _header_ids(files: list[str]) -> list[str]:
    """The cache knows which files share a patient, so one header of each patient is enough."""
    ids: dict[int, str | None] = {}

    def read(numbers: Sequence[int]) -> None:
        found = parallel_map(_header_id, [files[number] for number in numbers], 'Reading headers')
        ids.update(zip(numbers, found, strict=True))

    def first_of_each() -> list[int]:
        read(range(len(files)))
        firsts: dict[str, int] = {}
        # A header that could not be read is tried again next time.
        return [n if text is None else firsts.setdefault(text, n) for n, text in ids.items()]

    firsts = remembered_for_files(('first of its patient', 1), files, first_of_each)
    read(sorted(set(firsts) - ids.keys()))
    return [ids[number] or '' for number in firsts]


def real_ids(ids: Sequence[str]) -> list[str]:
    """Ids in one spelling. A placeholder, or an id that every image has, gives ''."""
    known = {text: fold(text).strip() for text in set(ids)}
    known = {text: '' if _PLACEHOLDER.fullmatch(name) else name for text, name in known.items()}
    if len(set(known.values()) - {''}) < 2 and all(ids):
        return [''] * len(ids)
    return [known[text] for text in ids]


def patients_in_headers(root: Path, paths: Sequence[str]) -> list[str]:
    """Each file's DICOM PatientID, or ''."""
    dicoms = [path for path in paths if not path.lower().endswith(PICTURE_SUFFIXES)]
    found = _header_ids(files_under(root, dicoms))
    named = {path: text for path, text in zip(dicoms, found, strict=True) if text}
    ids = dict(zip(named, real_ids(list(named.values())), strict=True))
    return [ids.get(path, '') for path in paths]


def fill_in(patients: Sequence[str], fallback: Sequence[str]) -> list[str]:
    """Name the unknown patients by a second source, in the first one's words where it can."""
    pairs = list(zip(patients, fallback, strict=True))
    known: Mapping[str, str] = {second: first for first, second in pairs if first and second}
    return [first or known.get(second, second) for first, second in pairs]


def group_numbers(patients: Sequence[str]) -> list[int] | None:
    """Number the patients, and each image without one. None if no patient is known."""
    if not any(patients):
        return None
    numbers: dict[str | int, int] = {}
    return [numbers.setdefault(name or at, len(numbers)) for at, name in enumerate(patients)]
