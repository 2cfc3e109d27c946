import numpy as np
import pytest
from mmengine.registry import init_default_scope
from mmpretrain.registry import DATASETS, TRANSFORMS
from PIL import Image

from focus_plugin.errors import FocusError
from focus_plugin.gaze.maps import map_paths, read_map, write_map


def maps_of(knees, **settings):
    init_default_scope('mmpretrain')
    steps = [dict(type='LoadMedicalImage'), dict(type='LoadGazeMap', **settings)]
    dataset = dict(type='MedicalImageDataset', data_root=str(knees / 'images'), pipeline=steps)
    dataset = DATASETS.build(dataset)
    return np.array([dataset[index]['gaze_map'] for index in range(len(dataset))])


def test_a_folder_mirrors_the_root_or_one_split(knees):
    stored = [np.asarray(Image.open(file)) / 255 for file in sorted(knees.glob('maps/train/*/*'))]
    for root in (knees / 'maps', knees / 'maps' / 'train'):
        np.testing.assert_allclose(maps_of(knees, gaze_root=root), stored, atol=1e-6)


def test_controls(knees):
    own = maps_of(knees, gaze_root=knees / 'maps')
    shuffled = maps_of(knees, gaze_root=knees / 'maps', control='shuffled')
    assert sorted(m.tobytes() for m in shuffled) == sorted(m.tobytes() for m in own)
    assert not any(np.array_equal(a, b) for a, b in zip(own, shuffled, strict=True))
    mean = maps_of(knees, gaze_root=knees / 'maps', control='mean')
    assert np.corrcoef(mean[3].ravel(), own.mean(0).ravel())[0, 1] > 0.99
    centre = maps_of(knees, gaze_root=None, control='centre')[0]
    assert centre[23:25, 23:25].min() > 0.95 and centre[0].max() < 0.01


def test_a_map_of_another_shape_or_none_is_refused(tmp_path):
    step = TRANSFORMS.build(dict(type='LoadGazeMap', gaze_root=tmp_path, img_root='scans'))
    sample = dict(img=np.zeros((40, 80, 3), np.uint8), img_path='scans/1.2.840.7')
    with pytest.raises(FocusError, match=r'1\.2\.840\.7\.png.*focus gaze fit'):
        step(dict(sample))
    write_map(tmp_path / '1.2.840.7.png', np.ones((80, 40)))
    with pytest.raises(FocusError, match='aspect ratio'):
        step(dict(sample))


@pytest.mark.parametrize('kind', ['mask', '16-bit', 'colour', 'white on clear', 'black on clear'])
def test_painted_maps_read_alike(kind, tmp_path):
    spot = np.zeros((8, 8), np.uint8)
    spot[2:4, 5:7] = 1
    pixels = {
        'mask': spot,
        '16-bit': spot.astype(np.uint16) * 4095,
        'colour': np.dstack([spot * 255, spot * 0, spot * 0]),
        'white on clear': np.dstack([spot * 0 + 255] * 3 + [spot * 255]),
        'black on clear': np.dstack([spot * 0] * 3 + [spot * 255]),
    }[kind]
    Image.fromarray(pixels).save(tmp_path / 'map.png')
    assert np.array_equal(read_map(tmp_path / 'map.png'), spot)


def test_two_images_cannot_share_a_map():
    with pytest.raises(FocusError, match=r'a\.jpg and a\.DCM'):
        map_paths('maps', ['a.jpg', 'b.jpg', 'a.DCM'])
