import shutil

import numpy as np
import pytest
from mmengine.registry import init_default_scope
from mmpretrain.registry import DATASETS, TRANSFORMS
from PIL import Image

from focus_plugin.errors import FocusError
from focus_plugin.gaze.maps import write_map
from focus_plugin.transforms import loading
from focus_plugin.transforms.loading import LoadGazeMap, LoadMedicalImage, set_training_samples


def maps_of(knees, **settings):
    init_default_scope('mmpretrain')
    transforms = [dict(type='LoadMedicalImage'), dict(type='LoadGazeMap', **settings)]
    dataset = dict(type='MedicalImageDataset', data_root=str(knees / 'images'), pipeline=transforms)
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
    loader = TRANSFORMS.build(dict(type='LoadGazeMap', gaze_root=tmp_path, img_root='scans'))
    sample = dict(img=np.zeros((40, 80, 3), np.uint8), img_path='scans/1.2.840.7')
    with pytest.raises(FocusError, match=r'1\.2\.840\.7\.png.*focus gaze fit'):
        loader(dict(sample))
    write_map(tmp_path / '1.2.840.7.png', np.ones((80, 40)))
    with pytest.raises(FocusError, match='aspect ratio'):
        loader(dict(sample))


@pytest.fixture
def flat(tmp_path):
    """Six samples in one folder. The map of image N is column N, and the last has none."""
    samples = []
    for number in range(6):
        path = tmp_path / 'images' / f'{number}.png'
        write_map(path, np.indices((8, 8))[0] + number)
        if number < 5:
            write_map(tmp_path / 'maps' / path.name, np.indices((8, 8))[1] == number)
        samples.append(dict(img_path=str(path), img_root=str(path.parent)))
    return samples


def load(loader, sample, **settings):
    return loader(LoadMedicalImage(**settings)(dict(sample)))['gaze_map']


def test_automatic_channels_keep_colour_outside_a_run(flat):
    assert LoadMedicalImage(channels='auto')(flat[0])['img'].shape == (8, 8, 3)


def test_controls_use_training_maps_alone_in_any_layout(flat, tmp_path):
    mean, shuffled = (LoadGazeMap(tmp_path / 'maps', control=c) for c in ('mean', 'shuffled'))
    with pytest.raises(FocusError, match='training maps only'):
        load(mean, flat[0])
    set_training_samples([mean, shuffled], lambda: [flat[0], flat[1], flat[5]])
    for sample in flat[:5]:
        for loader in (mean, shuffled):
            gaze = load(loader, sample)
            assert gaze[:, :2].any() and gaze[:, 2:].max() < 0.2
    assert load(shuffled, flat[0])[0, 1] == load(shuffled, flat[1])[0, 0] == 1


@pytest.mark.parametrize('control', [None, 'centre', 'mean', 'shuffled'])
def test_an_image_with_no_map_can_go_unguided(control, flat, tmp_path):
    loader = LoadGazeMap(tmp_path / 'maps', control=control, allow_missing=True)
    set_training_samples(loader, flat)
    assert load(loader, flat[0]).any() and not load(loader, flat[5]).any()
    assert not loader.folder_problems(flat) and not any(map(loader.problem, flat))


def test_problems_are_found_before_training(flat, tmp_path):
    maps = tmp_path / 'maps'
    loader = LoadGazeMap(maps)
    write_map(maps / '1.png', np.ones((8, 16)))
    write_map(maps / '2.png', np.pad(np.zeros((2, 2)), 3, constant_values=1))
    kinds = [problem and problem[1] for problem in map(loader.problem, flat)]
    assert kinds == [None, 'aspect', 'unreadable map', None, None, 'no map']
    assert 'LoadGazeMap.allow_missing=True' in loader.problem(flat[5])[0]
    twin = dict(flat[0], img_path=flat[0]['img_path'].replace('.png', '.jpg'))
    assert 'share the map' in loader.folder_problems([*flat, twin])[0][0]
    assert '--size 8x8' in LoadGazeMap(maps / '1.png').folder_problems(flat)[0][0]
    for file in maps.iterdir():
        write_map(file, np.zeros((8, 8)))
    assert 'is empty' in loader.folder_problems(flat)[0][0]
    assert not loader.folder_problems(flat, training=False)
    assert 'no map of any' in LoadGazeMap(maps, allow_missing=True).folder_problems(flat[5:])[0][0]


@pytest.mark.parametrize(('folder', 'suggested'), [('retina', False), ('KneeXray', True)])
def test_the_template_is_suggested_for_its_organ_only(folder, suggested):
    sample = dict(img=np.zeros((8, 8, 3), np.uint8), img_path=f'{folder}/a.png', img_root=folder)
    loader = LoadGazeMap('data/no_knee_gaze')
    with pytest.raises(FocusError, match='no gaze maps') as error:
        loader(dict(sample))
    for message in (str(error.value), loader.folder_problems([sample])[0][0]):
        assert ('template knee' in message) == suggested


def test_max_side_caches_the_map_until_it_changes(flat, tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    loader = LoadGazeMap(tmp_path / 'maps')
    write_map(tmp_path / 'maps/0.png', np.random.default_rng(0).random((20, 20)))
    uncached = load(loader, flat[0])
    assert not (tmp_path / 'cache').exists()
    first = load(loader, flat[0], max_side=8)
    assert first.dtype == np.float32 and np.abs(first - uncached).max() < 1e-5
    with monkeypatch.context() as patch:
        patch.delattr(loading, 'read_map')
        assert np.array_equal(load(loader, flat[0], max_side=8), first)
    shutil.copy(tmp_path / 'maps/1.png', tmp_path / 'maps/0.png')
    assert np.array_equal(load(loader, flat[0], max_side=8), load(loader, flat[1]))
