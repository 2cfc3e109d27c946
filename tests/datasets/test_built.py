"""The data set classes, and describing any built data set."""

import shutil

import pytest
from mmengine.dataset import ConcatDataset, RepeatDataset
from mmpretrain.datasets import CustomDataset, PackInputs

from focus_plugin.datasets.built import split_of
from focus_plugin.datasets.leaks import check_leaks
from focus_plugin.datasets.medical_images import MedicalImageDataset
from focus_plugin.errors import FocusError


def test_wrapped_and_upstream_data_sets_give_their_images(knees):
    ours = MedicalImageDataset(str(knees / 'images'), 'train', indices=[3, 5])
    theirs = CustomDataset(str(knees / 'images'), data_prefix='val')
    both = split_of(ConcatDataset([ours, theirs], ignore_keys=['classes']))
    samples = [data.get_data_info(i) for data in (ours, theirs) for i in range(len(data))]
    assert [str(file) for file in both.files] == [sample['img_path'] for sample in samples]
    assert both.labels.tolist() == [sample['gt_label'] for sample in samples]
    assert split_of(RepeatDataset(ours, 3)).files == both.files[:2]
    val = split_of(MedicalImageDataset(str(knees / 'images'), 'val'))
    with pytest.raises(FocusError, match=r'same image is in two splits \(11 in all'):
        check_leaks(dict(val=val), both.lineage('training'))


def test_a_data_set_without_files_is_reported_as_unchecked():
    unknown = split_of([dict(img=0)])
    result = check_leaks(dict(train=unknown, val=unknown), unknown.lineage('training'))
    assert len(result.unchecked) == 3 and not result.overlap


def test_multi_label_samples_and_folds(knees, tmp_path):
    for number, file in enumerate(sorted(knees.glob('images/val/*/*'))[:4]):
        shutil.copy(file, tmp_path / f'{number}.png')
    rows = 'image,labels,fold\n0,A|B,0\n1,B,1\n2,No Finding,2\n3,A|C,2\n'
    (tmp_path / 'labels.csv').write_text(rows)
    dataset = MedicalImageDataset(str(tmp_path), 'test', fold=2, pipeline=[PackInputs()])
    samples = [dataset[index]['data_samples'] for index in range(len(dataset))]
    assert [sample.gt_label.tolist() for sample in samples] == [[], [0, 2]]
    assert [sample.gt_score.tolist() for sample in samples] == [[0, 0, 0], [1, 0, 1]]
    assert dataset.metainfo['multi_label'] and dataset.CLASSES == ('A', 'B', 'C')


def test_a_subset_that_is_taken_later_gives_its_own_images(knees):
    dataset = MedicalImageDataset(str(knees / 'images'), 'val')
    paths = split_of(dataset).paths
    assert split_of(dataset.get_subset([2, 0])).paths == [paths[2], paths[0]]
    dataset.get_subset_(list(range(len(paths)))[::-1])
    assert split_of(dataset).paths == paths[::-1]
