"""`focus gaze record`: choose the images, and run the reading station."""

import threading
import webbrowser
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ..datasets.index import DataIndex, load_index
from ..errors import FocusError, format_list
from ..files import PathLike
from ..gaze.station.folder import Plan, reader_folder, settle_plan
from ..gaze.station.lsl import Tracker
from ..gaze.station.server import serve
from ..gaze.station.session import Session
from ..images.naming import fold
from ..outputs import locked

# The ten digits, with and without Shift.
MOST_GRADES = 20


def record(
    images: PathLike,
    reader: str,
    out: PathLike,
    split: str = 'train',
    count: int | None = None,
    seed: int | None = None,
    grades: Sequence[str] | None = None,
    tracker: Tracker | None = None,
    port: int = 0,
    browser: bool = True,
    **data_options: Any,
) -> None:
    """Serve the reading station until Ctrl-C. The same call continues an earlier one.

    Args:
        images: The data set's folder.
        reader: The reader's name.
        out: The folder of readings, which several readers may share.
        split: The split to sample from, or 'all'.
        count: How many images to read: by default 200, or as many as `out` was started with.
        seed: Decides the sample and its order. 0 by default.
        grades: What the reader chooses from: by default, the data set's classes.
        tracker: The source of gaze. Without one, the reader marks with a mouse or pen.
        port: The port on 127.0.0.1. 0 takes a free one.
        browser: Whether to open the page.
        data_options: Those of `load_index`.
    """
    out, reader = Path(out).expanduser(), ' '.join(reader.split())
    if not reader:
        raise FocusError('--reader is empty. Give a name or a code for the reader.')
    chosen: dict[str, Any] = {} if seed is None else dict(seed=seed)
    if grades is not None:
        chosen['classes'] = _checked(grades)
    index = load_index(images, **data_options)
    pool = index.split('' if split == 'all' else split, with_label=False)
    default = Plan(0, _default_grades(index), index.multi_label, [])
    plan = settle_plan(out, index.root, pool.paths, pool.groups, default, count, **chosen)
    patients = dict(zip(pool.paths, pool.patients, strict=True))
    shown = [image for image in plan.images if image in patients][:count]
    if gone := [image for image in plan.images if image not in patients]:
        print(f'Left out, as they are no longer in the split: {format_list(gone, 3)}.')
    patient_count = len({patients[image] for image in shown} - {''})
    print(
        f'Images: {len(shown)} of the {len(pool)} in the split {split!r}. '
        f'Patients: {patient_count or "unknown"}. '
        f'Grades: {format_list(plan.classes, MOST_GRADES) or "none (see --grades)"}.'
    )
    folder = reader_folder(out, reader)
    with locked(folder), tracker or nullcontext():
        session = Session(index.root, plan, set(shown), reader, folder, tracker)

        def announce(address: str) -> None:
            print(f'{reader} has read {session.count_read()}. Stop with Ctrl-C. The station is at')
            print(address, flush=True)
            if browser:  # a browser's command may not return until its window closes
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

        serve(session, port, announce)
    print(f'{reader} has read {session.count_read()} of {len(session)}. Next: `focus gaze import`.')


def _checked(grades: Sequence[str]) -> list[str]:
    names = [name.strip() for name in grades]
    if (
        len(names) == 1
        or len(names) > MOST_GRADES
        or len(set(map(fold, names)) - {''}) < len(names)
    ):
        raise FocusError(
            f'--grades takes 2 to {MOST_GRADES} different names with spaces between them, such '
            'as `--grades normal abnormal`, or none for no grading.'
        )
    return names


def _default_grades(index: DataIndex) -> list[str]:
    """The classes, unless they may be patients' folders, whose names the page must not show."""
    if not 2 <= len(index.classes) <= MOST_GRADES:
        return []
    if index.table and index.table.has_labels:
        return index.classes
    owners = {(e.labels, patient) for e, patient in zip(index.entries, index.patients, strict=True)}
    one_patient_each = len({labels for labels, _ in owners}) == len(owners)
    return [] if one_patient_each and all(index.patients) else index.classes
