"""Fixations through a real LSL outlet, the station and Chromium, against a direct import.

    python -m tests.gaze.station.replay IMAGES FIXATIONS.csv OUT COUNT

The table is in GazeMedSeg's form. The command moves itself to a network that has only loopback,
and writes `OUT/result.json`.
"""

import json
import os
import socket
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from focus_plugin.cli import main
from focus_plugin.gaze.maps import read_map
from focus_plugin.images import display_size
from tests.gaze.station import support
from tests.gaze.station.support import press, settle, wait

ALONE = ['unshare', '--net', '--map-root-user', 'sh', '-c', 'ip link set lo up && exec "$@"', '-']
SIZE, RATIO, RATE = np.array([900, 600]), 2, 250
ON_THE_BAR = SIZE * (0.5, 0.97)
HEIGHT_CM, DISTANCE_CM, OFFSET = 30, 60, 20
EYELINK = ['leftEyeX', 'leftEyeY', 'rightEyeX', 'rightEyeY', 'leftPupilArea', 'rightPupilArea']


class Eye:
    """A right eye in App-EyeLink's channels. Samples have their due times, however late they go."""

    def __init__(self):
        import pylsl

        from focus_plugin.gaze.station.lsl import THIS_MACHINE_ONLY

        pylsl.set_config_content(THIS_MACHINE_ONLY)
        self.lsl, self.course = pylsl, [(0, ON_THE_BAR)]

    def look(self, point, delay=0):
        self.course.append((self.lsl.local_clock() + delay, point))

    def follow(self, points, seconds):
        """Fixate each point, then the bar, and return when that is over."""
        times = self.lsl.local_clock() + 0.2 + np.cumsum([0, *seconds])
        self.course += zip(times, [*points, ON_THE_BAR], strict=True)
        time.sleep(max(times[-1] - self.lsl.local_clock(), 0) + 0.1)

    @contextmanager
    def streaming(self):
        stop = threading.Event()
        thread = threading.Thread(target=self._send, args=[stop])
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _send(self, stop):
        info = self.lsl.StreamInfo('EyeLink', 'Gaze', len(EYELINK), RATE, 'double64', 'replay')
        info.set_channel_labels(EYELINK)
        outlet, due = self.lsl.StreamOutlet(info, chunk_size=1200), self.lsl.local_clock()
        rng = np.random.default_rng(0)
        while not stop.wait(0.02):
            while (due := due + 1 / RATE) < self.lsl.local_clock():
                point = next(point for start, point in reversed(self.course) if start <= due)
                x, y = (-32768, -32768) if point is None else RATIO * rng.normal(point, 1)
                outlet.push_sample([0, 0, x, y, 0, 900], due)
            due -= 1 / RATE


def check_tracker(page, eye):
    """Look a little beside each dot. Returns the screen's title."""
    press(page, 'Enter')
    wait(page, 'dots')
    while page.evaluate('document.body.dataset.state') == 'dots':
        if box := page.locator('#dot').bounding_box():
            eye.look((box['x'] + box['width'] / 2 + OFFSET, box['y'] + box['height'] / 2))
        time.sleep(0.15)
    eye.look(ON_THE_BAR)
    wait(page, 'checked')
    return page.inner_text('#title')


def read_image(page, eye, shape, fixations):
    """Half of the fixations in the first view, and the others zoomed out and panned."""
    points = fixations[['CURRENT_FIX_X', 'CURRENT_FIX_Y']].to_numpy()
    seconds, half = fixations['CURRENT_FIX_DURATION'].to_numpy() / 1000, len(points) // 2
    corner, size = np.reshape(support.fitted(page, *shape), (2, 2))
    eye.follow(corner + size * points[:half], seconds[:half])
    press(page, '+', '+')  # the image now reaches under the bar, where the eye rests
    settle(page)
    eye.follow([None, ON_THE_BAR], [0.1, 0.5])
    press(page, 'r', '-', 'ArrowLeft', 'ArrowLeft')
    settle(page)
    eye.follow(corner + (80, 0) + size * (0.1 + 0.8 * points[half:]), seconds[half:])


def replay(images, table, out, count):
    assert [name for _, name in socket.if_nameindex()] == ['lo']
    eye, readings, result = Eye(), out / 'readings', {}
    fixations = pd.read_csv(table).groupby('IMAGE')
    options = ['--tracker', 'lsl', '--count', count, '--grades']
    with support.command(images, readings, *options) as (_, address), support.chromium() as browser:
        page, names = (
            support.visit(browser, address, SIZE.tolist(), RATIO),
            support.planned(readings),
        )
        press(page, 'Enter')
        wait(page, 'lost')
        with eye.streaming():
            wait(page, 'paused')
            press(page, 'Enter')
            wait(page, 'geometry')
            page.fill('[name=height_cm]', str(HEIGHT_CM))
            page.fill('[name=distance_cm]', str(DISTANCE_CM))
            # A busy machine may be too late for a dot.
            result['check'] = next(t for _ in range(5) if ' 0.9' in (t := check_tracker(page, eye)))
            eye.look(None)
            press(page, 'Enter')
            wait(page, 'reading', 1)
            time.sleep(0.5)
            press(page, 'Enter')
            wait(page, 'untracked')
            press(page, 'Enter')
            wait(page, 'reading', 1)
        wait(page, 'lost')
        result['lost'] = page.inner_text('#title')
        eye.look(SIZE / 2)  # while the image is hidden
        with eye.streaming():
            wait(page, 'paused')
            eye.follow([SIZE / 2], [0.5])
            press(page, 'Enter')
            for position, name in enumerate(names, 1):
                wait(page, 'reading', position)
                read_image(
                    page, eye, display_size(images / name), fixations.get_group(Path(name).name)
                )
                press(page, 'Enter')
            wait(page, 'finished')
        assert not page.errors

    pd.concat(fixations.get_group(Path(name).name) for name in names).to_csv(
        out / 'direct.csv', index=False
    )
    for source, maps in [(readings, 'replayed'), (out / 'direct.csv', 'direct')]:
        words = ['gaze', 'import', source, '--images', images, '--out', out / maps]
        assert main(list(map(str, words))) == 0
    pairs = [
        [
            read_map((out / maps / name).with_suffix('.png')).ravel()
            for maps in ('replayed', 'direct')
        ]
        for name in names
    ]
    result['correlations'] = [np.corrcoef(*pair)[0, 1] for pair in pairs]
    (out / 'result.json').write_text(json.dumps(result))
    print(result)


if __name__ == '__main__':
    if not os.environ.get('FOCUS_REPLAY_ALONE'):
        again = [*ALONE, sys.executable, '-m', __spec__.name, *sys.argv[1:]]
        os.execvpe(again[0], again, os.environ | {'FOCUS_REPLAY_ALONE': '1'})
    replay(*map(Path, sys.argv[1:4]), int(sys.argv[4]))
