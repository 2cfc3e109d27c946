import json
import shutil

import numpy as np
import pytest

from focus_plugin.datasets.patient_split import PatientSplitDataset, hold_out
from focus_plugin.errors import FocusError
from focus_plugin.images import write_png


@pytest.fixture
def root(tmp_path):
    rng = np.random.default_rng(0)
    for patient in range(40):
        for visit in range(1 + patient % 3):
            path = tmp_path / f'train/{"ab"[patient % 4 > 0]}/p{patient}_{visit}.png'
            write_png(path, rng.integers(0, 256, (8, 8), np.uint8))
    return tmp_path


def split(root, name, **options):
    dataset = PatientSplitDataset(str(root), name, **{'patient_pattern': r'p\d+', **options})
    paths = (dataset.get_data_info(index)['img_path'] for index in range(len(dataset)))
    return {path.removeprefix(f'{root}/') for path in paths}


def patients(paths):
    return {path.rpartition('/')[2].partition('_')[0] for path in paths}


def test_splits_are_whole_and_share_no_patient(root):
    train, val = split(root, 'train'), split(root, 'val')
    assert len(train) + len(val) == len(train | val) == 79
    assert 10 <= len(val) <= 14
    assert not patients(train) & patients(val)
    assert split(root, 'val', split_seed=1) != val


def test_a_copy_under_another_patients_name_stays_with_its_original(root):
    for number, path in enumerate(sorted(root.rglob('*_0.png'))):
        shutil.copy(path, path.with_name(f'p{100 + number}_0.png'))
    train, val = (
        {(root / path).read_bytes() for path in split(root, name)} for name in ('train', 'val')
    )
    assert val and not train & val


def test_each_class_gives_its_fraction_also_when_patients_span_classes():
    rng = np.random.default_rng(0)
    owners = rng.integers(0, 1500, 4000).astype(str)
    labels = rng.choice(3, 4000, p=[0.8, 0.15, 0.05])
    held = np.array(hold_out(owners.tolist(), np.eye(3)[labels], 0.2, 0))
    np.testing.assert_allclose([held[labels == label].mean() for label in range(3)], 0.2, atol=0.02)
    assert not set(owners[held]) & set(owners[~held])


def test_the_datas_own_split_is_used_unless_it_is_too_small(root):
    made = split(root, 'val')
    write_png(root / 'val/a/p99_0.png', np.zeros((8, 8), np.uint8))
    assert split(root, 'val') == {'val/a/p99_0.png'}
    assert len(split(root, 'train')) == 79
    assert split(root, 'val', min_val=2) == made
    assert not split(root, 'train', min_val=2) & made


def test_a_patient_column_comes_before_the_pattern(root):
    paths = sorted(path.relative_to(root).as_posix() for path in root.rglob('*.png'))
    rows = [f'{path},{path[6]},x{number % 8}' for number, path in enumerate(paths)]
    (root / 'labels.csv').write_text('\n'.join(['image,label,patient', *rows]))
    val = split(root, 'val')
    assert val in [set(paths[start::8]) for start in range(8)]


def test_a_subset_never_brings_validation_images_into_training(root):
    train, val = split(root, 'train'), split(root, 'val')
    (root / 'subset.json').write_text(json.dumps([min(train), min(val)]))
    assert split(root, 'train', subset=str(root / 'subset.json')) == {min(train)}


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(patient_pattern=None), 'patients are not known'),
        (dict(patient_pattern=r'person\d+'), r'does not fit train/a/p0_0\.png'),
        (dict(patient_pattern='p'), 'every image .* the same patient'),
        (dict(patient_pattern='/[ab]/'), 'too few patients to put a, b'),
        (dict(patient_pattern='('), 'no regular expression'),
        (dict(val_share=15), 'between 0 and 1'),
    ],
)
def test_never_guesses_the_patients(root, options, message):
    with pytest.raises(FocusError, match=message):
        split(root, 'train', **options)
