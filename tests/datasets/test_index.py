import time

import numpy as np
import pandas as pd
import pytest

from focus_plugin.datasets.index import load_index
from focus_plugin.errors import FocusError
from focus_plugin.images import find_images
from focus_plugin.images.memory import unchanging_data
from focus_plugin.images.naming import ImageIndex
from tests.dicoms import write_dicom


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def list_split(root, split='train', with_label=True, classes=None, fold=None, **options):
    return load_index(root, **options).split(split, fold, with_label, classes)


def labelled(root, split='train', **settings):
    found = list_split(root, split, **settings)
    return dict(zip(found.paths, found.labels.tolist(), strict=True))


def test_class_folders_share_one_order_across_splits(tmp_path):
    make(tmp_path, 'train/10/a.DCM', 'train/2/deep/b.tiff', 'train/1/c.png', 'Validation/10/d.jpg')
    make(tmp_path, 'train/.ipynb_checkpoints/e.png', 'train/2/._b.tiff', 'train/2/Thumbs.db')
    assert labelled(tmp_path) == {'train/1/c.png': 0, 'train/2/deep/b.tiff': 1, 'train/10/a.DCM': 2}
    assert labelled(tmp_path, 'val') == {'Validation/10/d.jpg': 2}
    assert labelled(tmp_path, 'val', classes=['10', '2', '1']) == {'Validation/10/d.jpg': 0}
    with pytest.raises(FocusError, match='not in `classes`'):
        list_split(tmp_path, classes=['mild', 'severe'])
    with pytest.raises(FocusError, match='no test/ folder'):
        list_split(tmp_path, 'test')


def test_a_flat_folder_is_for_pre_training_only(tmp_path):
    make(tmp_path, 'b10.png', 'b9.png')
    (tmp_path / 'loop').symlink_to(tmp_path)
    assert list_split(tmp_path, with_label=False).paths == ['b9.png', 'b10.png']
    with pytest.raises(FocusError, match='no class folder'):
        list_split(tmp_path)


@pytest.mark.parametrize(
    ('text', 'encoding'),
    [
        ('image,label\né 1.dcm,0\nb.dcm,10\nc.dcm,2\n', 'utf-8'),
        (
            'Grades\r\n\r\nKL Grade;File Name\r\n0,0;É 1\r\n;\r\n10;C:\\x\\B.DCM\r\n2;c\r\n',
            'utf-16',
        ),
        ('path\tlabel\tnote\né 1.dcm\t0.0\t\nb.dcm\t1E+01\tx\nc.dcm\t2\t\nd.dcm\t\t\n', 'cp1252'),
        ('é 1.dcm 0\n\nb.dcm\t10\r\nc.dcm  2', 'utf-8-sig'),
    ],
)
def test_tables_as_people_save_them(text, encoding, tmp_path):
    make(tmp_path, 'train/é 1.dcm', 'train/b.dcm', 'train/c.dcm', 'train/d.dcm')
    (tmp_path / 'labels.csv').write_bytes(text.encode(encoding))
    assert labelled(tmp_path) == {'train/b.dcm': 2, 'train/c.dcm': 1, 'train/é 1.dcm': 0}
    assert '1 images of the train split have no label' in load_index(tmp_path).describe()
    assert len(list_split(tmp_path, with_label=False).paths) == 4


def test_a_split_column_keeps_test_images_out_of_pre_training(tmp_path):
    make(tmp_path, 'a.png', 'b.png', 'c.png')
    rows = 'image,label,split,patient\na,Ill,train,7\nb,,Train,8\nc,ill,test,9\n'
    (tmp_path / 'labels.csv').write_text(rows)
    found = list_split(tmp_path, with_label=False)
    assert (found.paths, found.patients) == (['a.png', 'b.png'], ['7', '8'])
    assert list_split(tmp_path, 'test').classes == ['Ill']


def test_a_table_for_each_split_keeps_its_numbers(tmp_path):
    make(tmp_path, 'train/1.png', 'val/1.png')
    (tmp_path / 'val.txt').write_text('1.png 3\n')
    assert labelled(tmp_path, 'val', ann_file='val.txt') == {'val/1.png': 3}


@pytest.mark.parametrize(
    ('rows', 'message'),
    [
        ('image,label\nx/a,1\nz,1', "line 3: no image .* 'z'"),
        ('image,label\na,1', 'line 2: .*x/a.png, y/a.png'),
        ('image,label\nx/a,1\nx/a.png,2', 'lines 2 and 3 disagree'),
        ('image,label,split\nx/a,1,tset', "line 2: the split is 'tset'"),
        ('image,grade,diagnosis\nx/a,1,2', 'grade or diagnosis'),
        ('image,label\nx/a,1\ny/a,#REF!', "line 3: the label is '#REF!'"),
        ('picture,result\nx/a,1', 'header row'),
    ],
)
def test_unclear_tables_are_refused(rows, message, tmp_path):
    make(tmp_path, 'x/a.png', 'y/a.png')
    (tmp_path / 'labels.csv').write_text(rows)
    with pytest.raises(FocusError, match=message):
        list_split(tmp_path)


def table(root, text, name='labels.csv'):
    (root / name).write_text(text, encoding='utf-8')


def test_the_index_is_built_once_and_follows_changes(tmp_path):
    make(tmp_path, 'a/1.png', 'b/2.png')
    assert load_index(tmp_path) is load_index(tmp_path)
    with unchanging_data():
        load_index(tmp_path)
        make(tmp_path, 'b/3.png')
        assert len(list_split(tmp_path)) == 2
    assert len(list_split(tmp_path)) == 3


@pytest.mark.parametrize(
    ('names', 'message'),
    [
        ('train/a/1.png test/a/2.png Testing/a/3.png', 'both test/ and Testing/'),
        ('train_images/1.png test_images/2.png', 'look like splits'),
        ('images/1.png TestSet/2.png', 'look like splits'),
        ('knee/train/a/1.png knee/test/a/2.png', r'knee.test looks like one'),
        ('a/train/1.png a/valid/2.png', 'looks like one'),
        ('a/1.png a/1_mask.png', 'a/1_mask.png looks like the mask of a/1.png'),
        ('train/images/1.jpg train/masks/1.png', 'mask of train/images/1.jpg'),
        ('1.png labels.csv Labels.CSV', 'Keep one'),
    ],
)
def test_ambiguous_layouts_are_refused(names, message, tmp_path):
    make(tmp_path, *names.split())
    with pytest.raises(FocusError, match=message):
        list_split(tmp_path, with_label=False)


@pytest.mark.parametrize(
    'names',
    ['stress_test/1.png rest/2.png', 'testis/1.png valve/2.png', 'mask/1.png no_mask/1.png'],
)
def test_classes_may_sound_like_splits_or_masks(names, tmp_path):
    make(tmp_path, *names.split())
    assert len(list_split(tmp_path).classes) == 2


def test_any_folder_can_be_named_as_the_split(tmp_path):
    make(tmp_path, 'train_images/a/1.png', 'train_images/b/2.png', 'test_images/b/3.png')
    assert labelled(tmp_path, 'train_images') == {
        'train_images/a/1.png': 0,
        'train_images/b/2.png': 1,
    }


@pytest.mark.parametrize('name', ['oct/labels.csv', 'oct/splits.csv', 'metadata.csv'])
def test_a_table_of_splits_is_never_ignored(name, tmp_path):
    make(tmp_path, 'oct/1.png', 'oct/2.png')
    table(tmp_path, 'image,split\n1,train\n2,test\n', name)
    with pytest.raises(FocusError, match='column that would be ignored'):
        list_split(tmp_path, with_label=False)


def test_a_table_in_any_case_needs_no_labels_and_leaves_masks_out(tmp_path):
    make(tmp_path, '1.png', '1_mask.png', '2.png', '3.png')
    table(tmp_path, 'Image,Fold\n1,train\n2,test\n3,unused\n', 'Labels.csv')
    assert list_split(tmp_path, with_label=False).paths == ['1.png']
    assert list_split(tmp_path, '', with_label=False).paths == ['1.png', '2.png', '3.png']


def test_each_fold_is_tested_once_and_validated_by_the_next(tmp_path):
    make(tmp_path, *(f'{number}.png' for number in range(4)))
    table(tmp_path, 'image,label,fold\n' + ''.join(f'{n},a,{n + 1}\n' for n in range(4)))
    splits = {
        fold: [list_split(tmp_path, name, fold=fold).paths for name in ('test', 'val', 'train')]
        for fold in (None, 1, 4)
    }
    assert splits[None] == splits[1] == [['0.png'], ['1.png'], ['2.png', '3.png']]
    assert splits[4] == [['3.png'], ['0.png'], ['1.png', '2.png']]
    with pytest.raises(FocusError, match='no fold 0, only 1, 2, 3, 4'):
        list_split(tmp_path, fold=0)


@pytest.mark.parametrize(
    ('labels', 'classes', 'count'),
    [
        (['0', '-1', '2', '-1.0'], ['0', '2'], 2),
        (['-1', '1', '1', '1'], ['1', '-1'], 4),
        (['mild', '#N/A', 'none', '?'], ['mild', 'none'], 2),
        (['l\xe9sion', 'Le\u0301sion', 'l\xe9sion\u200b', 'sain'], ['l\xe9sion', 'sain'], 4),
        (['"viral, mild"', 'viral', 'viral', 'viral'], ['viral', 'viral, mild'], 4),
    ],
)
def test_accidents_do_not_become_classes(labels, classes, count, tmp_path):
    make(tmp_path, *(f'{number}.png' for number in range(4)))
    table(tmp_path, 'image,label\n' + ''.join(f'{n},{text}\n' for n, text in enumerate(labels)))
    found = list_split(tmp_path)
    assert (found.classes, len(found), found.multi_label) == (classes, count, False)
    assert ('count as unlabelled' in ' '.join(found.notes)) == (count < 4)


def test_findings_in_one_column_as_nih_writes_them(tmp_path):
    make(tmp_path, 'images/1.png', 'images/2.png', 'images/3.png')
    rows = '1.png,Mass|Effusion,0,7\n2.png,No Finding,1,7\n3.png,Mass,0,8\n'
    table(tmp_path, f'Image Index,Finding Labels,Follow-up #,Patient ID\n{rows}', 'Data_Entry.csv')
    found = list_split(tmp_path, ann_file='Data_Entry.csv')
    assert (found.classes, found.groups) == (['Effusion', 'Mass'], [0, 0, 1])
    assert found.labels.tolist() == [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ('uncertain', 'labels'),
    [
        (None, [[1, 0], [0, 0], [0, 1]]),
        ('present', [[1, 1], [0, 0], [0, 1]]),
        ('unlabelled', [[0, 0], [0, 1]]),
    ],
)
def test_a_column_for_each_finding_as_chexpert_writes_them(uncertain, labels, tmp_path):
    make(tmp_path, *(f'train/patient{number}/view1.jpg' for number in range(3)))
    cells = ['1,68,,1.0,-1.0', '0,20,1.0,,0.0', '1,41,,,1.0']
    rows = [f'CheXpert/train/patient{n}/view1.jpg,{text}' for n, text in enumerate(cells)]
    table(tmp_path, '\n'.join(['Path,Sex,Age,No Finding,Pleural Effusion,Edema', *rows]))
    found = list_split(tmp_path, uncertain=uncertain)
    assert (found.classes, found.labels.tolist()) == (['Pleural Effusion', 'Edema'], labels)
    assert f'counts as {uncertain or "absent"}' in found.notes[0]


def test_a_stray_cell_does_not_drop_a_finding(tmp_path):
    make(tmp_path, '1.png', '2.png', '3.png')
    table(tmp_path, 'image,visit,Edema,Mass\n1,0,TRUE,1\n2,1,FALSE,0\n3,2,FALSE,#REF!\n')
    with pytest.raises(FocusError, match="line 4: Mass is '#REF!'"):
        list_split(tmp_path)


def test_one_finding_in_every_row_is_a_class(tmp_path):
    make(tmp_path, '1.png', '2.png')
    table(tmp_path, 'image,MEL,NV\n1,0.0,1.0\n2,1.0,0.0\n')
    assert labelled(tmp_path) == {'1.png': 1, '2.png': 0}


def test_any_column_of_a_workbook_can_be_named(tmp_path):
    make(tmp_path, 'x/1.png', 'y/2.png')
    cells = dict(Bild=['1.png', '2.png'], Befund=['krank', 'gesund'], Fall=[5, 5.0], grade=[1, 1])
    pd.DataFrame(cells).to_excel(tmp_path / 'labels.xlsx', index=False)
    with pytest.raises(FocusError, match='--columns image=NAME'):
        list_split(tmp_path)
    columns = dict(image='Bild', label='Befund', patient='Fall')
    assert labelled(tmp_path, columns=columns) == {'x/1.png': 1, 'y/2.png': 0}
    with pytest.raises(FocusError, match='no column befunde, only Bild, Befund'):
        list_split(tmp_path, columns=columns | dict(label='Befunde'))


def test_patients_folders_do_not_become_classes_beside_an_unknown_column(tmp_path):
    make(tmp_path, 'p1/1.png', 'p2/2.png')
    table(tmp_path, 'image,outcome\n1,ill\n2,well\n')
    with pytest.raises(FocusError, match='--columns label=NAME'):
        list_split(tmp_path)


@pytest.mark.parametrize(
    ('name', 'root', 'is_found'),
    [
        ('d/test/1/001.png', '', False),
        ('test/0/001.png', '', False),
        ('1/001.png', '', False),
        ('d/test/1/001.png', 'train', False),
        ('Testing\\0\\001.png', 'train', False),
        ('test/1/001.png', 'train/0', False),
        ('train/001.png', '', True),
        ('/mnt/test/knee/training/0/001.png', '', True),
        ('C:\\test\\stimuli\\001.png', 'train', True),
    ],
)
def test_a_name_cannot_say_another_split_or_class(name, root, is_found, tmp_path):
    make(tmp_path, 'train/0/001.png', 'train/2/002.png', 'test/1/003.png')
    names = ImageIndex(find_images(tmp_path / root), tmp_path / root)
    assert bool(names.matches(name)) == is_found == (names.conflict(name) is None)


@pytest.mark.parametrize(
    ('name', 'found'),
    [
        ('C:\\x\\p1\\IM1', ['p1/IM1']),
        ('IM1', ['p1/IM1', 'p2/IM1']),
        ('p3/IM1', ['p1/IM1', 'p2/IM1']),
        ('b.JPG', ['b.jpg']),
        ('b', ['b.jpg', 'b.png']),
        ('1.2.840.7', ['1.2.840.7.dcm']),
        ('1.2.840', []),
    ],
)
def test_names_find_their_images(name, found):
    images = ['p1/IM1', 'p2/IM1', 'b.jpg', 'b.png', '1.2.840.7.dcm']
    assert ImageIndex(images).matches(name) == found


def test_one_file_name_in_every_patients_folder_is_matched_in_linear_time():
    images = [f'train/p{number}/view1.png' for number in range(20_000)]
    names, start = ImageIndex(images), time.process_time()
    assert [names.matches(f'C:/set/{image}') for image in images] == [[image] for image in images]
    assert time.process_time() - start < 10  # minutes, if each name looks at every image


def dicoms(root, ids):
    for number, patient in enumerate(ids):
        path = root / f'scan{number // 2}_{number}'
        write_dicom(path, np.zeros((4, 4), np.uint8), PatientID=patient)


def test_the_patient_comes_from_the_table_then_the_pattern_then_the_header(tmp_path):
    def groups(**options):
        return list_split(tmp_path, with_label=False, **options).groups

    dicoms(tmp_path, ['anonym_1a', 'X2', 'ANONYM_1A ', 'x2'])
    assert groups() == groups(default_patient_pattern=r'scan\d') == [0, 1, 0, 1]
    assert groups(patient_pattern=r'SCAN(\d)_\d') == [0, 0, 1, 1]
    table(tmp_path, 'image,patient\nscan0_0,P01\nscan0_1,7\nscan1_2,7.0\nscan1_3,p01\n')
    assert groups(patient_pattern=r'scan\d') == [0, 1, 1, 0]
    # An image without a row joins the patient whose header it has.
    table(tmp_path, 'image,patient\nscan0_0,P01\nscan0_1,7\n')
    assert groups() == [0, 1, 0, 1]


@pytest.mark.parametrize('ids', [['ID0001'] * 4, ['Anonymous', 'ANON', 'unknown', '']])
def test_an_anonymisers_id_is_no_id(ids, tmp_path):
    dicoms(tmp_path, ids)
    assert load_index(tmp_path).groups is None
    assert load_index(tmp_path, default_patient_pattern=r'scan\d').groups == [0, 0, 1, 1]
    assert load_index(tmp_path, default_patient_pattern=r'^\d+').groups is None


def test_the_table_that_commands_start_with(tmp_path):
    make(tmp_path, 'train/a/1L.png', 'train/a/1R.png', 'train/b/2L.png', 'test/b/1L.png', 'x/4.png')
    assert load_index(tmp_path, patient_pattern=r'^\d+').describe().splitlines() == [
        '       images  patients  a  b',
        'train       3         2  2  1',
        'test        1         1  0  1',
        '1 images, such as x/4.png, are in no split.',
    ]
    assert 'every image its own patient' in load_index(tmp_path, patient_pattern='.+').describe()
