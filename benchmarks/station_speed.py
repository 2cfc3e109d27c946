"""Time from Enter to the next image on the screen, on synthetic 3000 x 3000 16-bit DICOM files.

    python -m benchmarks.station_speed [--seconds 2] [--images 20]

It includes saving the reading. Needs Chromium and Playwright.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.dicoms import write_dicom
from tests.gaze.station.support import chromium, command, press, visit, wait

DISPLAYS = {'laptop': ((1440, 900), 2), '4K': ((3840, 2160), 1)}
# A task that is queued in an animation frame runs once that frame is painted.
STOPWATCH = """() => {
  let pressed;
  window.times = [];
  addEventListener('keydown', (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => {
    if (document.body.dataset.state !== 'reading') return;
    requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - pressed)));
  }).observe(document.body, { attributeFilter: ['data-state'] });
}"""


def measure(browser: object, address: str, display: str, count: int, seconds: float) -> list[float]:
    page = visit(browser, address, *DISPLAYS[display])
    press(page, 'Enter')
    wait(page, 'reading', 1)
    time.sleep(2 * seconds)
    page.evaluate(STOPWATCH)
    for position in range(2, count + 1):
        press(page, 'n', 'Enter')
        wait(page, 'reading', position)
        time.sleep(seconds)
    times = page.evaluate('times')
    page.context.close()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--seconds', type=float, default=2, help='spent on each image')
    parser.add_argument('--images', type=int, default=20)
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        images = Path(folder, 'images')
        for number in range(args.images):
            pixels = rng.integers(0, 4096, (3000, 3000), np.uint16)
            write_dicom(images / f'{number}.dcm', pixels, WindowCenter=2048, WindowWidth=3000)
        for display in DISPLAYS:
            with command(images, Path(folder, display)) as (_, address):
                times = measure(browser, address, display, args.images, args.seconds)
            print(f'{display}: median {np.median(times):.0f} ms, slowest {max(times):.0f} ms')


if __name__ == '__main__':
    main()
