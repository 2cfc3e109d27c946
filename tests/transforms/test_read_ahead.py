"""A batch on a slow file system is read in threads, and is the same as on a fast one."""

import shutil
import threading
import time

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope

from focus_plugin import MedicalImageDataset
from focus_plugin.errors import FocusError
from focus_plugin.images import cache, read_image, reading


def dataset(root, **gaze):
    pipeline = [
        dict(type='LoadMedicalImage', max_side=448),
        dict(type='LoadGazeMap', gaze_root=str(root / 'maps'), **gaze),
        dict(type='FocusViews', scale=32),
        dict(type='PackInputs'),
    ]
    with DefaultScope.overwrite_default_scope('mmpretrain'):
        return MedicalImageDataset(str(root / 'images'), pipeline=pipeline)


@pytest.fixture
def readers(monkeypatch):
    """Makes each look at a file wait, and collects the threads that look."""
    threads, file_key = set(), cache.file_key

    def slowly(path):
        threads.add(threading.get_ident())
        time.sleep(0.005)
        return file_key(path)

    monkeypatch.setattr(cache, 'file_key', slowly)
    return threads


@pytest.mark.parametrize('control', [None, 'shuffled'])
def test_a_batch_equals_its_samples_one_by_one(control, knees, readers):
    data, indices = dataset(knees, control=control), [3, 3, *range(20), 0]
    np.random.seed(0)
    singly = [torch.stack(data[index]['inputs']) for index in indices]
    assert len(readers) == 1
    np.random.seed(0)
    (batch,) = torch.utils.data.DataLoader(data, len(indices), sampler=indices, collate_fn=list)
    assert len(readers) > 2
    assert torch.equal(torch.stack(singly), torch.stack([torch.stack(s['inputs']) for s in batch]))


@pytest.mark.parametrize('control', [None, 'shuffled'])
def test_a_missing_map_is_named_from_a_thread(control, knees, readers, tmp_path):
    data = dataset(shutil.copytree(knees, tmp_path / 'copy'), control=control)
    (lost := data.pipeline.transforms[1].map_file(data.get_data_info(9))).unlink()
    with pytest.raises(FocusError, match=f'has no map at {lost}'):
        data.__getitems__(range(20))


def test_only_a_data_set_caches_small_images_and_it_can_do_without(knees, tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    file = min(knees.glob('images/train/*/*.png'))
    pixels = read_image(file, max_side=448)
    assert not (tmp_path / 'cache').exists()
    (tmp_path / 'cache').touch()
    assert np.array_equal(read_image(file, max_side=448, often=True), pixels)
    (tmp_path / 'cache').unlink()
    data = dataset(knees)
    data.__getitems__(range(20))
    monkeypatch.setattr(reading, 'read_raster', None)
    assert np.array_equal(read_image(file, max_side=448), pixels)
