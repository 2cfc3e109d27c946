"""One process of the check: `python -m focus_plugin.gpu_check.worker FOLDER GROUP SIDE`.

MMEngine settles its device when it is imported, so each side needs a process of its own.
"""

import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ..files import atomic_write
from ..parallel import stop_with_parent
from .paths import ONE_DEVICE, TWO_DEVICES, Measures, Side
from .speed import speed_rows

GROUPS = {'one': ONE_DEVICE, 'two': TWO_DEVICES}
# A path's values and their limits by name, or else its error.
Outcome = dict[str, tuple[np.ndarray, float]] | str


def _as_array(values: object) -> np.ndarray:
    return np.asarray(values.double().cpu() if isinstance(values, torch.Tensor) else values, float)


def outcome(path: Callable[[Side], Measures], side: Side) -> Outcome:
    try:
        return {name: (_as_array(values), limit) for name, (values, limit) in path(side).items()}
    except Exception as error:
        traceback.print_exc()
        return f'{type(error).__name__}: {error}'.splitlines()[0]


def _save(folder: Path, outcomes: object) -> None:
    if os.environ.get('RANK', '0') == '0':
        with atomic_write(folder / 'outcomes.pkl') as temporary:
            temporary.write_bytes(pickle.dumps(outcomes))


def main(root: Path, group: str, name: str) -> None:
    threading.Thread(target=stop_with_parent, daemon=True).start()
    folder = root / f'{group}_{name}'
    if group == 'speed':
        return _save(folder, list(speed_rows(root / 'data', folder)))
    # TF32 rounds like half precision, and would hide a small fault behind a wide limit.
    torch.backends.cudnn.allow_tf32 = False
    side, outcomes = Side(root / 'data', folder, root / f'{group}_reference'), {}
    for title, path in GROUPS[group].items():
        outcomes[title] = outcome(path, side)
        _save(folder, outcomes)  # After each, so that a crash shows where it happened.


if __name__ == '__main__':
    main(Path(sys.argv[1]), *sys.argv[2:])
