"""Click each lesion in the reading station by script, at the centre of its mask. No person reads.

    python -m benchmarks.station_clicks IMAGES MASKS OUT [OPTION of `focus gaze record`]...

Needs Chromium and Playwright.
"""

import sys
from pathlib import Path

import numpy as np

from focus_plugin.gaze.maps import map_path, read_map
from tests.gaze.station.support import chromium, command, fitted, planned, press, visit, wait


def main(images: str, masks: str, out: str, *options: str) -> None:
    with (
        command(images, out, '--grades', *options, reader='script') as (_, address),
        chromium() as browser,
    ):
        page = visit(browser, address)
        press(page, 'Enter')
        for position, name in enumerate(planned(out), 1):
            mask = read_map(map_path(Path(masks), name)) > 0.5
            wait(page, 'reading', position)
            corner, size = np.reshape(fitted(page, *mask.shape), (2, 2))
            centre = (np.argwhere(mask).mean(axis=0) + 0.5) / mask.shape
            page.mouse.click(*(corner + size * centre[::-1]))
            press(page, 'Enter')
        wait(page, 'finished')


if __name__ == '__main__':
    main(*sys.argv[1:])
