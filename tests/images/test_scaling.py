"""Outliers do not set the scale, and nothing else counts as an outlier."""

import cv2
import numpy as np
import pytest

from focus_plugin.images import content_digest, read_image
from tests.dicoms import write_words

RNG = np.random.default_rng(0)
Y, X = np.mgrid[:160, :200]
TISSUE = (300 + 2000 * np.exp(-((X - 90) ** 2 + (Y - 80) ** 2) / 3000)).astype(np.uint16)
TISSUE += RNG.integers(0, 100, TISSUE.shape, np.uint16)


def with_pixels(pixels, *values, side=1):
    changed = pixels.copy()
    for index, value in enumerate(values):
        changed[30 : 30 + side, 20 + 12 * index : 20 + 12 * index + side] = value
    return changed


def with_text(pixels, value, smooth=False):
    ink = cv2.putText(np.zeros(pixels.shape, np.uint8), 'L AP', (5, 30), 0, 1, 255, 3) / 255
    ink = cv2.GaussianBlur(ink, (3, 3), 0.5) if smooth else ink.round()
    return np.rint(pixels * (1 - ink) + value * ink).astype(pixels.dtype)


def read(pixels, path, **settings):
    write_words(path, pixels) if path.suffix == '.dcm' else cv2.imwrite(str(path), pixels)
    return read_image(path, 1, to_float32=True, **settings)[..., 0]


def min_to_max(pixels):
    return (pixels - float(pixels.min())) * 255 / float(np.ptp(pixels))


OUTLIERS = {
    'a hot pixel': (TISSUE, with_pixels(TISSUE, 65535)),
    'hot pixels that differ': (TISSUE, with_pixels(TISSUE, 65535, 41000, 30000, 52000)),
    'a marker': (TISSUE, with_text(TISSUE, 65535)),
    'a marker with smooth edges': (TISSUE, with_text(TISSUE, 65535, smooth=True)),
    'a marker and a hot pixel': (TISSUE, with_pixels(with_text(TISSUE, 60000)[::-1], 65535)[::-1]),
    'a 12-bit marker on a dim image': (TISSUE // 16, with_text(TISSUE // 16, 4095)),
    'a hot pixel on 14 bits': (TISSUE * 6, with_pixels(TISSUE * 6, 65535)),
    'dead and hot pixels': (TISSUE + 30000, with_pixels(TISSUE + 30000, 0, 65535)),
}


@pytest.mark.parametrize('name', OUTLIERS)
def test_outliers_leave_the_rest_as_it_is_without_them(name, tmp_path):
    clean, marked = OUTLIERS[name]
    same = clean == marked
    for path in (tmp_path / 'a.png', tmp_path / 'a.dcm'):
        assert np.abs(read(marked, path) - min_to_max(clean))[same].max() < 2
        assert np.abs(read(marked, path, scaling='legacy') - min_to_max(marked)).max() < 0.01


DETAIL = {
    'nothing': TISSUE,
    'calcifications': with_pixels(TISSUE, 3500, 4095, 3900, side=2),
    'one-pixel calcifications in flat tissue': with_pixels(TISSUE // 10 + 1000, 4000, 4000, 3800),
    'a marker just above dense tissue': with_text(TISSUE // 2, 4095),
    'small bright cells': (
        cv2.GaussianBlur(with_pixels(TISSUE * 0.0, 4e5, 2e5, 9e4), (0, 0), 1.2) + TISSUE // 20
    ).astype(np.uint16),
    'one bright cell': (
        cv2.GaussianBlur(with_pixels(TISSUE * 0.0, 2e5), (0, 0), 1) + TISSUE // 20
    ).astype(np.uint16),
    'an implant': TISSUE // 4 + with_pixels(TISSUE * 0, 1, side=20) * (TISSUE * 9 + 20000),
    'a spot on an empty background': with_pixels(TISSUE % 4, 65535, side=5),
}


@pytest.mark.parametrize('name', DETAIL)
def test_bright_detail_is_not_clipped(name, tmp_path):
    assert np.abs(read(DETAIL[name], tmp_path / 'a.png') - min_to_max(DETAIL[name])).max() < 0.01


def test_digests_do_not_follow_the_default_scaling(tmp_path):
    hot = with_pixels(TISSUE, 65535)
    cv2.imwrite(str(tmp_path / '16.png'), hot)
    cv2.imwrite(str(tmp_path / '8.png'), np.rint(min_to_max(hot)).astype(np.uint8))
    assert content_digest(tmp_path / '16.png') == content_digest(tmp_path / '8.png')
