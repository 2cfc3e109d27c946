"""Compare the default filter of raw samples with the tracker's own fixations in real recordings.

    python benchmarks/gaze_detector.py RECORDING...

A recording is a Tobii Pro Lab or Tobii Studio 2 export with both samples and fixations, or an
EyeLink .edf file, which needs `pip install eyelinkio`. The screen is taken as the image. Each
recording is scored as it is, and again with Gaussian noise added.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from focus_plugin.gaze.heat import render_heat
from focus_plugin.gaze.trackers.options import PAPER_SIGMA, ImportOptions
from focus_plugin.gaze.trackers.readings import RowStatus
from focus_plugin.gaze.trackers.recording import read_recording
from focus_plugin.images import write_png

WIDTH, HEIGHT = 1920, 1080
NOISE_PX = 27


def read_samples(path: Path) -> pd.DataFrame:
    """`time_ms`, `x`, `y`, and the number of the tracker's `fixation` or NaN."""
    if path.suffix == '.edf':
        from eyelinkio import read_edf

        edf = read_edf(path)
        fields, events = edf['info']['sample_fields'], edf['discrete']['fixations']
        x, y = (edf['samples'][next(n for n, f in enumerate(fields) if f[0] == a)] for a in 'xy')
        times, fixation = edf['times'], np.full(len(x), np.nan)
        for number, event in enumerate(events[events['eye'] == events['eye'].min()]):
            fixation[(times >= event['stime']) & (times <= event['etime'])] = number
        return pd.DataFrame(dict(time_ms=times * 1000, x=x, y=y, fixation=fixation))
    table = pd.read_csv(path, sep='\t', decimal=',', index_col=False)
    if 'FixationIndex' in table:
        table = table[['Timestamp', 'GazePointX', 'GazePointY', 'FixationIndex']]
    else:
        index = table['Eye movement type index'].where(table['Eye movement type'] == 'Fixation')
        table = table[['Recording timestamp', 'Gaze point X', 'Gaze point Y']].assign(index=index)
    return table.set_axis(['time_ms', 'x', 'y', 'fixation'], axis=1)


def heat(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return render_heat(points, weights, (HEIGHT // 4, WIDTH // 4), PAPER_SIGMA).ravel()


def score(samples: pd.DataFrame, expected: np.ndarray, folder: Path) -> str:
    samples[['time_ms', 'x', 'y']].to_csv(folder / 'gaze.csv', index=False, float_format='%.2f')
    recording = read_recording([folder / 'gaze.csv'], folder, ImportOptions(image='screen'))
    points = recording.points
    found = heat(points[['x', 'y']].to_numpy(), points['duration_ms'].to_numpy())
    kept = recording.count(RowStatus.KEPT) / len(samples)
    return f'{len(points)} fixations, {kept:.0%} kept, CC {np.corrcoef(found, expected)[0, 1]:.3f}'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition('\n')[0])
    parser.add_argument('recordings', nargs='+', type=Path)
    for path in parser.parse_args().recordings:
        samples = read_samples(path).query(f'0 < x < {WIDTH} and 0 < y < {HEIGHT}')
        own = samples.groupby('fixation')[['x', 'y']]
        expected = heat(own.median().to_numpy() / (WIDTH, HEIGHT), own.size().to_numpy())
        rate, kept = 1000 / samples['time_ms'].diff().median(), samples['fixation'].notna().mean()
        print(f'{path.name}, {rate:.0f} Hz\n  tracker:    {len(own)} fixations, {kept:.0%} kept')
        noise = np.random.default_rng(0).normal(0, NOISE_PX, (2, len(samples)))
        noisy = samples.assign(x=samples['x'] + noise[0], y=samples['y'] + noise[1])
        with tempfile.TemporaryDirectory() as scratch:
            write_png(Path(scratch, 'screen.png'), np.zeros((HEIGHT, WIDTH), np.uint8))
            print(f'  as it is:   {score(samples, expected, Path(scratch))}')
            print(f'  with noise: {score(noisy, expected, Path(scratch))}')


if __name__ == '__main__':
    main()
