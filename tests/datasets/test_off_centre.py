import shutil

import numpy as np
import pytest

from focus_plugin.cli import main
from focus_plugin.gaze.maps import read_map, write_map
from focus_plugin.images import content_digest, find_images, read_image, write_png


@pytest.fixture
def source(tmp_path):
    """Noisy 40 x 64 images with one white square each, and a map on that square."""
    rng = np.random.default_rng(0)
    for index in range(8):
        name = f'{"train" if index < 6 else "test"}/{index % 2}/{index}.png'
        image, heat = rng.integers(60, 120, (40, 64), np.uint8), np.zeros((40, 64))
        square = np.s_[16:24, 8 + 4 * index : 16 + 4 * index]
        image[square], heat[square] = 255, 1
        write_png(tmp_path / 'data' / name, image)
        write_map(tmp_path / 'gaze' / name, heat[::2, ::2])
    return tmp_path


def build(root, out='out'):
    roots = ['--data-root', root / 'data', '--gaze-root', root / 'gaze', '--out', root / out]
    return main(['off-centre', *map(str, roots), '--size', '128'])


def test_the_map_moves_with_the_image_on_a_filled_canvas(source):
    assert build(source) == 0
    names = find_images(source / 'out/images')
    assert names == find_images(source / 'data')
    corners = set()
    for name in names:
        picture = read_image(source / 'out/images' / name, channels=1)[..., 0]
        white = picture == 255
        assert white.sum() == 64
        assert np.array_equal(read_map(source / 'out/maps' / name) > 0.5, white)
        assert 60 <= picture[~white].min() <= picture[~white].max() < 120
        corners.add(np.argwhere(white)[0, 0])
    assert np.ptp(list(corners)) > 30


def test_a_duplicate_stays_one_so_that_the_leak_is_found(source):
    for folder in ('data', 'gaze'):
        shutil.copy(source / folder / 'train/0/0.png', source / folder / 'test/0/copy.png')
    build(source)
    images = source / 'out/images'
    assert content_digest(images / 'train/0/0.png') == content_digest(images / 'test/0/copy.png')


def test_a_failure_leaves_nothing_and_nothing_is_overwritten(source, capsys):
    assert build(source, out='data') == 1
    assert '--overwrite' in capsys.readouterr().err
    (source / 'data/test/1/7.png').write_bytes(b'')
    assert build(source) == 1
    assert '7.png' in capsys.readouterr().err
    assert sorted(path.name for path in source.iterdir()) == ['data', 'gaze']
