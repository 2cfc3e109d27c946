"""Time `focus gaze import` on simulated exports of 1 and 10 million rows.

    python benchmarks/gaze_import.py

Each run is a fresh process, from start-up to the report. The larger export has ten times the
images and readings.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from focus_plugin.images import write_png
from focus_plugin.parallel import usable_cores
from focus_plugin.text_files import MAX_BYTES

READERS = 4
# 14 s at 90 Hz.
ROWS_PER_READING = 1250
ROWS_PER_FIXATION = 25
SIDE = 800
OPTIONS = {
    'tobii-pro-lab': ['--screen', '1920x1080', '--placement', f'560,140,{SIDE},{SIDE}'],
    'plain samples': [],
}


def simulate(kind: str, rng: np.random.Generator) -> str:
    """The rows of one image, whose name is a placeholder."""
    row = np.arange(READERS * ROWS_PER_READING)
    fixation, reader = row // ROWS_PER_FIXATION, row // ROWS_PER_READING
    centre = rng.normal(SIDE / 2, SIDE / 6, (fixation[-1] + 1, 2))[fixation]
    gaze = (centre + rng.normal(0, 2, centre.shape)).round(1)
    time_ms = (row * 1000 / 90).round(1)
    if kind == 'plain samples':
        table = dict(image='IMAGE', reader=reader, x=gaze[:, 0], y=gaze[:, 1], time_ms=time_ms)
        return pd.DataFrame(table).to_csv(index=False)
    centre = centre.astype(int) + np.array([560, 140])
    table = {
        'Recording timestamp': time_ms,
        'Participant name': reader,
        'Gaze point X': gaze[:, 0] + 560,
        'Gaze point Y': gaze[:, 1] + 140,
        'Pupil diameter left': rng.normal(3, 0.2, len(row)),
        'Pupil diameter right': rng.normal(3, 0.2, len(row)),
        'Presented Media name': 'IMAGE',
        'Eye movement type': np.where(row % ROWS_PER_FIXATION < 3, 'Saccade', 'Fixation'),
        'Gaze event duration': rng.integers(100, 600, fixation[-1] + 1)[fixation],
        'Eye movement type index': fixation,
        'Fixation point X': centre[:, 0],
        'Fixation point Y': centre[:, 1],
    }
    return pd.DataFrame(table).to_csv(index=False, sep='\t', decimal=',', float_format='%.2f')


def write_case(folder: Path, kind: str, rows: int) -> None:
    rng = np.random.default_rng(0)
    blocks = [simulate(kind, rng).partition('\n') for _ in range(50)]
    write_png(folder / 'blank.png', np.zeros((SIDE, SIDE), np.uint8))
    (folder / 'images').mkdir()
    with open(folder / 'export.txt', 'w') as export:
        print(blocks[0][0], file=export)
        for index in range(rows // (READERS * ROWS_PER_READING)):
            name = f'knee{index:05}.png'
            os.link(folder / 'blank.png', folder / 'images' / name)
            export.write(blocks[index % len(blocks)][2].replace('IMAGE', name))


def run(folder: Path, options: list[str], expected: int = 0) -> tuple[float, float]:
    """Seconds and peak GiB."""
    command = ['gaze', 'import', folder / 'export.txt', '--images', folder / 'images', *options]
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, '-m', 'focus_plugin', *command, '--out', folder / 'maps'],
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == expected, f'the import ended with {process.returncode}'
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('--rows', type=int, default=1_000_000, help='of the smaller export')
    parser.add_argument('--repeats', type=int, default=3, help='of the smaller export')
    parser.add_argument('--large-repeats', type=int, default=1)
    args = parser.parse_args()
    print(f'{usable_cores()} cores. Median seconds (least to most), and peak memory.')
    for kind, options in OPTIONS.items():
        with tempfile.TemporaryDirectory() as scratch:
            repeats = {args.rows: args.repeats, 10 * args.rows: args.large_repeats}
            runs = {rows: [] for rows, count in repeats.items() if count}
            for rows in runs:
                write_case(Path(scratch, str(rows)), kind, rows)
            for turn in range(max(repeats.values())):
                for rows in (rows for rows in runs if turn < repeats[rows]):
                    runs[rows].append(run(Path(scratch, str(rows)), options))
            base = statistics.median(seconds for seconds, _ in runs[args.rows])
            for rows, results in runs.items():
                seconds, memory = zip(*results, strict=True)
                middle = statistics.median(seconds)
                print(
                    f'{kind:14} {rows:>10,} rows {middle:6.1f} s ({min(seconds):.1f} to '
                    f'{max(seconds):.1f}), {middle / base:4.1f}x, {max(memory):.2f} GiB'
                )
    with tempfile.TemporaryDirectory() as scratch:
        write_case(Path(scratch), 'plain samples', READERS * ROWS_PER_READING)
        os.truncate(Path(scratch, 'export.txt'), MAX_BYTES + 1)
        print(f'Refusal past the size limit: {run(Path(scratch), [], expected=1)[0]:.1f} s')


if __name__ == '__main__':
    main()
