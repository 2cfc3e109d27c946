"""`focus split`."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from focus_plugin.cli import main
from focus_plugin.datasets.index import load_index
from focus_plugin.errors import FocusError
from focus_plugin.evaluation.data import LabelledData
from focus_plugin.images import write_png
from tests.dicoms import write_dicom

PATTERN = ['--patient-pattern', r'\w+-(\d+)']


def add(root, patients, folder=''):
    """One to three scans of each patient. A fifth of the patients have the rare class."""
    for patient in patients:
        label = 'CNV' if patient % 5 == 0 else 'NORMAL'
        for scan in range(1 + patient % 3):
            pixels = np.random.default_rng([patient, scan]).integers(0, 256, (8, 8), np.uint8)
            write_png(root / folder / label / f'{label}-{patient}-{scan}.png', pixels)


def split(root, *words):
    assert main(['split', str(root), *words]) == 0
    rows = pd.read_csv(root / 'splits.csv', index_col='image')
    rows['label'] = [path.split('/')[-2] for path in rows.index]
    rows['patient'] = [path.split('-')[1] for path in rows.index]
    return rows


def test_splits_are_stratified_by_patient_and_later_commands_need_no_options(tmp_path):
    add(tmp_path, range(100))
    before = set(tmp_path.rglob('*.png'))
    rows = split(tmp_path, *PATTERN)
    assert set(tmp_path.rglob('*.png')) == before == {tmp_path / path for path in rows.index}
    assert rows.groupby('patient').split.nunique().max() == 1
    fractions = pd.crosstab(rows.label, rows.split, normalize='index')
    np.testing.assert_allclose(fractions[['val', 'test']], 0.15, atol=0.03)

    data = LabelledData.of_folder(tmp_path)
    assert data.classes == ['CNV', 'NORMAL'] and data.check().notes() == []
    test = rows[rows.split == 'test']
    assert data.splits['test'].paths == list(test.index)
    assert len(set(data.scored('test').patients)) == test.patient.nunique()
    other = split(tmp_path, '--overwrite', '--seed', '1')
    assert other.groupby('patient').split.nunique().max() == 1 and any(other.split != rows.split)


@pytest.mark.parametrize('folds', [[], ['--folds', '4']])
def test_adding_images_moves_nobody(folds, tmp_path):
    add(tmp_path, range(30))
    late = sorted(tmp_path.rglob('*-1.png'))
    for path in late:
        path.unlink()
    first = split(tmp_path, *PATTERN, *folds)
    add(tmp_path, range(60))
    with pytest.raises(FocusError, match='Run `focus split`'):
        LabelledData.of_folder(tmp_path)
    second = split(tmp_path)
    places = ['split', 'fold']
    pd.testing.assert_frame_equal(second.loc[first.index, places], first[places])
    assert len(second) == 120 and second.groupby('patient')[places].nunique().max(axis=None) == 1
    assert set(second.drop(first.index).split) == {'train', 'val', 'test'}


def test_folds_test_every_image_once_and_have_their_own_validation(tmp_path, capsys):
    add(tmp_path, range(50))
    rows = split(tmp_path, *PATTERN, '--folds', '5')
    folds = LabelledData.folds_of(tmp_path)
    for name in ('val', 'test'):
        assert sorted(p for data in folds for p in data.splits[name].paths) == sorted(rows.index)
    for data in folds:
        patients = [set(rows.patient[part.paths]) for part in data.splits.values()]
        assert sum(map(len, patients)) == 50
        assert 3 <= data.splits['test'].class_counts()[0] <= 5
    assert load_index(tmp_path).split('test').paths == folds[0].splits['test'].paths
    assert main(['split', str(tmp_path), '--folds', '3']) == 1
    assert 'has 5 folds' in capsys.readouterr().err


@pytest.mark.parametrize('folds', [[], ['--folds', '3']])
def test_an_existing_test_split_is_kept_and_its_patients_do_not_train(folds, tmp_path, capsys):
    add(tmp_path, range(40), 'train')
    add(tmp_path, range(39, 50), 'test')
    rows = split(tmp_path, *PATTERN, *folds)
    assert list(rows.split == 'test') == [path.startswith('test/') for path in rows.index]
    assert list(rows.index[rows.split == 'unused']) == ['train/NORMAL/NORMAL-39-0.png']
    assert 'marked unused' in capsys.readouterr().out
    for data in [LabelledData.of_folder(tmp_path), *LabelledData.folds_of(tmp_path)]:
        assert data.check().notes() == [] and len(data.splits['val']) > 8
    assert rows.fold[rows.split == 'test'].isna().all()
    pd.testing.assert_frame_equal(split(tmp_path), rows)


def test_copies_stay_together_without_patients(knees, tmp_path):
    for number, path in enumerate(sorted(knees.glob('images/*/*/*.png'))):
        folder = tmp_path / path.parent.name
        write_png(folder / f'a-{number}-0.png', image := cv2.imread(str(path)))
        cv2.imwrite(str(folder / f'a-{number}-1.jpg'), cv2.resize(image, (64, 64)))
        shutil.copy(path, folder / f'=a-{number}-2.png')
    rows = split(tmp_path)
    assert rows.groupby('patient').split.nunique().max() == 1 and rows.split.nunique() == 3


def test_header_ids_group_the_images_but_are_not_stored(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        pixels = rng.integers(0, 256, (8, 8), np.uint8)
        write_dicom(
            tmp_path / f'x/IM-{number // 3}-{number}', pixels, PatientID=f'Secret{number // 3}'
        )
    rows = split(tmp_path)
    assert rows.groupby('patient').split.nunique().max() == 1
    assert not any(b'ecret' in file.read_bytes() for file in tmp_path.glob('*splits.csv*'))


def test_a_users_file_is_replaced_only_on_request(tmp_path, capsys):
    add(tmp_path, range(20))
    rows = split(tmp_path, *PATTERN)
    rows.loc[rows.patient == rows.patient[rows.split == 'train'].iloc[0], 'split'] = 'test'
    rows[['split', 'options']].to_csv(tmp_path / 'splits.csv', sep=';')
    edited = (tmp_path / 'splits.csv').read_bytes()
    add(tmp_path, [20])
    assert main(['split', str(tmp_path)]) == 1 and '--overwrite' in capsys.readouterr().err
    assert (tmp_path / 'splits.csv').read_bytes() == edited
    assert list(split(tmp_path, '--keep-edits').split[rows.index]) == list(rows.split)
    (tmp_path / 'splits.csv').write_text('my notes')
    assert main(['split', str(tmp_path)]) == 1
    assert len(split(tmp_path, '--overwrite')) == 42


def test_a_new_image_that_links_two_splits_is_refused(tmp_path, capsys):
    add(tmp_path, range(20))
    rows = split(tmp_path, *PATTERN)
    patient = rows.patient[rows.split == 'test'].iloc[0]
    shutil.copy(
        tmp_path / rows.index[rows.split == 'train'][0], tmp_path / f'CNV/a-{patient}-9.png'
    )
    assert main(['split', str(tmp_path)]) == 1
    assert 'in different splits' in capsys.readouterr().err


def test_every_finding_reaches_every_split(tmp_path):
    rng = np.random.default_rng(0)
    findings = rng.random((300, 3)) < [0.4, 0.1, 0.02]
    for number in range(300):
        write_png(tmp_path / f'{number}.png', rng.integers(0, 256, (4, 4), np.uint8))
    cells = ['|'.join(np.array(['A', 'B', 'C'])[row]) or 'No Finding' for row in findings]
    pd.DataFrame({'Befund': cells}).to_csv(tmp_path / 'nih.csv', index_label='Image Index')
    assert main(['split', str(tmp_path), '--ann-file', 'nih.csv', '--columns', 'label=Befund']) == 0
    data = LabelledData.of_folder(tmp_path)
    for name in data.held_out:
        counts = data.splits[name].class_counts()
        assert counts.min() >= 1 and np.abs(counts - 0.15 * findings.sum(axis=0)).max() <= 2
