"""What the cache knows about a data set saves work, and never hides a change."""

import os
import shutil
import threading
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from mmengine.hooks import Hook

from focus_plugin import FocusError
from focus_plugin.apis.train import train
from focus_plugin.datasets import index, patients
from focus_plugin.datasets.index import load_index
from focus_plugin.datasets.leaks import check_leaks
from focus_plugin.images import digests, find_images, finding, memory, read_image, resize, write_png
from focus_plugin.parallel import parallel_map, thread_map
from tests import tiny
from tests.dicoms import write_dicom


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv('FOCUS_CACHE_DIR', str(tmp_path / 'cache'))
    monkeypatch.setattr(memory, '_MANY_FILES', 1)
    monkeypatch.setattr(memory, '_SETTLED_NS', -1)
    monkeypatch.setattr(finding, '_LARGE_FOLDER', 1)


@pytest.fixture
def copy(knees, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MMEngine is slow to format a config with long paths
    return shutil.copytree(knees, Path('knees'))


def forget():
    """Be like a new process."""
    for known in (memory._facts, index._built, digests._comparisons):
        known.clear()


def overwrite(file, content):
    """Keep the file's inode and its time of modification."""
    before = file.stat()
    time.sleep(0.02)  # a tick of the file system's clock
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


class Started(Exception):
    pass


class StopAtTheStart(Hook):
    def before_train_epoch(self, runner):
        raise Started


def start(root, **more):
    forget()
    with pytest.raises(Started):
        train(tiny.config('simclr_focus_knee', root, root / 'run', more), [StopAtTheStart()])


def test_a_second_start_decodes_nothing_and_notices_each_bad_file(copy, monkeypatch):
    start(copy)
    with monkeypatch.context() as patch:
        patch.setattr('focus_plugin.engine.hooks.run_check.image_problem', None)
        patch.setattr(digests, 'reference_pixels', None)
        start(copy)
    first, second, third, fourth = (
        f'train/{name}' for name in find_images(copy / 'maps/train')[:4]
    )
    overwrite(image := copy / 'images' / first, bytes(image.stat().st_size))
    overwrite(copy / 'maps' / second, b'no map')
    write_png(copy / 'maps' / third, np.ones((10, 40), np.uint8))
    (copy / 'maps' / fourth).unlink()
    for _ in range(2):
        with pytest.raises(FocusError, match=f'(?s){first}.*{second}.*{third}.*{fourth}'):
            start(copy)


def test_a_pass_counts_only_for_the_settings_that_it_had(copy):
    next(copy.glob('maps/train/*/*')).unlink()
    start(copy, **{'LoadGazeMap.allow_missing': True})
    with pytest.raises(FocusError, match='has no map at'):
        start(copy)


def test_a_leak_that_comes_later_is_found(copy):
    def check():
        forget()
        data = load_index(copy / 'images')
        check_leaks({name: data.split(name) for name in data.splits})

    check()
    learnt, held_out = (next(copy.glob(f'images/{split}/*/*')) for split in ('train', 'test'))
    original = held_out.read_bytes()
    overwrite(held_out, learnt.read_bytes())
    with pytest.raises(FocusError, match='The same image'):
        check()
    overwrite(held_out, original)
    check()
    write_png(held_out.with_name('new.png'), resize(read_image(learnt), 72, 72))
    for _ in range(2):
        with pytest.raises(FocusError, match=r'(?s)re-encoded copy.*new\.png'):
            check()


def test_tables_and_folders_are_read_as_they_are_now(tmp_path, monkeypatch):
    def read():
        forget()
        return [(e.path, e.labels, e.split) for e in load_index(root).entries]

    (root := tmp_path / 'data').mkdir()
    for name in ('10.png', '2.png'):
        (root / name).touch()
    (root / 'labels.csv').write_text('image,label\n2,a\n10,b\n')
    (root / 'splits.csv').write_text('image,split\n2,train\n10,test\n')
    before = read()
    with monkeypatch.context() as patch:
        patch.setattr('focus_plugin.datasets.inventory.ImageIndex', None)
        assert read() == before == [('2.png', ('a',), 'train'), ('10.png', ('b',), 'test')]
    overwrite(root / 'labels.csv', b'image,label\n10,a\n2,b\n')
    overwrite(root / 'splits.csv', b'image,split\n2,test\n10,train\n')
    assert read() == [('2.png', ('b',), 'test'), ('10.png', ('a',), 'train')]
    (root / '1.png').touch()
    assert read()[1:] == [('2.png', ('b',), 'test'), ('10.png', ('a',), 'train')]
    (root / '2.jpg').touch()
    with pytest.raises(FocusError, match="'2' could be"):
        read()


def test_one_header_of_each_patient_is_read_again_and_no_id_is_stored(tmp_path, monkeypatch):
    def write(name, patient):
        write_dicom(tmp_path / 'data' / name, np.zeros((4, 4), np.uint8), PatientID=patient)

    def read():
        forget()
        opened.clear()
        return load_index(tmp_path / 'data').patients

    (tmp_path / 'data').mkdir()
    for name, patient in dict(a='smith', b='jones', c='smith', d='jones').items():
        write(name, patient)
    opened, header_id = [], patients._header_id
    monkeypatch.setattr(patients, '_header_id', lambda file: opened.append(file) or header_id(file))
    assert read() == read() == ['smith', 'jones', 'smith', 'jones'] and len(opened) == 2
    assert not any(b'smith' in file.read_bytes() for file in tmp_path.glob('cache/**/*.npy'))
    time.sleep(0.02)
    write('d', 'smith')
    assert read() == ['smith', 'jones', 'smith', 'smith']


def test_nothing_is_stored_about_a_file_that_could_change_unseen(copy, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, '_SETTLED_NS', 600 * 10**9)
    monkeypatch.setattr(memory, '_facts', defaultdict(dict))
    assert len(digests.content_digests(copy.glob('images/test/*/*'))) == 10
    assert not list(tmp_path.glob('cache/**/*.npy'))


def wait_for(item):
    time.sleep(0.01)
    return item, (os.getpid(), threading.get_ident())


@pytest.mark.parametrize('mapper', [thread_map, parallel_map])
def test_work_that_waits_is_overlapped_and_stays_in_order(mapper):
    items, workers = zip(*mapper(wait_for, range(40), ''), strict=True)
    assert items == tuple(range(40)) and len(set(workers)) > 2
