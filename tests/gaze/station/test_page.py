"""The page in Chromium. Places are found in screenshots, and not asked of the page's code."""

import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from werkzeug.serving import make_server

from focus_plugin.cli import main
from focus_plugin.gaze.maps import read_map
from tests.dicoms import write_dicom
from tests.gaze.station import support
from tests.gaze.station.support import command, press, settle, stored, wait


@pytest.fixture(scope='module')
def browser(needs_browser):
    with support.chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Open the page of an app, or an address."""
    servers, pages = [], []

    def open_page(app, **display):
        if not isinstance(app, str):
            servers.append(server := make_server('127.0.0.1', 0, app, threaded=True))
            threading.Thread(target=server.serve_forever, args=[0.02]).start()
            app = f'http://127.0.0.1:{server.port}/?token=T'
        pages.append(support.visit(browser, app, **display))
        return pages[-1]

    yield open_page
    for page in pages:
        page.context.close()
    for server in servers:
        server.shutdown()
    assert not [error for page in pages for error in page.errors]


def screenshot(page):
    settle(page)
    data = page.screenshot(clip=page.locator('#stage').bounding_box())
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR).astype(float)


def red_spot(page, ratio):
    blue, green, red = cv2.split(screenshot(page))
    redness = (red - np.maximum(blue, green)).clip(0)
    y, x = np.indices(red.shape) + 0.5
    return np.array([np.average(x, weights=redness), np.average(y, weights=redness)]) / ratio


def drag(page, start, end, button='left'):
    page.mouse.move(*start)
    page.mouse.down(button=button)
    page.mouse.move(*end, steps=3)
    page.mouse.up(button=button)


def mark_and_save(page, position, grade='1'):
    wait(page, 'reading', position)
    page.mouse.click(400, 250)
    press(page, grade, 'Enter')


@pytest.mark.parametrize('ratio', [1, 2])
def test_a_mark_lands_within_a_pixel(tmp_path, monkeypatch, start, visit, ratio):
    monkeypatch.chdir(tmp_path)
    Path('images').mkdir()
    upright = np.full((300, 500, 3), 90, np.uint8)
    upright[127:133, 287:293] = (255, 0, 0)
    Image.fromarray(upright).save('images/wide.png')
    exif = Image.Exif()
    exif[0x0112] = 6  # a viewer rotates it clockwise
    sideways = Image.fromarray(np.rot90(upright.swapaxes(0, 1)))
    sideways.save('images/rotated.jpg', exif=exif, quality=100, subsampling=0)
    places = {'wide.png': (290, 130), 'rotated.jpg': (130, 290)}

    page = visit(start(), size=(700, 500), ratio=ratio)
    press(page, 'Enter')
    for position, size in enumerate([dict(width=611, height=533), dict(width=700, height=450)], 1):
        wait(page, 'reading', position)
        page.evaluate('document.fullscreenElement && document.exitFullscreen()')
        before = red_spot(page, ratio)
        page.mouse.move(*before.round())
        page.mouse.wheel(0, -100)
        assert np.abs(red_spot(page, ratio) - before).max() < 1  # zooming holds the pointer's place
        press(page, '+', '+', 'ArrowRight')
        drag(page, (300, 200), (283, 221), 'middle')
        page.set_viewport_size(size)
        spot = red_spot(page, ratio)
        assert np.abs(spot - before).max() > 10
        press(page, 'c')
        page.mouse.click(*spot)
        for tool in 'xb':
            press(page, tool)
            drag(page, spot, spot + 30)
        press(page, 'Enter')
    wait(page, 'finished')

    assert main(['gaze', 'import', 'readings', '--images', 'images', '--out', 'maps']) == 0
    for reading in stored('readings'):
        assert [mark['tool'] for mark in reading['marks']] == ['click', 'box', 'brush']
        heat = read_map(Path('maps', reading['image']).with_suffix('.png'))
        x, y = places[reading['image']]
        for mark in reading['marks']:
            assert np.abs(np.multiply(mark['points'][0], heat.shape[::-1]) - (x, y)).max() < 0.5
        assert heat[y, x] > 0.9


def test_window_and_level_show_what_8_bits_and_the_files_window_hide(
    tmp_path, monkeypatch, start, visit
):
    monkeypatch.chdir(tmp_path)
    values = np.full((60, 80), 1300, np.uint16)
    values[:, 40:] = 1301
    values[:4] = np.linspace(0, 4095, 80)
    write_dicom(Path('images/ct.dcm'), values, WindowCenter=800, WindowWidth=600)
    page = visit(start())
    press(page, 'Enter')
    wait(page, 'reading', 1)
    assert screenshot(page)[300, [300, 500], 0].tolist() == [255, 255]
    drag(page, (700, 10), (700, 511), 'right')
    drag(page, (790, 100), (10, 100), 'right')
    press(page, *['Shift+ArrowLeft'] * 4)
    left, right = screenshot(page)[300, [300, 500], 0]
    assert 0 < left < right - 5 < 250
    press(page, 'r')
    assert screenshot(page)[300, [300, 500], 0].tolist() == [255, 255]


def test_the_keyboard_does_everything_but_point(images, start, visit):
    name = '<img src=x onerror=alert(1)> & co'
    page = visit(start('--count', '3', reader=name))
    assert f'Reader: {name}' in page.inner_text('#text')
    addresses = []
    page.on('request', lambda request: addresses.append(request.url))
    press(page, 'Enter')
    wait(page, 'reading', 1)
    press(page, 'Enter')
    assert 'Mark the finding' in page.inner_text('#message')
    for x in (300, 400, 500):
        page.mouse.click(x, 250)
    page.mouse.click(2, 250)  # beside the image
    press(page, 'u', 'Enter')
    assert 'Choose a grade' in page.inner_text('#message')
    press(page, '2', 'p')
    wait(page, 'paused')
    press(page, 's', 'Enter')
    wait(page, 'reading', 1)
    press(page, 'Enter')
    wait(page, 'reading', 2)
    assert [(len(r['marks']), r['grades']) for r in stored('readings')] == [(2, ['severe'])]
    press(page, 's')
    wait(page, 'reading', 3)
    press(page, 'n', '1', 'Backspace')
    wait(page, 'reading', 2)
    press(page, 'Backspace')
    wait(page, 'reading', 1)
    press(page, '1', 'Enter')
    wait(page, 'reading', 3)
    press(page, 'Enter')
    wait(page, 'finished')
    assert [(r['status'], len(r['marks']), r['grades']) for r in stored('readings')] == [
        ('read', 2, ['mild']),
        ('skipped', 0, []),
        ('nothing', 0, ['mild']),
    ]
    press(page, 'Enter')
    mark_and_save(page, 2)
    wait(page, 'finished')
    assert '3 of 3' in page.inner_text('#text')
    assert all(address.startswith(page.url.partition('?')[0]) for address in addresses)


def test_a_reload_a_tab_a_lost_connection_or_a_kill_cost_at_most_the_open_image(
    images, visit, capfd
):
    with command(images, 'readings', python=['-X', 'importtime']) as (process, address):
        assert address.startswith('http://127.0.0.1:')
        page, tab = visit(address), visit(address)
        press(page, 'Enter')
        mark_and_save(page, 1)
        wait(page, 'reading', 2)
        page.reload()
        wait(page, 'start')
        press(page, 'Enter')
        wait(page, 'reading', 2)

        press(tab, 'Enter')
        mark_and_save(tab, 1, grade='2')
        wait(tab, 'conflict')

        page.context.set_offline(True)
        mark_and_save(page, 2)
        wait(page, 'fault')
        page.context.set_offline(False)
        press(page, 'Enter')
        wait(page, 'reading', 3)

        process.kill()
        process.wait()
        mark_and_save(page, 3)
        wait(page, 'fault')
    imported = capfd.readouterr().err
    assert ' flask\n' in imported and ' torch\n' not in imported
    assert [reading['grades'] for reading in stored('readings')] == [['mild']] * 2
    with command(images, 'readings') as (_, address):
        press(page := visit(address), 'Enter')
        wait(page, 'reading', 3)
