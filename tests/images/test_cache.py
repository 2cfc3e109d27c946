import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from focus_plugin.errors import FocusError
from focus_plugin.images import cache, content_digest, has_colour, read_image, reading

LARGE = np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    return tmp_path / 'cache'


@pytest.mark.parametrize('pixels', [LARGE, LARGE[:48, :64]], ids=['large file', 'small file'])
def test_an_original_is_decoded_once_until_it_changes(pixels, folder, tmp_path, monkeypatch):
    decoded, decode = [], reading.read_raster
    monkeypatch.setattr(reading, 'read_raster', lambda *args: decoded.append(1) or decode(*args))
    Image.fromarray(pixels).save(path := tmp_path / 'a.bmp')
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(lambda _: read_image(path, 1, max_side=16), range(8))
    assert first.shape == (12, 16, 1) and all(np.array_equal(first, other) for other in others)
    decoded.clear()
    moved = shutil.copy(path, tmp_path / 'moved.bmp')
    assert np.array_equal(read_image(moved, 1, max_side=16), first) and not decoded

    before = path.stat()
    Image.fromarray(255 - pixels).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))  # the same size and date
    assert np.abs(read_image(path, 1, max_side=16) - (255.0 - first)).max() <= 1
    for entry in folder.rglob('*.npy'):
        entry.write_bytes(entry.read_bytes()[:130])
    assert np.array_equal(read_image(moved, 1, max_side=16), first)


def test_only_max_side_fills_the_cache(folder, tmp_path):
    Image.fromarray(LARGE).convert('RGB').save(path := tmp_path / 'a.bmp')
    content_digest(path), has_colour(path), read_image(path)
    read_image(path, max_side=16, cache=False)
    assert not folder.exists()


def test_the_least_recently_used_entries_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_GB', '0.001')
    folder.mkdir()
    (folder / 'mine.npy').write_text('mine')
    cache.store(('facts', 'the index'), np.ones(3))
    os.utime(cache._entry(('facts', 'the index')), (0, 0))
    for number in range(40):
        cache.store(('test', number), np.full(100_000, number, np.uint8))
        os.utime(cache._entry(('test', number)), (number, number))
        assert cache.load(('test', 0))[0] == 0
        assert sum(entry.stat().st_size for entry in folder.rglob('*.npy')) <= 1e6
    assert cache.load(('test', 1)) is None and cache.load(('test', 39))[0] == 39
    assert cache.load(('facts', 'the index')) is not None
    assert cache.cached(('too large',), lambda: np.ones(10**6)).sum() == 10**6
    assert cache.load(('test', 39)) is not None and (folder / 'mine.npy').exists()


def test_bad_settings_are_named(folder, monkeypatch):
    folder.touch()
    with pytest.raises(FocusError, match='FOCUS_CACHE_DIR'):
        cache.store(('test',), LARGE)
    monkeypatch.setenv('FOCUS_CACHE_GB', '10 GB')
    with pytest.raises(FocusError, match='FOCUS_CACHE_GB'):
        cache.store(('test',), LARGE)
