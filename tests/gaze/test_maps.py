"""Maps and masks as other programs save them."""

import cv2
import numpy as np
import pytest
from matplotlib import colormaps
from matplotlib.image import imsave
from PIL import Image

from focus_plugin.errors import FocusError
from focus_plugin.gaze.maps import map_paths, read_map, require_guidance, write_map
from tests.dicoms import write_words

Y, X = np.mgrid[:48, :64]
RADIUS = np.hypot(X - 45, Y - 30)
HEAT = np.exp(-(RADIUS**2) / 100)
BYTES = np.rint(HEAT * 255).astype(np.uint8)
LESION, SECOND = RADIUS < 8, np.hypot(X - 12, Y - 12) < 5
RIM = ~LESION & (RADIUS < 10)
WHITE, RED, GREEN, BLACK = (255, 255, 255), (200, 30, 30), (0, 128, 0), (0, 0, 0)


def image(*planes):
    return Image.fromarray(np.dstack(planes).squeeze().astype(np.uint8))


def palette(indices, colours):
    indexed = image(indices).convert('P')
    table = np.zeros((256, 3), np.uint8)
    table[: len(colours)], table[255] = colours, (224, 224, 192)
    indexed.putpalette(table.tobytes())
    return indexed


def read(saved, tmp_path):
    saved.save(tmp_path / 'map.png')
    return read_map(tmp_path / 'map.png')


ONE_LESION = {
    '0 and 1': image(LESION),
    'one bit': Image.fromarray(LESION),
    '16-bit': Image.fromarray(LESION.astype(np.uint16) * 4095),
    'a class in the red channel': image(LESION, 0 * X, 0 * X),
    'red on black': palette(LESION, [BLACK, RED]).convert('RGB'),
    'red on white': palette(LESION, [WHITE, RED]).convert('RGB'),
    'white on clear': image(*[0 * X + 255] * 3, LESION * 255),
    'black on clear': image(*[0 * X] * 3, LESION * 255),
    'blue on clear': image(0 * X, 0 * X, 0 * X + 255, LESION * 128),
    'a palette with a white background': palette(LESION, [WHITE, RED]),
    'a palette, black on white': palette(LESION, [WHITE, BLACK]),
    'a palette in another order': palette(~LESION, [WHITE, BLACK]),
    'a coloured palette in another order': palette(~LESION, [RED, BLACK]),
    'an ignored rim': image(LESION + 255 * RIM),
    'an ignored rim, as RGB': image(*[LESION * 3 + 255 * RIM] * 3),
    'an ignored region elsewhere': image(LESION + 255 * SECOND),
    'an ignored rim in a palette': palette(LESION + 255 * RIM, [BLACK, RED]),
    'an ignored rim in colour': palette(LESION + 255 * RIM, [BLACK, RED]).convert('RGB'),
}


@pytest.mark.parametrize('name', ONE_LESION)
def test_masks_read_alike(name, tmp_path):
    assert np.array_equal(read(ONE_LESION[name], tmp_path), LESION)


def test_every_class_counts_the_same_unless_the_classes_are_nested(tmp_path):
    classes = LESION + 2 * SECOND
    coloured = palette(classes, [BLACK, RED, GREEN])
    for saved in (image(classes), image(LESION + 20 * SECOND), coloured, coloured.convert('RGB')):
        assert np.array_equal(read(saved, tmp_path), LESION | SECOND)
    votes = LESION * 1 + (RADIUS < 5) + (RADIUS < 2)
    np.testing.assert_allclose(read(image(votes), tmp_path), votes / 3)


@pytest.mark.parametrize('colormap', ['jet', 'viridis', 'turbo', 'inferno', 'hot', 'gray'])
def test_a_colormap_is_undone(colormap, tmp_path):
    for heat in (HEAT, LESION, 0 * X):
        imsave(tmp_path / 'map.png', heat, cmap=colormap, vmin=0, vmax=1)
        assert np.abs(read_map(tmp_path / 'map.png') - heat).max() < 0.02


def test_heat_maps_from_other_programs(tmp_path):
    jet = cv2.applyColorMap(BYTES, cv2.COLORMAP_JET)[..., ::-1]
    image(jet).save(tmp_path / 'jet.jpg', quality=95, subsampling=0)
    assert np.abs(read_map(tmp_path / 'jet.jpg') - HEAT).max() < 0.05
    for saved in (
        image(jet),
        image(jet).quantize(),
        image(jet, (BYTES > 0) * 200),
        image(BYTES).convert('RGB').quantize(),
        image(BYTES, BYTES // 2, 0 * X),
        image(0 * X + 255, 0 * X, 0 * X, BYTES),
    ):
        assert np.abs(read(saved, tmp_path) - HEAT).max() < 0.02


def test_what_is_uncertain_is_refused(tmp_path):
    jet = colormaps['jet'](HEAT, bytes=True)[..., :3]
    for saved, cause in (
        (image(jet * 0.5 + (X * 2)[..., None]), 'is coloured'),  # laid over the image
        (image(colormaps['coolwarm'](HEAT, bytes=True)), 'is coloured'),
        (palette(LESION, [GREEN, RED]).convert('RGB'), 'is coloured'),
        (image(jet[..., ::-1]), 'seems inverted|is coloured'),
        (image(colormaps['viridis_r'](HEAT, bytes=True)), 'seems inverted'),
        (image(255 - 255 * LESION), 'seems inverted'),
        (image(255 - BYTES), 'seems inverted'),
    ):
        with pytest.raises(FocusError, match=f'map.png ({cause})'):
            read(saved, tmp_path)


def test_maps_that_this_package_writes_read_back(tmp_path):
    sharp = [np.exp(-(RADIUS**2) / width) for width in (0.2, 0.3, 0.45, 1)]
    speckled = LESION + (np.random.default_rng(0).random(X.shape) < 0.05) / 255
    for heat in (HEAT, HEAT + 5, np.ones(X.shape), X, speckled, *sharp):
        write_map(tmp_path / 'map.png', heat)
        assert np.abs(read_map(tmp_path / 'map.png') - heat / heat.max()).max() < 0.002


def test_a_map_may_have_either_shape_of_an_image_whose_pixels_are_not_square(tmp_path):
    scan = write_words(tmp_path / 'scan', BYTES, PixelSpacing=[2, 1])
    for size in ((48, 64), (96, 64), (24, 16)):
        write_map(tmp_path / 'map.png', np.ones(size))
        assert read_map(tmp_path / 'map.png', scan).shape == size
    write_map(tmp_path / 'map.png', np.ones((64, 64)))
    with pytest.raises(FocusError, match='aspect ratio'):
        read_map(tmp_path / 'map.png', scan)


def test_maps_may_be_empty_but_not_all_of_them(tmp_path):
    files = map_paths(tmp_path, ['a.jpg', 'b.jpg', 'absent.jpg', 'c.jpg'])
    for file, heat in zip([*files[:2], files[3]], (0 * X, 0 * X, HEAT), strict=True):
        write_map(file, heat)
    require_guidance(files)
    with pytest.raises(FocusError, match=f'Every map at {tmp_path} is empty'):
        require_guidance(files[:3])


def test_two_images_cannot_share_a_map():
    with pytest.raises(FocusError, match=r'a\.jpg and a\.DCM'):
        map_paths('maps', ['a.jpg', 'b.jpg', 'a.DCM'])
