"""Running the station and a browser, for the tests and the benchmarks."""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CHROMIUM = shutil.which('chromium') or shutil.which('chromium-browser')
FLAGS = ['--disable-background-networking', '--disable-component-update', '--disable-sync']
FLAGS += ['--disable-quic', '--no-first-run']
# Only a hang takes this long, even on a busy machine.
PATIENCE_S = 180


@contextmanager
def chromium(*flags):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*FLAGS, *flags])
        yield browser
        browser.close()


@contextmanager
def command(images, out, *options, reader='anna', python=()):
    """Run `focus gaze record`, and yield its process and the address that it prints."""
    words = ['--images', images, '--reader', reader, '--out', out, '--no-browser', *options]
    start = [sys.executable, *python, '-m', 'focus_plugin', 'gaze', 'record', *map(str, words)]
    with subprocess.Popen(start, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, next(line.strip() for line in process.stdout if re.match('http', line))
        finally:
            process.kill()


def visit(browser, address, size=(800, 600), ratio=1):
    """A page at its first screen. `page.errors` collects its script errors."""
    viewport = dict(width=size[0], height=size[1])
    page = browser.new_context(viewport=viewport, device_scale_factor=ratio).new_page()
    page.set_default_timeout(1000 * PATIENCE_S)
    page.errors = []
    page.on('pageerror', page.errors.append)
    page.goto(address)
    wait(page, 'start')
    return page


def wait(page, state, position=None):
    """Wait for a screen, or for 'reading' and the image's position from 1."""
    shown = f' #position:text-matches("^{position} of")' if position else ''
    page.wait_for_selector(f'body[data-state={state}]{shown}', state='attached')


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def settle(page):
    page.evaluate('new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))')


def fitted(page, height, width):
    """Left, top, width and height of an image that fills the stage as far as it can."""
    stage = page.locator('#stage').bounding_box()
    scale = min(stage['width'] / width, stage['height'] / height)
    width, height = scale * width, scale * height
    return (stage['width'] - width) / 2, (stage['height'] - height) / 2, width, height


def planned(out):
    return json.loads(Path(out, 'station.json').read_text())['images']


def stored(out):
    return [json.loads(path.read_text()) for path in sorted(Path(out).glob('*/*.json'))]
